// Cluster-wide locks, such as global names and leaderships. At most one live process holds each.
//
// A lock is an entry under the lease of its holder's node, written by compare-and-swap. A process
// holds the lock only once that write is confirmed. Any other entry that names a process of this
// node is an orphan: its holder has ended, or its write was reported as failed and applied after
// all. The node deletes every orphan that it sees, so no lost answer leaves a lock held.
//
// An entry must be under its own holder's lease, so a transfer to another node takes two writes:
// the holder names a successor, and the successor's node overwrites the entry.

import type { Actor } from '../actor/actor.js'
import type { ProcessId } from '../actor/pid.js'
import type { Runtime } from '../actor/runtime.js'
import { Condition } from '../actor/scheduling/condition.js'
import { type Deadline, deadlineIn, hasPassed, pause } from '../actor/scheduling/deadline.js'
import { stopped } from '../actor/scheduling/wait.js'
import { Peers } from '../cluster/peers.js'
import { hasCode, RookeryError } from '../env/errors.js'
import { blockedBy, noQuorum, unknownOutcome } from '../store/errors.js'
import { retry } from '../store/retry.js'
import { type Comparison, type Entry, type Store, unchanged } from '../store/store.js'
import type { CasValue } from './cas-batcher.js'
import { type HeldLock, Holders, type LockListener } from './holders.js'
import { KeyMutex } from './key-mutex.js'
import { checkPayload, decodeLockRecord, encodeLockRecord, type LockRecord } from './lock-record.js'
import type { NodeLease } from './node-lease.js'
import { Standbys } from './standbys.js'
import { WatchCache } from './watch-cache.js'

/** A node that is stopping deletes its orphans only after no holder has ended for this long. */
const STOPPING_DEBOUNCE_MS = 20

/** Why a lock that nobody holds cannot be acquired. */
export const RESERVED_FOR_STANDBY =
  "the name is reserved for a standby that has not taken it; if the standby's node is down, " +
  "the reservation ends with that node's lease"

interface LockOptions {
  readonly prefix: string
  /** When the store is replaced, holders either acquire their locks in the new store or end. */
  readonly reacquire: boolean
}

type HolderJob = (held: HeldLock) => Promise<void>
type StoreWrite = (deadline: Deadline) => Promise<unknown>

export class Locks {
  readonly cache: WatchCache
  readonly #runtime: Runtime
  readonly #lease: NodeLease
  readonly #heldPrefix: string
  readonly #holders: Holders
  readonly #standbys: Standbys
  readonly #mutex: KeyMutex
  readonly #standbyListeners = new Set<(key: string) => void>()
  /** Notified when a key's holder or standbys change. */
  readonly #keyChanged = new Condition<string>()
  readonly #reconciling = new Set<string>()
  /** The keys whose holders have ended while the node is stopping. */
  #postponed: string[] = []
  /** Numbers the calls of `tryAcquire`. */
  #requests = 0
  /** For a key whose mutex is busy: the last request made before the store's latest refusal. */
  readonly #refusedUpTo = new Map<string, number>()

