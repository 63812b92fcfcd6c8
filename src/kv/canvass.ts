// Carries a coordinator's questions to the replicas: one call to each for all that a turn has asked.

import type { Actor } from '../actor/actor.js'
import {
  answerAll,
  CONFIRM,
  type Questions,
  type Step,
  UNASKED,
  UNHEARD,
  type Vote,
  WRITE,
} from './acceptor.js'
import type { Poll } from './poll.js'
import { callMember } from './routing.js'
import type { Storage } from './storage.js'
import type { View } from './view.js'

const BATCH_BYTES = 2 ** 20
const QUESTION_BYTES = 32
/** A replica that is down is noticed sooner. This is for one whose disk hangs. */
const PATIENCE = { timeout: 10_000 }

interface Batch {
  readonly questions: Questions
  readonly polls: Poll[]
  bytes: number
  writes: boolean
}

export class Canvass {
  readonly #actor: Actor
  readonly #storage: Storage
  readonly #view: View
  readonly #missed: () => void
  readonly #confirmations = new Map<string, Batch>()
  readonly #others = new Map<string, Batch>()
  #due = false

  /** `missed` is told when a replica may lack a write. */
  constructor(actor: Actor, storage: Storage, view: View, missed: () => void) {
    this.#actor = actor
    this.#storage = storage
    this.#view = view
    this.#missed = missed
  }

  /** No vote is counted within this call. */
  ask(
    poll: Poll,
    step: Step,
    range: number,
    since: number,
    epoch: number,
    key = '',
    record?: Buffer,
  ): void {
    const batches = step === CONFIRM ? this.#confirmations : this.#others
    for (const voter of poll.voters) {
      let batch = batches.get(voter)
      if (batch === undefined) {
        batch = { questions: [], polls: [], bytes: 0, writes: false }
        batches.set(voter, batch)
      }
      batch.questions.push(step, range, since, epoch, key, record)
      batch.polls.push(poll)
      batch.bytes += QUESTION_BYTES + key.length + (record?.length ?? 0)
      batch.writes ||= step === WRITE
      if (batch.bytes < BATCH_BYTES) continue
      batches.delete(voter)
      this.#send(voter, batch)
    }
    if (!this.#due) this.#actor.runtime.scheduler.defer(this.#sendAll)
    this.#due = true
  }

  readonly #sendAll = (): void => {
    this.#due = false
    for (const batches of [this.#confirmations, this.#others]) {
      for (const [voter, batch] of batches) this.#send(voter, batch)
      batches.clear()
    }
  }

  #send(voter: string, { questions, polls, writes }: Batch): void {
    const actor = this.#actor
    if (!actor.acting()) return
    const count = (votes: Vote[] | number = UNHEARD): void => {
      if (!actor.acting()) return
      try {
        for (let index = 0; index < polls.length; index++) {
          const vote = typeof votes === 'number' ? votes : (votes[index] as Vote)
          if (writes && typeof vote === 'number' && vote !== UNASKED) this.#missed()
          polls[index]?.count(voter, vote)
        }
      } catch (error) {
        actor.crash(error)
      }
    }
    this.#put(voter, questions).then(count, () => count(UNHEARD))
  }

  #put(voter: string, questions: Questions): Promise<Vote[] | number | undefined> {
    if (voter === this.#storage.member) return Promise.resolve(answerAll(this.#storage, questions))
    const errand = { member: voter, method: 'vote', arg: questions } as const
    const votes = callMember(this.#actor, this.#view, errand, PATIENCE)
    return (votes as Promise<Vote[] | undefined> | undefined) ?? Promise.resolve(UNASKED)
  }
}
