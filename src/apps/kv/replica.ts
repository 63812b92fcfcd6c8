// The state of a running member of the KV: its storage, its coordinator, and the status that it
// sends to every membership view. The replica server owns it, and the workers of server.ts share it.

import { isDeepStrictEqual } from 'node:util'
import {
  type Actor,
  after,
  Condition,
  coalesce,
  forceSend,
  type ProcessId,
  type Runtime,
} from '../../kit/index.js'
import { awaitedCopies, canCoordinate, describeReach, routeOf } from './client/routing.js'
import { KvCoordinator } from './paxos/coordinator.js'
import {
  type KvAnswer,
  type KvRefusal,
  type KvRequest,
  receiverTimeout,
  refusalFor,
} from './requests.js'
import type { KvMemberStatus, KvView } from './ring/membership.js'
import { Ring } from './ring/ring.js'
import type { KvServerOptions } from './server.js'
import { Activity } from './status/activity.js'
import type { Storage } from './storage/storage.js'

export type ReplicaSettings = Required<KvServerOptions>

/** A background process, and the replica that it works on. */
export interface ReplicaWorker {
  readonly self: Actor
  readonly replica: Replica
}

/** One hop to a replica that reaches the coordinator, and one from there. */
const MOST_HOPS = 2
const STATUS_DELAY_MS = 2
const PROGRESS_DELAY_MS = 500
const MISS_DELAY_MS = 1000
const HINT_RETRY_DELAY_MS = 20
/** How long a disk counts as full after a failed commit. */
const FULL_FOR_MS = 5000
const HANGS_AFTER_MS = 2000
const OTHER_CLUSTER_MESSAGE =
  'the dataDir has the KV data of another cluster, so this node stays out of the KV'

export class Replica {
  readonly actor: Actor
  readonly runtime: Runtime
  readonly storage: Storage
  readonly view: KvView
  readonly settings: ReplicaSettings
  readonly activity: Activity
  readonly coordinator: KvCoordinator
  /**
   * - 'ring': `storage.ring` was replaced.
   * - 'hints': a hint may be ready for another try at handoff.
   * - 'progress': the view changed, a page was served, a hint was handed off, or the replica ended.
   */
  readonly changed = new Condition<'ring' | 'hints' | 'progress'>()
  /** The stages of moves (see `stageOf`) that this member has finished. */
  readonly caughtUp = new Set<string>()
  /** The incoming ranges that this member has copied, for the status report. */
  readonly copied = new Set<number>()
  /** By range, the last floor whose implied tombstones have all been dropped. */
  readonly clearedFloors = new Map<number, number>()
  intent: KvMemberStatus['intent'] = 'staying'
  /** Pages of records that other members have pulled from this one. */
  pagesServed = 0
  /** Whether the ring on disk has another id than the ring of this node's view. */
  hasOtherRing = false
  readonly #subscribers = new Set<ProcessId>()
  #status: KvMemberStatus | undefined = undefined
  #cancelDiskFull: (() => void) | undefined = undefined
  #disk: 'unwatched' | 'watched' | 'hanging' = 'unwatched'
  #misses = 0