  constructor(runtime: Runtime, store: Store, lease: NodeLease, options: LockOptions) {
    const { prefix, reacquire } = options
    this.#runtime = runtime
    this.#lease = lease
    this.#heldPrefix = `${prefix}held/`
    this.cache = new WatchCache(runtime, store, prefix, (...change) => this.#changed(...change))
    this.#holders = new Holders(lease, (key) => this.#dropped(key))
    this.#standbys = new Standbys(runtime, this.cache, lease, `${prefix}queue/`)
    this.#mutex = new KeyMutex(runtime, (key) => {
      this.#refusedUpTo.delete(key)
      if (!this.#holders.local.has(key)) this.#syncHolder(key)
    })
    this.observe((key) => this.#keyChanged.notify(key))
    lease.observe({ lost() {}, voided: (deadline) => this.#leaseVoided(reacquire, deadline) })
  }

  holder(key: string): LockRecord | undefined {
    return this.#holders.visible.get(key)
  }

  list(): Iterable<LockRecord> {
    return this.#holders.visible.values()
  }

  /** A comparison that succeeds while `actor` holds the lock. An `update` makes it fail too. */
  fence(actor: Actor, key: string): Comparison | undefined {
    const record = this.holder(key)
    if (record?.pid !== actor.pid) return undefined
    return unchanged(this.#heldPrefix + key, record.token)
  }

  /** Whether a standby on any node waits for the lock. */
  hasStandby(key: string): boolean {
    return this.#standbys.has(key)
  }

  /** `listener` is called with each change of a holder, before the request that made it resolves. */
  observe(listener: LockListener): () => void {
    this.#holders.listeners.add(listener)
    return () => this.#holders.listeners.delete(listener)
  }

  observeStandbys(listener: (key: string) => void): () => void {
    this.#standbyListeners.add(listener)
    return () => this.#standbyListeners.delete(listener)
  }

  /** As `Condition.until`, for a predicate on the holder or the standbys of `key`. */
  until(key: string, deadline: Deadline, predicate: () => boolean): Promise<boolean> {
    return this.#keyChanged.until(this.#runtime, key, predicate, deadline)
  }

  /** Resolves with false if the lock is held; `holder` then says by whom. */
  async tryAcquire(
    actor: Actor,
    key: string,
    payload: Uint8Array,
    deadline: Deadline,
  ): Promise<boolean> {
    checkPayload(payload)
    const request = ++this.#requests
    for (;;) {
      const acquired = await this.#mutex.run(key, deadline, async () => {
        if (this.#holders.local.get(key)?.actor.isLive()) return false
        const reserved = this.hasStandby(key)
        // One refusal answers every request that was made before the store was asked.
        const answered = request <= (this.#refusedUpTo.get(key) ?? 0)
        if (answered && (reserved || this.holder(key) !== undefined)) return false
        const lastRequest = this.#requests
        // A free lock goes to the oldest standby, so this request can only find out the holder.
        if (reserved) await this.refresh(key, deadline)
        else if (await this.#acquire(actor, key, payload, undefined, deadline)) return true
        this.#refusedUpTo.set(key, lastRequest)
        return false
      })
      if (acquired || this.holder(key) !== undefined) return acquired
      const unreserved = (): boolean => !this.hasStandby(key) || this.holder(key) !== undefined
      if (!(await this.until(key, deadline, unreserved)) || hasPassed(this.#runtime, deadline)) {
        throw blockedBy(this.#runtime, RESERVED_FOR_STANDBY)
      }
    }
  }

  /** Makes `holder(key)` current, by a linearizable read. */
  refresh(key: string, deadline: Deadline): Promise<void> {
    return this.cache.fetch(this.#heldPrefix + key, deadline)
  }

  /** Resolves when `actor` holds the lock, and never if `actor` ends first. */
  async standby(actor: Actor, key: string, payload: Uint8Array): Promise<void> {
    checkPayload(payload)
    await new Promise<void>((resolve) => {
      if (!actor.isLive()) return
      if (this.#holders.local.get(key)?.actor === actor) resolve()
      else this.#standbys.add(actor, key, payload, resolve)
    })
  }

  /** Resolves with false if `actor` does not hold the lock, as `release` and `transfer` do. */
  update(actor: Actor, key: string, payload: Uint8Array, deadline: Deadline): Promise<boolean> {
    checkPayload(payload)
    const rewrite: HolderJob = (held) => this.#rewrite(held, deadline, { ...held.record, payload })
    return this.#asHolder(actor, key, deadline, rewrite)
  }

  release(actor: Actor, key: string, deadline: Deadline): Promise<boolean> {
    return this.#giveUp(actor, key, deadline, (held) => this.#rewrite(held, deadline))
  }

  /** A transfer to a process that has ended, or whose node is not connected, is a `release`. */
  transfer(actor: Actor, key: string, to: ProcessId, deadline: Deadline): Promise<boolean> {
    const successor = this.#runtime.adopt(to)
    if (successor === actor.pid) return this.#asHolder(actor, key, deadline, async () => {})
    return this.#giveUp(actor, key, deadline, async (held) => {
      const peers = this.#runtime.service(Peers).list()
      if (peers.some(({ origin }) => origin === successor.origin)) {
        await this.#rewrite(held, deadline, { ...held.record, successor })
        if (await this.until(key, deadline, () => !this.#holders.isCurrent(held))) return
        const message = `the name was offered to ${successor}, whose node has not taken it in time; it may yet`
        throw new RookeryError('unknownOutcome', message)
      }
      if (!(await this.#acquireFor(successor, held.record, deadline))) {
        await this.#rewrite(held, deadline)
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

  /** Resolves with whether it applied. If not, the watch cache or the node's lease has changed. */
  async #compareAndSwap(
    storeKey: string,
    expected: Entry | undefined,
    next: CasValue | undefined,
    deadline: Deadline,
  ): Promise<boolean> {
    try {
      return (await this.cache.compareAndSwap(storeKey, expected, next, deadline)) === 'applied'
    } catch (error) {
      if (next?.lease === undefined || !hasCode(error, 'notFound')) throw error
      this.#lease.expired(next.lease)
      return false
    }
  }

  /**
   * Acquires a lock that is free or an orphan, or in a transfer, the lock whose fencing token is
   * `transferToken`. Resolves with false if the store has anything else.
   */
  async #acquire(
    actor: Actor,
    key: string,
    payload: Uint8Array,
    transferToken: bigint | undefined,
    deadline: Deadline,
  ): Promise<boolean> {
    const storeKey = this.#heldPrefix + key
    const value = encodeLockRecord({ pid: actor.pid, token: 0n, payload })
    for (let tried = false; ; tried = true) {
      const lease = this.#lease.current ?? (await this.#lease.acquire(deadline))
      const found = this.cache.get(storeKey)
      const stored = this.#decode(key, found)
      const ours = stored && (this.#isLocal(stored.pid) || stored.token === transferToken)
      // The watch cache may lag, so another node's entry counts only once the store has been asked.
      if (!ours && (transferToken !== undefined || (tried && stored !== undefined))) return false
      if (actor.ending !== undefined) throw stopped(actor.ending.reason)
      if (hasPassed(this.#runtime, deadline)) throw tried ? unknownOutcome() : noQuorum()
      const expected = ours ? found : undefined
      if (!(await this.#compareAndSwap(storeKey, expected, { value, lease }, deadline))) continue
      // While the answer travelled, the entry may have been replaced or the lease may have run out.
      const entry = this.cache.get(storeKey)
      const confirmed = entry?.lease === lease && lease === this.#lease.current
      if (!confirmed || deadline.signal?.aborted || !actor.isLive()) continue
      this.#holders.hold(actor, { key, pid: actor.pid, token: entry.modified, payload }, lease)
      this.#standbys.acquired(key, actor)
      return true
    }
  }

  /** For a successor or a standby. Also false if it is not a live process of this node. */
  async #acquireFor(
    { actor }: ProcessId,
    { key, payload, token }: { key: string; payload: Uint8Array; token?: bigint },
    deadline: Deadline,
  ): Promise<boolean> {
    try {
      return actor !== undefined && (await this.#acquire(actor, key, payload, token, deadline))
    } catch (error) {
      if (actor?.ending === undefined) throw error
      return false
    }
  }

  #asHolder(actor: Actor, key: string, deadline: Deadline, job: HolderJob): Promise<boolean> {
    return this.#mutex.run(key, deadline, async () => {
      const held = this.#holders.local.get(key)
      if (held?.actor !== actor || !actor.isLive()) return false
      await job(held)
      return true
    })
  }

  /**
   * Runs a release or a transfer. Unless that certainly did not apply, `actor` holds the lock no
   * more, and an entry that is left in the store is an orphan.
   */
  #giveUp(actor: Actor, key: string, deadline: Deadline, job: HolderJob): Promise<boolean> {
    return this.#asHolder(actor, key, deadline, async (held) => {
      held.releasing = true
      try {
        await job(held)
        this.#holders.drop(held)
      } catch (error) {
        held.releasing = false
        if (hasCode(error, 'noQuorum')) this.#syncHolder(key)
        else this.#holders.drop(held)
        throw error
      }
    })
  }

  /** Overwrites the lock's entry, or without a record deletes it. */
  async #rewrite(held: HeldLock, deadline: Deadline, record?: LockRecord): Promise<void> {
    const { key } = held.record
    while (this.#holders.isCurrent(held)) {
      const { lease } = held
      if (lease === undefined) throw unknownOutcome()
      const next = record && { value: encodeLockRecord(record), lease }
      if (await this.#compareAndSwap(this.#heldPrefix + key, this.#entry(key), next, deadline))
        return
    }
  }

  #changed(storeKey: string, entry: Entry | undefined, old: Entry | undefined): void {
    if (storeKey.startsWith(this.#heldPrefix)) {
      this.#syncHolder(storeKey.slice(this.#heldPrefix.length), entry)
    } else {
      const key = this.#standbys.changed(storeKey, entry, old)
      this.#keyChanged.notify(key)
      this.#reconcileIfNeeded(key, this.#entry(key))
      for (const listener of this.#standbyListeners) listener(key)
    }
  }

  /** A stopping node postpones its deletes, since revoking its lease frees all locks in one write. */
  #dropped(key: string): void {
    if (!this.#runtime.stopping || this.hasStandby(key) || this.#mutex.busy(key)) {
      this.#syncHolder(key)
    } else {
      this.#holders.publish(key, undefined)
      if (this.#postponed.push(key) === 1) void this.#syncPostponed()
    }
    this.#keyChanged.notify(key)
  }

  async #syncPostponed(): Promise<void> {
    for (let count = 0; count < this.#postponed.length; ) {
      count = this.#postponed.length
      await pause(this.#runtime, STOPPING_DEBOUNCE_MS)
    }
    if (this.#lease.id === undefined) this.#postponed = []
    for (const key of this.#postponed.splice(0)) this.#syncHolder(key)
  }

  /** Updates `holder(key)` from the store's entry, and ends a local holder whose entry is gone. */
  #syncHolder(key: string, entry: Entry | undefined = this.#entry(key)): void {
    const holders = this.#holders
    const held = holders.local.get(key)
    // An entry that a running `#acquire` has written is published by that call. Until then the
    // previous holder on another node stays visible, so that a transferred lock never looks free.
    const acquiring = entry !== undefined && entry.lease === this.#lease.id && this.#mutex.busy(key)
    if (acquiring && held === undefined && !this.#isLocal(this.holder(key)?.pid)) return
    const stored = this.#decode(key, entry)
    if (held === undefined) {
      holders.publish(key, this.#isLocal(stored?.pid) ? undefined : stored)
      this.#reconcileIfNeeded(key, entry, stored)
    } else if (held.lease === undefined) return
    else if (stored?.token === held.record.token) {
      held.record = stored
      holders.publish(key, stored)
    } else if (!held.releasing) held.actor.end('nameLost')
    else if (!this.#isLocal(stored?.pid)) holders.drop(held)
  }

  /** Skips a key whose mutex is busy, since it is checked again when the mutex becomes idle. */
  #reconcileIfNeeded(key: string, entry?: Entry, stored = this.#decode(key, entry)): void {
    if (this.#mutex.busy(key) || this.#reconciling.has(key)) return
    if (this.#neededWrite(key, entry, stored) !== undefined) void this.#reconcile(key)
  }

  async #reconcile(key: string): Promise<void> {
    const attempt = (): Promise<true> => {
      const deadline = deadlineIn(this.#runtime)
      return this.#mutex.run(key, deadline, async () => {
        const entry = this.#entry(key)
        await this.#neededWrite(key, entry, this.#decode(key, entry))?.(deadline)
        return true as const
      })
    }
    this.#reconciling.add(key)
    // Once the store has stopped, the key stays in `#reconciling`, so that nothing tries again.
    if (!(await retry(this.#runtime, () => true, attempt))) return
    this.#reconciling.delete(key)
    this.#reconcileIfNeeded(key, this.#entry(key))
  }

  /** The write that this node owes: to serve a standby, complete a transfer or delete an orphan. */
  #neededWrite(key: string, entry?: Entry, stored?: LockRecord): StoreWrite | undefined {
    if (this.#holders.local.has(key)) return undefined
    if (entry === undefined || stored === undefined) {
      const next = this.#standbys.next(key)
      return next && ((deadline) => this.#acquireFor(next.actor.pid, next, deadline))
    }
    const remove: StoreWrite = (deadline) =>
      this.#compareAndSwap(entry.key, entry, undefined, deadline)
    const { pid, successor } = stored
    if (successor !== undefined && this.#isLocal(successor)) {
      return async (deadline) =>
        (await this.#acquireFor(successor, stored, deadline)) || remove(deadline)
    }
    // The orphans under an earlier lease are deleted with that lease, all at once.
    return this.#isLocal(pid) && entry.lease === this.#lease.id ? remove : undefined
  }

  #leaseVoided(reacquire: boolean, deadline: Deadline): void {
    for (const held of [...this.#holders.local.values()]) {
      held.lease = undefined
      if (reacquire) void this.#reacquire(held, deadline)
      else held.actor.end('nameLost')
    }
  }

  async #reacquire(held: HeldLock, deadline: Deadline): Promise<void> {
    const { actor } = held
    const { key, payload } = held.record
    let reason = 'nameConflict'
    try {
      await this.#mutex.run(key, deadline, async () => {
        // Requests reach the new store only after `StoreObserver.replaced` has returned.
        await undefined
        if (this.#holders.isCurrent(held))
          await this.#acquire(actor, key, payload, undefined, deadline)
      })
    } catch {
      reason = 'nameLost'
    }
    // A successful `#acquire` has replaced `held`.
    if (!this.#holders.isCurrent(held)) return
    const message = 'a name was lost when the store was replaced'
    this.#runtime.exitLog.write('warn', actor, message, { key, reason })
    actor.endUnlogged(reason)
  }
}
