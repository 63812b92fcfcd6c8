// Carries a coordinator's questions to the replicas: one call to each for all that a turn has asked.
//
// Where a majority is enough, only the replicas that have lately been quickest are asked at once.
// The others are asked a few milliseconds later, or as soon as anyone refuses, so that they get many
// questions for one call and one sync. Each replica gets its writes and fences in the order asked.

import type { Actor } from '../../../kit/index.js'
import { callMember } from '../client/routing.js'
import type { View } from '../ring/membership.js'
import type { Storage } from '../storage/storage.js'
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
import type { Tenure } from './epoch.js'
import type { Poll } from './quorum.js'

const BATCH_BYTES = 2 ** 20
const QUESTION_BYTES = 32
const SPARE_MS = 10
/** A replica that is down is noticed sooner. This is for one whose disk hangs. */
const PATIENCE = { timeout: 10_000 }

/** The way to one replica, for confirmations or for all else. */
class Lane {
  readonly voter: string
  questions: Questions = []
  polls: Poll[] = []
  bytes = 0
  writes = false
  urgent = false
  /** How long its last batch took, or Infinity if that was refused. */
  tookMs = 0
  /** Since when it has owed an answer. */
  askedAt: number | undefined = undefined

  constructor(voter: string) {
    this.voter = voter
  }
}

export class Canvass {
  readonly #actor: Actor
  readonly #storage: Storage
  readonly #view: View
  readonly #missed: () => void
  readonly #confirmations = new Map<string, Lane>()
  readonly #others = new Map<string, Lane>()
  readonly #loaded = new Set<Lane>()
  #due = false
  #sparing = false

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
    { range, placement, epoch }: Tenure,
    key = '',
    record?: Buffer,
  ): void {
    const lanes = poll.voters.map((voter) => this.#laneTo(voter, step))
    const all = poll.wantsAll || placement.move?.joint === true
    for (const lane of lanes) {
      lane.questions.push(step, range, placement.since, epoch, key, record)
      lane.polls.push(poll)
      lane.bytes += QUESTION_BYTES + key.length + (record?.length ?? 0)
      lane.writes ||= step === WRITE
      lane.urgent ||= all || isAmongQuickest(lane, lanes)
      this.#loaded.add(lane)
      if (lane.bytes >= BATCH_BYTES) this.#send(lane)
    }
    if (!this.#due) this.#actor.runtime.scheduler.defer(this.#sendUrgent)
    this.#due = true
  }

  #laneTo(voter: string, step: Step): Lane {
    const lanes = step === CONFIRM ? this.#confirmations : this.#others
    let lane = lanes.get(voter)
    if (lane === undefined) {
      lane = new Lane(voter)
      lanes.set(voter, lane)
    }
    // A poll waits for the coordinator's own vote in any case.
    if (voter === this.#storage.member) lane.tookMs = -1
    return lane
  }

  readonly #sendUrgent = (): void => {
    this.#due = false
    for (const lane of this.#loaded) if (lane.urgent) this.#send(lane)
    if (this.#loaded.size === 0 || this.#sparing) return
    this.#sparing = true
    this.#actor.runtime.timers.after(SPARE_MS, this.#alarm, false)
  }

  readonly #alarm = {
    fire: (): void => {
      this.#sparing = false
      const now = this.#actor.runtime.env.clock.monotonic()
      // One that has fallen silent must not go on counting as quick.
      for (const lanes of [this.#confirmations, this.#others]) {
        for (const lane of lanes.values()) {
          lane.tookMs = Math.max(lane.tookMs, now - (lane.askedAt ?? now))
        }
      }
      this.#sendAll()
    },
  }

  #sendAll(): void {
    for (const lane of this.#loaded) this.#send(lane)
  }

  #send(lane: Lane): void {
    const actor = this.#actor
    const { voter, questions, polls, writes } = lane
    this.#loaded.delete(lane)
    lane.questions = []
    lane.polls = []
    lane.bytes = 0
    lane.writes = false
    lane.urgent = false
    if (!actor.isLive()) return
    const { clock } = actor.runtime.env
    const sentAt = clock.monotonic()
    lane.askedAt ??= sentAt
    const count = (votes: Vote[] | number = UNHEARD): void => {
      if (!actor.isLive()) return
      const refused = typeof votes === 'number' || votes.some((vote) => typeof vote === 'number')
      lane.askedAt = undefined
      lane.tookMs = refused ? Number.POSITIVE_INFINITY : clock.monotonic() - sentAt
      try {
        if (refused) this.#sendAll()
        for (let index = 0; index < polls.length; index++) {
          const vote = typeof votes === 'number' ? votes : (votes[index] as Vote)
          if (writes && typeof vote === 'number' && vote !== UNASKED) this.#missed()
          polls[index]?.count(voter, vote)
        }
      } catch (error) {
        actor.crash(error)
      }
    }
    try {
      this.#put(voter, questions).then(count, () => count(UNHEARD))
    } catch (error) {
      actor.crash(error)
    }
  }

  #put(voter: string, questions: Questions): Promise<Vote[] | number | undefined> {
    if (voter === this.#storage.member) return Promise.resolve(answerAll(this.#storage, questions))
    const errand = { member: voter, method: 'vote', arg: questions } as const
    const votes = callMember(this.#actor, this.#view, errand, PATIENCE)
    return (votes as Promise<Vote[] | undefined> | undefined) ?? Promise.resolve(UNASKED)
  }
}

/** Whether those that are ahead of it are no majority. */
function isAmongQuickest(lane: Lane, lanes: readonly Lane[]): boolean {
  let ahead = 0
  for (const { tookMs, voter } of lanes) {
    if (tookMs < lane.tookMs || (tookMs === lane.tookMs && voter < lane.voter)) ahead++
  }
  return ahead * 2 <= lanes.length
}
