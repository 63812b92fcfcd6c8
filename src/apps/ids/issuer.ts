// The leader of one partition. It commits a block under its claim before it issues from it, and
// takes the next block from what the store has then, never from what it remembers. So a successor
// starts after every id that may have been issued.

import { defineServer, fail } from '../../api.js'
import {
  type Actor,
  actorOf,
  appContext,
  deadlineIn,
  GENERATION_KEY,
  noQuorum,
  parseGeneration,
  type StoreOperation,
  unchanged,
} from '../../kit/index.js'
import { BLOCK_IDS, blockAfter, blockKey, encodeIdBlock, parseIdBlock } from './block.js'

const REVIEW_MS = 250

export type Range = readonly [first: bigint, count: number]

/** The name under which `leaderOf` knows the partition's leader. */
export function leaderName(partition: number): string {
  return `rookery/ids/${partition}`
}

export class Issuer {
  actor!: Actor
  readonly #partition: number
  #next = 0n
  #left = 0
  #nextAtReview = 0n
  #reviewing = false

  constructor(partition: number) {
    this.#partition = partition
  }

  /** Whether `take` can answer now. It cannot once the lease has run out. */
  get ready(): boolean {
    return this.#left > 0 && this.actor.isLive()
  }

  take(): bigint {
    this.#left--
    return this.#next++
  }

  /** Perhaps fewer than were asked for. */
  takeRange(wanted: number): Range {
    const range = [this.#next, Math.min(wanted, this.#left)] as const
    this.#next += BigInt(range[1])
    this.#left -= range[1]
    return range
  }

  async commitBlock(): Promise<void> {
    const { runtime } = this.actor
    const { store, leaders } = appContext(runtime)
    const key = blockKey(this.#partition)
    const limit = deadlineIn(runtime)
    const reads = [key, GENERATION_KEY].map((key): StoreOperation => ({ type: 'get', key }))
    const [last, generation] = (await store.transact({ when: [], apply: reads }, limit)).found
    const block = blockAfter(
      this.#partition,
      last && parseIdBlock(key, last.value),
      parseGeneration(generation),
    )
    const fence = leaders.fence(this.actor, leaderName(this.#partition))
    if (fence === undefined) throw noQuorum()
    const { applied } = await store.transact(
      {
        when: [
          fence,
          unchanged(key, last?.modified),
          unchanged(GENERATION_KEY, generation?.modified),
        ],
        apply: [{ type: 'put', key, value: encodeIdBlock(block) }],
      },
      limit,
    )
    if (!applied) throw noQuorum()
    this.#next = block.first
    this.#left = BLOCK_IDS
    this.reviewLater()
  }

  reviewLater(): void {
    if (this.#reviewing) return
    this.#reviewing = true
    this.actor.sendAfter(REVIEW_MS, this.actor.pid, 'review')
  }

  /**
   * Makes way for a node that cannot reach this one. A hidden node also leaves when it is idle,
   * since it may be a tool that is gone in a moment, and would hold up the others for a lease.
   */
  review(): void {
    const { actor } = this
    const { runtime } = actor
    const { leaders } = appContext(runtime)
    const name = leaderName(this.#partition)
    const { hidden } = appContext(runtime).peers.own
    const idle = this.#next === this.#nextAtReview
    this.#reviewing = false
    this.#nextAtReview = this.#next
    if (leaders.holder(name)?.pid !== actor.pid) return
    if (leaders.hasStandby(name) || (hidden && idle)) actor.stop()
    else if (hidden) this.reviewLater()
  }

  begin(actor: Actor): this {
    const name = leaderName(this.#partition)
    const { leaders } = appContext(actor.runtime)
    this.actor = actor
    actor.addExitHook({
      onExit: leaders.observeStandbys((key) => key === name && this.reviewLater()),
    })
    return this
  }
}

export const IssuerServer = defineServer({
  name: 'ids',
  init: (issuer: Issuer, self) => issuer.begin(actorOf(self)),
  handlers: {
    take(issuer, wanted: number) {
      if (issuer.ready) return issuer.takeRange(wanted)
      return issuer.commitBlock().then(() => issuer.takeRange(wanted), fail)
    },
  },
  info: (issuer) => issuer.review(),
})
