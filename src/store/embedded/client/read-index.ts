// This node's queries to the leader: linearizable reads (ReadIndex) and lease renewals. They append
// nothing, so each is simply sent again to every new leader until one answers. A read is then
// served from this node's own copy, once that has applied the index that the leader named.

import type { Runtime } from '../../../actor/runtime.js'
import type { Deadline } from '../../../actor/scheduling/deadline.js'
import { RookeryError } from '../../../env/errors.js'
import { type LeaderQuery, type QueryResponse, StoreMsg } from '../messages.js'
import type { StoreState } from '../state/state.js'
import type { StoreCopy } from '../store-copy.js'
import type { LeaderRoute } from './proposals.js'
import { StoreRequest } from './request.js'

const MAX_QUERIES = 500_000

/** Makes a query's result from this node's state and the `value` of the leader's response. */
type Finish<T> = (state: StoreState, value: number) => T

interface Pending {
  readonly id: number
  readonly query: LeaderQuery
  readonly request: StoreRequest<unknown>
  readonly finish: Finish<unknown>
  value: number
}

export class LeaderQueries {
  readonly #runtime: Runtime
  readonly #unsent = new Set<Pending>()
  readonly #asked = new Map<number, Pending>()
  readonly #answered = new Set<Pending>()
  #route: LeaderRoute | undefined
  #lastId = 0

  constructor(runtime: Runtime) {
    this.#runtime = runtime
  }

  add<T>(query: LeaderQuery, deadline: Deadline, finish: Finish<T>): Promise<T> {
    if (this.#unsent.size + this.#asked.size + this.#answered.size >= MAX_QUERIES) {
      const message = `${MAX_QUERIES} reads wait for the store; try again later`
      throw new RookeryError('overloaded', message)
    }
    const id = ++this.#lastId
    const request = new StoreRequest<unknown>(this.#runtime, deadline, () => {
      this.#unsent.delete(pending)
      this.#asked.delete(id)
      this.#answered.delete(pending)
    })
    const pending: Pending = { id, query, request, finish, value: 0 }
    this.#unsent.add(pending)
    return request.promise as Promise<T>
  }

  /** Reads wait until this node's copy is `current`. Renewals do not: catching up can take long. */
  send(route: LeaderRoute, current: boolean): void {
    if (route !== this.#route) {
      this.#route = route
      for (const pending of this.#asked.values()) this.#unsent.add(pending)
      this.#asked.clear()
    }
    for (const pending of this.#unsent) {
      const { id, query } = pending
      if (!current && query.about !== 'lease') continue
      this.#unsent.delete(pending)
      this.#asked.set(id, pending)
      route.send({ type: StoreMsg.Query, term: route.term, id, question: query })
    }
  }

  answered({ id, value }: QueryResponse): void {
    const pending = this.#asked.get(id)
    if (pending === undefined) return
    this.#asked.delete(id)
    pending.value = value
    this.#answered.add(pending)
  }

  finish({ state, applied, midEntry }: StoreCopy): void {
    for (const { query, request, finish, value } of this.#answered) {
      if (query.about === 'lease' || (value <= applied.index && !midEntry)) {
        request.resolve(finish(state, value))
      }
    }
  }

  /** Has every query sent again, since one cluster's answers mean nothing in the next. */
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
