// Keys that at most one process in the cluster holds: global names, and leaderships.
//
// A claim is an entry under the holder's node's lease, written by compare-and-swap. A process holds
// it only once that write is confirmed. Any other entry that names a process of this node is a
// stray: its holder has ended, or its claim was rejected and applied after all. The node deletes
// strays whenever it sees them, so no lost answer and no change of leader leaves a key held.
//
// An entry must be under its holder's own lease, so a gift to another node takes two writes: the
// giver names an heir, and the heir's node overwrites the entry.

import type { Actor } from '../actor/actor.js'
import type { ProcessId } from '../actor/pid.js'
import type { Runtime } from '../actor/runtime.js'
import { Condition } from '../actor/scheduling/condition.js'
import { type Deadline, deadlineIn, hasPassed, pause } from '../actor/scheduling/deadline.js'
import { stopped } from '../actor/scheduling/wait.js'
import { Peers } from '../cluster/peers.js'
import { hasCode, RookeryError } from '../env/errors.js'
import { blockedBy, noQuorum, unknownOutcome } from '../store/errors.js'
import { recover } from '../store/retry.js'
import { type Comparison, type Entry, type Store, unchanged } from '../store/store.js'
import type { CasValue } from './cas-batcher.js'
import { type HeldLock, Holders, isSameRecord, type LockListener } from './holders.js'
import { KeyMutex } from './key-mutex.js'
import { checkPayload, decodeLockRecord, encodeLockRecord, type LockRecord } from './lock-record.js'
import type { NodeLease } from './node-lease.js'
import { Standbys } from './standbys.js'
import { WatchCache } from './watch-cache.js'

/** How often a request looks again while it waits for another node's move. */
const LOOK_AGAIN_MS = 5

/** A node that stops frees its strays only after no holder has ended for this long. */
const STOPPING_LULL_MS = 20

/** Why a key that nobody holds cannot be claimed. */
export const RESERVED_FOR_STANDBY =
  "the name is reserved for a standby that has not taken it; if the standby's node is down, " +
  "the reservation ends with that node's lease"

export interface LockOptions {
  readonly prefix: string
  /** Whether holders claim their keys again when their node joins another cluster, or else end. */
  readonly reacquire: boolean
}

export class Locks {
  readonly cache: WatchCache
  readonly #runtime: Runtime
  readonly #lease: NodeLease
  readonly #heldPrefix: string
  readonly #holdings: Holders
  readonly #standbys: Standbys
  readonly #turns: KeyMutex
  readonly #queueListeners = new Set<(key: string) => void>()
  readonly #change = new Condition<string>()
  #postponed: string[] = []
  #claimsMade = 0
  /** For a key with waiting jobs: `#claimsMade` when the store was last asked and refused a claim. */
  readonly #refusedUpTo = new Map<string, number>()

