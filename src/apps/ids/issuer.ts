// The issuer: the process that holds one partition's lock and gives out its ids. It commits a block
// with a fenced write before it issues from it, and computes each block from the one in the store,
// never from memory. So a successor starts after every id that may have been issued.

import { defineServer, fail } from '../../api.js'
import {
  type Actor,
  actorOf,
  appContext,
  deadlineIn,
  GENERATION_KEY,
  Lock,
  noQuorum,
  parseGeneration,
  type StoreOperation,
  unchanged,
} from '../../kit/index.js'
import { BLOCK_IDS, blockAfter, blockKey, encodeIdBlock, parseIdBlock } from './block.js'

const STEP_DOWN_CHECK_MS = 250

export type IdRange = readonly [first: bigint, count: number]

/** The name of the partition's lock, which `leaderOf` also takes. */
export function leaderName(partition: number): string {
  return `rookery/ids/${partition}`
}

export class Issuer {
  actor!: Actor
  readonly #partition: number
  readonly #name: string
  #next = 0n
  #left = 0
  #nextAtLastCheck = 0n
  #checkScheduled = false

  constructor(partition: number) {
    this.#partition = partition
    this.#name = leaderName(partition)
  }

  begin(actor: Actor): this {
    const { leaders } = appContext(actor.runtime)
    this.actor = actor
    actor.addExitHook({
      onExit: leaders.observeStandbys((key) => key === this.#name && this.#scheduleCheck()),
    })
    return this
  }

  /** Whether `take` can answer now. It cannot once the lease has run out. */
  get ready(): boolean {
    return this.#left > 0 && this.actor.isLive()
  }

  take(): bigint {
    this.#left--
    return this.#next++
  }

  /** Gives fewer ids than are `wanted` at the end of a block. */
  takeRange(wanted: number): IdRange {
    const range = [this.#next, Math.min(wanted, this.#left)] as const
    this.#next += BigInt(range[1])
    this.#left -= range[1]
    return range
  }

  async commitBlock(): Promise<void> {
    const { runtime } = this.actor
    const { store, leaders } = appContext(runtime)
    // The lock must be held before the read. Otherwise a predecessor could still write the same
    // block, and `lock.transact` would mistake that write for a try of its own.
    const lock = Lock.heldBy(this.actor, leaders, this.#name)
    if (lock === undefined) throw noQuorum()
    const key = blockKey(this.#partition)
    const reads = [key, GENERATION_KEY].map((key): StoreOperation => ({ type: 'get', key }))
    const { found } = await store.transact({ when: [], apply: reads }, deadlineIn(runtime))
    const [last, generation] = found
    const previous = last && parseIdBlock(key, last.value)
    const block = blockAfter(this.#partition, previous, parseGeneration(generation))
    const result = await lock.transact(
      [unchanged(key, last?.modified), unchanged(GENERATION_KEY, generation?.modified)],
      [{ type: 'put', key, value: encodeIdBlock(block) }],
    )
    if (typeof result !== 'bigint') throw noQuorum()
    this.#next = block.first
    this.#left = BLOCK_IDS
    this.#scheduleCheck()
  }

  /**
   * Steps down for a standby, which is a node that cannot reach this one. On a hidden node it also
   * steps down when idle: that node may be a tool that exits soon, and would block others for a
   * lease.
   */
  checkStepDown(): void {
    const { actor } = this
    const { leaders, peers } = appContext(actor.runtime)
    const { hidden } = peers.own
    const idle = this.#next === this.#nextAtLastCheck
    this.#checkScheduled = false
    this.#nextAtLastCheck = this.#next
    if (leaders.holder(this.#name)?.pid !== actor.pid) return
    if (leaders.hasStandby(this.#name) || (hidden && idle)) actor.stop()
    else if (hidden) this.#scheduleCheck()
  }

  /** The check is sent as a message, so that it does not run while a block is being committed. */
  #scheduleCheck(): void {
    if (this.#checkScheduled) return
    this.#checkScheduled = true
    this.actor.sendAfter(STEP_DOWN_CHECK_MS, this.actor.pid, 'checkStepDown')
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
  info: (issuer) => issuer.checkStepDown(),
})