  /** Sends the member's status to every view soon, if it has changed. */
  readonly announce = this.#coalesced(STATUS_DELAY_MS, () => {
    const status = this.#currentStatus()
    if (isDeepStrictEqual(status, this.#status)) return
    this.#status = status
    for (const view of this.#subscribers) forceSend(this.actor, view, status)
  })

  /** Each announcement of a finished stage costs a version of the ring, so they are batched. */
  readonly announceProgress = this.#coalesced(PROGRESS_DELAY_MS, this.announce)

  /** Notes that a reachable replica may lack a write. The new status starts anti-entropy. */
  readonly noteMiss = this.#coalesced(MISS_DELAY_MS, () => {
    this.#misses++
    this.announce()
  })

  /** Wakes the hinted handoff worker. */
  readonly retryHints = this.#coalesced(HINT_RETRY_DELAY_MS, () => this.changed.notify('hints'))

  constructor(actor: Actor, storage: Storage, view: KvView, settings: ReplicaSettings) {
    this.actor = actor
    this.runtime = actor.runtime
    this.storage = storage
    this.settings = settings
    this.view = view
    this.activity = new Activity(actor.runtime)
    this.coordinator = new KvCoordinator(this)
    view.localReplica = this
    if (storage.ring !== undefined) view.offerRing(storage.ring.text)
    this.#followRing()
  }

  get member(): string {
    return this.storage.member
  }

  get diskFull(): boolean {
    return this.#cancelDiskFull !== undefined
  }

  pidOf(member: string): ProcessId | undefined {
    return this.view.statuses.get(member)?.pid
  }

  /** The view calls this synchronously with each change. */
  viewChanged(): void {
    this.#followRing()
    this.changed.notify('hints')
    this.changed.notify('progress')
  }

  /** Every client request starts here. Returns the refusal, if the member cannot serve any. */
  admit(): KvRefusal | undefined {
    const { suspended, used } = this.storage
    if (suspended) return { code: 'again', detail: 'the KV waits for the ring of its cluster' }
    if (this.hasOtherRing && used) return { code: 'again', detail: OTHER_CLUSTER_MESSAGE }
    if (this.#disk === 'unwatched') this.#watchDisk()
    return undefined
  }

  /** Coordinates a request at QUORUM or ALL, or forwards it to the range's coordinator. */
  serve(request: KvRequest): KvAnswer | Promise<KvAnswer> {
    const refusal = this.admit()
    if (refusal !== undefined) return refusal
    const { range, level, hops } = request
    const route = routeOf(this.view, range)
    if (route !== undefined && route.member !== this.member && hops < MOST_HOPS) {
      const forwarded = { ...request, hops: hops + 1, ms: receiverTimeout(request.ms) }
      const call = this.actor.call(route.pid, 'serve', forwarded, { timeout: request.ms })
      return (call as Promise<KvAnswer>).catch((error) => refusalFor(error, request, route.pid))
    }
    if (!canCoordinate(this.view, range, level)) {
      return { code: 'again', detail: describeReach(this.view, range) }
    }
    if (level === 'ALL' && request.kind !== 'get') {
      const detail = awaitedCopies(this.view, range)
      if (detail !== undefined) return { code: 'again', detail }
    }
    return new Promise((reply) => this.coordinator.submit(request, reply))
  }

  /** Makes both the storage and the view use this ring, even if theirs has another id. */
  switchToRing(text: string): void {
    const ring = new Ring(text, this.view.vnodes)
    if (ring.state.id !== this.storage.ring?.state.id) this.#adopt(ring)
    if (ring.state.id !== this.view.ring?.state.id) this.view.replaceRing(ring)
    else this.#followRing()
  }

  subscribe(view: ProcessId): void {
    if (!this.#subscribers.has(view)) this.actor.monitor(view)
    this.#subscribers.add(view)
    if (this.#status !== undefined) forceSend(this.actor, view, this.#status)
  }

  unsubscribe(view: ProcessId): void {
    this.#subscribers.delete(view)
  }

  /** A commit failed. The storage has reloaded what is on disk, which may be an earlier ring. */
  diskFailed(error: Error): void {
    if (!this.diskFull) this.runtime.log.error({ err: error }, 'the KV refuses writes')
    this.#cancelDiskFull?.()
    this.#cancelDiskFull = after(this.actor, FULL_FOR_MS, () => {
      this.#cancelDiskFull = undefined
      this.retryHints()
      this.announce()
      this.#followRing()
    })
    this.changed.notify('ring')
    this.announce()
  }

  /** A coordinator waits for its own disk, so another replica must take over if that disk hangs. */
  #watchDisk(): void {
    this.#disk = 'watched'
    const flushed = this.storage.flushed()
    after(this.actor, HANGS_AFTER_MS, async () => {
      this.#disk = 'hanging'
      this.announce()
      // A healthy disk has flushed long ago, so 'hanging' is undone before the status is sent.
      await flushed
      this.#disk = 'unwatched'
      this.announce()
    })
  }

  /** Stores the view's ring if it is a later version of the ring on disk. */
  #followRing(): void {
    const { ring, statuses } = this.view
    const own = this.storage.ring?.state
    const { reaches = [], version } = this.#status ?? {}
    const sameReach = reaches.length === statuses.size && reaches.every((one) => statuses.has(one))
    if (!sameReach || version !== ring?.state.version || this.hasOtherRing) this.announce()
    if (ring === undefined) return
    const logged = this.hasOtherRing
    this.hasOtherRing = own !== undefined && own.id !== ring.state.id
    if (!this.hasOtherRing) {
      if (ring.state.version > (own?.version ?? 0)) this.#adopt(ring)
    } else if (!logged && this.storage.used) this.runtime.log.error({}, OTHER_CLUSTER_MESSAGE)
  }

  #adopt(ring: Ring): void {
    this.storage.adopt(ring)
    this.changed.notify('ring')
    this.announce()
  }

  #currentStatus(): KvMemberStatus {
    const { member, view, storage } = this
    const ring = this.hasOtherRing ? storage.ring : view.ring
    return {
      type: 'card',
      member,
      pid: this.actor.pid,
      ringId: ring?.state.id,
      version: ring?.state.version ?? 0,
      used: storage.used,
      copies: this.settings.replicas,
      reaches: [...new Set([member, ...view.statuses.keys()])].sort(),
      ailing: this.diskFull || this.#disk === 'hanging',
      intent: this.intent,
      caughtUp: [...this.caughtUp],
      misses: this.#misses,
    }
  }

  /** Returns a function that runs `work` in `ms`, once for all the calls until then. */
  #coalesced(ms: number, work: () => void): () => void {
    return coalesce((task) => after(this.actor, ms, task), work)
  }
}