  constructor(
    runtime: Runtime,
    store: Store,
    lease: NodeLease,
    { prefix, reacquire }: LockOptions,
  ) {
    this.#runtime = runtime
    this.#lease = lease
    this.#heldPrefix = `${prefix}held/`
    this.cache = new WatchCache(runtime, store, prefix, (...change) => this.#changed(...change))
    this.#holdings = new Holders(lease, (key) => this.#dropped(key))
    this.#standbys = new Standbys(runtime, this.cache, lease, `${prefix}queue/`)
    this.#turns = new KeyMutex(runtime, (key) => {
      this.#refusedUpTo.delete(key)
      if (!this.#holdings.own.has(key)) this.#review(key)
    })
    this.observe((key) => this.#change.notify(key))
    lease.observe({ lost() {}, voided: (limit) => this.#moved(reacquire, limit) })
  }

  holder(key: string): LockRecord | undefined {
    return this.#holdings.shown.get(key)
  }

  list(): Iterable<LockRecord> {
    return this.#holdings.shown.values()
  }

  /** A comparison that holds while `actor` holds the key, for a claim that is never updated. */
  fence(actor: Actor, key: string): Comparison | undefined {
    const claim = this.holder(key)
    if (claim?.pid !== actor.pid) return undefined
    return unchanged(this.#heldPrefix + key, claim.token)
  }

  /** Whether a standby on any node waits for the key. */
  hasStandby(key: string): boolean {
    return this.#standbys.has(key)
  }

  /** `listener` hears of each change at once, before the request that made it resolves. */
  observe(listener: LockListener): () => void {
    this.#holdings.listeners.add(listener)
    return () => this.#holdings.listeners.delete(listener)
  }

  /**
   * Resolves with true once `holder(key)` is no longer `seen`, or with false at the deadline. An
   * update of the payload counts as a change.
   */
  untilChanged(key: string, seen: LockRecord | undefined, deadline: Deadline): Promise<boolean> {
    return this.#change.until(
      this.#runtime,
      key,
      () => !isSameRecord(seen, this.holder(key)),
      deadline,
    )
  }

  observeStandbys(listener: (key: string) => void): () => void {
    this.#queueListeners.add(listener)
    return () => this.#queueListeners.delete(listener)
  }

  /** False if the key is taken; `holder` then says by whom. */
  async tryAcquire(
    actor: Actor,
    key: string,
    payload: Uint8Array,
    limit: Deadline,
  ): Promise<boolean> {
    checkPayload(payload)
    const runtime = this.#runtime
    const number = ++this.#claimsMade
    for (;;) {
      const won = await this.#turns.run(key, limit, async () => {
        if (this.#holdings.own.get(key)?.actor.isLive()) return false
        const reserved = this.hasStandby(key)
        // One refusal answers every claim that was made before the store was asked.
        const answered = number <= (this.#refusedUpTo.get(key) ?? 0)
        if (answered && (reserved || this.holder(key) !== undefined)) return false
        const made = this.#claimsMade
        // A free key is the oldest standby's.
        if (reserved) await this.refresh(key, limit)
        else if (await this.#write(actor, key, payload, undefined, limit)) return true
        this.#refusedUpTo.set(key, made)
        return false
      })
      if (won || this.holder(key) !== undefined) return won
      do {
        await pause(runtime, LOOK_AGAIN_MS)
        if (hasPassed(runtime, limit)) throw blockedBy(runtime, RESERVED_FOR_STANDBY)
      } while (this.hasStandby(key) && this.holder(key) === undefined)
    }
  }

  /** Brings `holder(key)` up to the store's present. */
  refresh(key: string, limit: Deadline): Promise<void> {
    return this.cache.fetch(this.#heldPrefix + key, limit)
  }

  /** Resolves when `actor` holds the key, and never if it ends first. */
  async standby(actor: Actor, key: string, payload: Uint8Array): Promise<void> {
    checkPayload(payload)
    await new Promise<void>((served) => {
      if (!actor.isLive()) return
      if (this.#holdings.own.get(key)?.actor === actor) served()
      else this.#standbys.add(actor, key, payload, served)
    })
  }

  /** False if `actor` does not hold the key, as for `release` and `giveAway`. */
  async update(actor: Actor, key: string, payload: Uint8Array, limit: Deadline): Promise<boolean> {
    checkPayload(payload)
    return this.#asHolder(actor, key, limit, (holding) =>
      this.#rewrite(holding, { ...holding.claim, payload }, limit),
    )
  }

  release(actor: Actor, key: string, limit: Deadline): Promise<boolean> {
    return this.#part(actor, key, limit, (holding) => this.#rewrite(holding, undefined, limit))
  }

  /** To a process that has ended or whose node is not connected, this is `release`. */
  transfer(actor: Actor, key: string, to: ProcessId, limit: Deadline): Promise<boolean> {
    const runtime = this.#runtime
    const heir = runtime.adopt(to)
    if (heir === actor.pid) return this.#asHolder(actor, key, limit, async () => {})
    return this.#part(actor, key, limit, async (holding) => {
      const peers = runtime.service(Peers).list()
      if (peers.some(({ origin }) => origin === heir.origin)) {
        await this.#rewrite(holding, { ...holding.claim, successor: heir }, limit)
        while (this.#holdings.isCurrent(holding)) {
          if (hasPassed(runtime, limit)) {
            const message = `the name was offered to ${heir}, whose node has not taken it in time; it may yet`
            throw new RookeryError('unknownOutcome', message)
          }
          await pause(runtime, LOOK_AGAIN_MS)
        }
      } else if (!(await this.#inherit(heir, holding.claim, limit))) {
        await this.#rewrite(holding, undefined, limit)
      }
    })
  }

  #entry(key: string): Entry | undefined {
    return this.cache.get(this.#heldPrefix + key)
  }

  #decode(key: string, entry: Entry | undefined): LockRecord | undefined {
    return entry && decodeLockRecord(this.#runtime, key, entry)
  }

  #isLocal(pid: ProcessId | undefined): boolean {
    return pid?.origin === this.#runtime.origin
  }

  /** Whether it applied. If not, the mirror or the lease has changed, and says what to do next. */
  async #swap(
    storeKey: string,
    expected: Entry | undefined,
    content: CasValue | undefined,
    limit: Deadline,
  ): Promise<boolean> {
    try {
      const verdict = await this.cache.compareAndSwap(storeKey, expected, content, limit)
      return verdict === 'applied'
    } catch (error) {
      if (content?.lease === undefined || !hasCode(error, 'notFound')) throw error
      this.#lease.expired(content.lease)
      return false
    }
  }

  /**
   * Takes a key that is free or a stray, or with `gift`, the claim that has that token. False if
   * the store has something else.
   */
  async #write(
    actor: Actor,
    key: string,
    payload: Uint8Array,
    gift: bigint | undefined,
    limit: Deadline,
  ): Promise<boolean> {
    const storeKey = this.#heldPrefix + key
    const value = encodeLockRecord({ pid: actor.pid, token: 0n, payload })
    for (let tried = false; ; tried = true) {
      const lease = this.#lease.current ?? (await this.#lease.acquire(limit))
      const found = this.cache.get(storeKey)
      const stored = this.#decode(key, found)
      const ours = stored !== undefined && (this.#isLocal(stored.pid) || stored.token === gift)
      // Only the store can say that a key is taken: the mirror may be behind.
      if (!ours && (gift !== undefined || (tried && stored !== undefined))) return false
      if (actor.ending !== undefined) throw stopped(actor.ending.reason)
      if (hasPassed(this.#runtime, limit)) throw tried ? unknownOutcome() : noQuorum()
      if (!(await this.#swap(storeKey, ours ? found : undefined, { value, lease }, limit))) continue
      const entry = this.cache.get(storeKey)
      const confirmed = entry?.lease === lease && lease === this.#lease.current
      if (!confirmed || limit.signal?.aborted || !actor.isLive()) continue
      this.#holdings.hold(actor, { key, pid: actor.pid, token: entry.modified, payload }, lease)
      this.#standbys.serve(key, actor)
      return true
    }
  }

  /** False if the heir is no living process of this node, or the key has gone to another. */
  async #inherit(
    { actor }: ProcessId,
    { key, payload, token }: { key: string; payload: Uint8Array; token?: bigint },
    limit: Deadline,
  ): Promise<boolean> {
    try {
      return actor !== undefined && (await this.#write(actor, key, payload, token, limit))
    } catch (error) {
      if (actor?.ending === undefined) throw error
      return false
    }
  }

  #asHolder(
    actor: Actor,
    key: string,
    limit: Deadline,
    job: (holding: HeldLock) => Promise<void>,
  ): Promise<boolean> {
    return this.#turns.run(key, limit, async () => {
      const holding = this.#holdings.own.get(key)
      if (holding?.actor !== actor || !actor.isLive()) return false
      await job(holding)
      return true
    })
  }

  /** A holder that may have let go holds no more; what the store still has is a stray. */
  #part(
    actor: Actor,
    key: string,
    limit: Deadline,
    job: (holding: HeldLock) => Promise<void>,
  ): Promise<boolean> {
    return this.#asHolder(actor, key, limit, async (holding) => {
      holding.parting = true
      try {
        await job(holding)
        this.#holdings.drop(holding)
      } catch (error) {
        holding.parting = false
        if (hasCode(error, 'noQuorum')) this.#review(key)
        else this.#holdings.drop(holding)
        throw error
      }
    })
  }

