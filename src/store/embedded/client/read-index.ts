// This node's reads and renewals. They change nothing in the log, so each is simply put again to
// every new leader until one answers. A read is then made on this node's own state, once that has
// reached the index that the leader named.

import type { Runtime } from '../../../actor/runtime.js'
import type { Deadline } from '../../../actor/scheduling/deadline.js'
import { RookeryError } from '../../../env/errors.js'
import type { Answer, Question } from '../messages.js'
import type { Replica } from '../replica.js'
import type { StoreState } from '../state/state.js'
import type { Route } from './proposals.js'
import { Request } from './request.js'

const MOST_QUESTIONS = 500_000

interface Pending {
  readonly id: number
  readonly question: Question
  readonly request: Request<unknown>
  readonly finish: (state: StoreState, value: number) => unknown
  value: number
}

export class Questions {
  readonly #runtime: Runtime
  readonly #unsent = new Set<Pending>()
  readonly #asked = new Map<number, Pending>()
  readonly #answered = new Set<Pending>()
  #route: Route | undefined
  #lastId = 0

  constructor(runtime: Runtime) {
    this.#runtime = runtime
  }

  add<T>(
    question: Question,
    limit: Deadline,
    finish: (state: StoreState, value: number) => T,
  ): Promise<T> {
    if (this.#unsent.size + this.#asked.size + this.#answered.size >= MOST_QUESTIONS) {
      const message = `${MOST_QUESTIONS} reads wait for the store; try again later`
      throw new RookeryError('overloaded', message)
    }
    const id = ++this.#lastId
    const request = new Request<unknown>(this.#runtime, limit, () => {
      this.#unsent.delete(pending)
      this.#asked.delete(id)
      this.#answered.delete(pending)
    })
    const pending: Pending = { id, question, request, finish, value: 0 }
    this.#unsent.add(pending)
    return request.promise as Promise<T>
  }

  /** Renewals do not wait for this node to be `current`: catching up can take long. */
  send(route: Route, current: boolean): void {
    if (route !== this.#route) {
      this.#route = route
      for (const pending of this.#asked.values()) this.#unsent.add(pending)
      this.#asked.clear()
    }
    for (const pending of this.#unsent) {
      const { id, question } = pending
      if (!current && question.about !== 'lease') continue
      this.#unsent.delete(pending)
      this.#asked.set(id, pending)
      route.send({ type: 'ask', term: route.term, id, question })
    }
  }

  answered({ id, value }: Answer): void {
    const pending = this.#asked.get(id)
    if (pending === undefined) return
    this.#asked.delete(id)
    pending.value = value
    this.#answered.add(pending)
  }

  finish({ state, applied, midEntry }: Replica): void {
    for (const { question, request, finish, value } of this.#answered) {
      if (question.about === 'lease' || (value <= applied.index && !midEntry)) {
        request.resolve(finish(state, value))
      }
    }
  }

  /** What one cluster has answered means nothing in the next. */
  startOver(): void {
    for (const pending of [...this.#asked.values(), ...this.#answered]) this.#unsent.add(pending)
    this.#asked.clear()
    this.#answered.clear()
  }

  close(): void {
    this.startOver()
    for (const { request } of this.#unsent) request.fire()
  }
}