  /** Overwrites the holding's entry, or without a claim deletes it. */
  async #rewrite(holding: HeldLock, claim: LockRecord | undefined, limit: Deadline): Promise<void> {
    const { key } = holding.claim
    while (this.#holdings.isCurrent(holding)) {
      const { lease } = holding
      if (lease === undefined) throw unknownOutcome()
      const content = claim && { value: encodeLockRecord(claim), lease }
      if (await this.#swap(this.#heldPrefix + key, this.#entry(key), content, limit)) return
    }
  }

  #changed(storeKey: string, entry: Entry | undefined, old: Entry | undefined): void {
    if (storeKey.startsWith(this.#heldPrefix)) {
      this.#review(storeKey.slice(this.#heldPrefix.length), entry)
    } else {
      const key = this.#standbys.changed(storeKey, entry, old)
      this.#tend(key, this.#entry(key))
      for (const listener of this.#queueListeners) listener(key)
    }
  }

  /** The end of a stopping node's lease frees all its keys in one write, so they wait for that. */
  #dropped(key: string): void {
    const { stopping } = this.#runtime
    if (!stopping || this.hasStandby(key) || this.#turns.busy(key)) this.#review(key)
    else {
      this.#holdings.show(key, undefined)
      if (this.#postponed.push(key) === 1) void this.#reviewInLull()
    }
  }

  async #reviewInLull(): Promise<void> {
    for (let count = 0; count < this.#postponed.length; ) {
      count = this.#postponed.length
      await pause(this.#runtime, STOPPING_LULL_MS)
    }
    if (this.#lease.id === undefined) this.#postponed = []
    for (const key of this.#postponed.splice(0)) this.#review(key)
  }

  /** Brings what is held and shown in line with the store. */
  #review(key: string, entry: Entry | undefined = this.#entry(key)): void {
    const holdings = this.#holdings
    const holding = holdings.own.get(key)
    // The job that wrote it shows the outcome. Until then a giver stays, so the key never looks free.
    const written = entry !== undefined && entry.lease === this.#lease.id && this.#turns.busy(key)
    if (written && holding === undefined && !this.#isLocal(this.holder(key)?.pid)) return
    const stored = this.#decode(key, entry)
    if (holding === undefined) holdings.show(key, this.#isLocal(stored?.pid) ? undefined : stored)
    else if (holding.lease === undefined) return
    else if (stored?.token === holding.claim.token) {
      holding.claim = stored
      holdings.show(key, stored)
    } else if (!holding.parting) holding.actor.end('nameLost')
    else if (!this.#isLocal(stored?.pid)) holdings.drop(holding)
    if (holding === undefined) this.#tend(key, entry, stored)
  }

  /** Starts what the key needs from this node, unless a job is running: then it comes back here. */
  #tend(key: string, entry: Entry | undefined, stored = this.#decode(key, entry)): void {
    const chore = this.#choreFor(key, entry, stored)
    if (chore === undefined || this.#turns.busy(key) || this.#holdings.own.has(key)) return
    const runtime = this.#runtime
    const limit = deadlineIn(runtime)
    void this.#turns.run(key, limit, () => chore(limit).catch((error) => recover(runtime, error)))
  }

  #choreFor(
    key: string,
    entry: Entry | undefined,
    stored: LockRecord | undefined,
  ): ((limit: Deadline) => Promise<unknown>) | undefined {
    if (entry === undefined || stored === undefined) {
      const next = this.#standbys.next(key)
      return next && ((limit) => this.#inherit(next.actor.pid, next, limit))
    }
    const remove = (limit: Deadline): Promise<boolean> =>
      this.#swap(entry.key, entry, undefined, limit)
    const { pid, successor: heir } = stored
    if (heir !== undefined && this.#isLocal(heir)) {
      return async (limit) => (await this.#inherit(heir, stored, limit)) || remove(limit)
    }
    // Strays under an earlier lease go with that lease, all at once.
    return this.#isLocal(pid) && entry.lease === this.#lease.id ? remove : undefined
  }

  #moved(reacquire: boolean, limit: Deadline): void {
    for (const holding of [...this.#holdings.own.values()]) {
      holding.lease = undefined
      if (reacquire) void this.#reclaim(holding, limit)
      else holding.actor.end('nameLost')
    }
  }

  async #reclaim(holding: HeldLock, limit: Deadline): Promise<void> {
    const { actor, claim } = holding
    const { key } = claim
    const needed = (): boolean => this.#holdings.isCurrent(holding)
    let reason = 'nameConflict'
    try {
      await this.#turns.run(key, limit, async () => {
        // Not before the store has turned to the new cluster.
        await undefined
        if (needed()) await this.#write(actor, key, claim.payload, undefined, limit)
      })
    } catch {
      reason = 'nameLost'
    }
    if (!needed()) return
    this.#runtime.exitLog.write('warn', actor, 'a name did not survive a merge', { key, reason })
    actor.endUnlogged(reason)
  }
}
