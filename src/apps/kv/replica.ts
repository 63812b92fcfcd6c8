// One member of the KV while it runs: its storage, its coordinator and its status. The member's other
// processes work on this same object.

import { isDeepStrictEqual } from 'node:util'
import { type Actor, forceSend, type ProcessId, type Runtime, type Timer } from '../../kit/index.js'
import { Bell } from './bell.js'
import { awaitedCopies, canCoordinate, describeReach, routeOf } from './client/routing.js'
import { KvCoordinator } from './paxos/coordinator.js'
import { ReplicaBatcher } from './paxos/replica-batcher.js'
import { serveAtOne } from './repair/hinted-handoff.js'
import { type KvAnswer, type KvRequest, receiverTimeout, refusalFor } from './requests.js'
import { type KvMemberStatus, MembershipView } from './ring/membership.js'
import { Ring } from './ring/ring.js'
import { Activity } from './status/activity.js'
import type { Storage } from './storage/storage.js'

export interface ReplicaSettings {
  readonly replicas: number
  readonly replaceAfter: number
}

type News = 'card' | 'progress' | 'miss'

/** To a replica that reaches the coordinator, and on from there. */
const MOST_HOPS = 2
/** Changes of the status that come together are sent together. */
const STATUS_DELAY_MS = 2
const PROGRESS_APART_MS = 500
const FULL_FOR_MS = 5000
const HANGS_AFTER_MS = 2000
const MISSES_APART_MS = 1000
const OTHER_CLUSTER_MESSAGE =
  'the dataDir has the KV data of another cluster, so this node stays out of the KV'

export class Replica {
  readonly actor: Actor
  readonly runtime: Runtime
  readonly storage: Storage
  readonly view: MembershipView
  readonly settings: ReplicaSettings
  readonly activity: Activity
  readonly coordinator: KvCoordinator
  /** Rings when something may be left in the outbox. */
  readonly outboxBell = new Bell()
  /** Rings when its storage has taken a ring, or has fallen back to the one on disk. */
  readonly ringBell = new Bell()
  readonly caughtUp = new Set<string>()
  /** Of the ranges that are moving here, those that it has copied. */
  readonly copied = new Set<number>()
  /** For each range, the floor below which it has no tombstone left. */
  readonly clearedFloors = new Map<number, number>()
  intent: KvMemberStatus['intent'] = 'staying'
  pagesServed = 0
  /** Whether its disk has another ring than its node's view. */
  hasOtherRing = false
  readonly #subscribers = new Set<ProcessId>()
  readonly #due = new Set<News>()
  #status: KvMemberStatus | undefined = undefined
  #cancelDiskFull: Timer | undefined = undefined
  #disk: 'unwatched' | 'watched' | 'hanging' = 'unwatched'
  #misses = 0

  constructor(actor: Actor, storage: Storage, settings: ReplicaSettings) {
    const { runtime } = actor
    this.actor = actor
    this.runtime = runtime
    this.storage = storage
    this.settings = settings
    this.view = runtime.demand(MembershipView)
    this.activity = new Activity(runtime.origin.name, runtime.env.clock)
    const batcher = new ReplicaBatcher(actor, storage, this.view, () => this.noteMiss())
    this.coordinator = new KvCoordinator(actor, storage, this.view, batcher, this.activity)
    this.view.listen(actor, () => this.#followRing())
    if (storage.ring !== undefined) this.view.offerRing(storage.ring.text)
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

  serve(request: KvRequest): KvAnswer | Promise<KvAnswer> {
    const { range, level, hops } = request
    if (this.storage.suspended)
      return { code: 'again', detail: 'the KV waits for the ring of its cluster' }
    if (this.hasOtherRing && this.storage.used)
      return { code: 'again', detail: OTHER_CLUSTER_MESSAGE }
    if (this.#disk === 'unwatched') this.#watchDisk()
    if (level === 'ONE') return serveAtOne(this, request)
    const route = routeOf(this.view, range)
    if (route !== undefined && route.member !== this.member && hops < MOST_HOPS) {
      const passed = { ...request, hops: hops + 1, ms: receiverTimeout(request.ms) }
      const call = this.actor.call(route.pid, 'serve', passed, { timeout: request.ms })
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

  /** Takes this ring, also in place of another cluster's. */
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

  /** Sends the status to every view soon, if it has changed. */
  announce(): void {
    this.#onceAfter('card', STATUS_DELAY_MS, () => {
      const status = this.#currentStatus()
      if (isDeepStrictEqual(status, this.#status)) return
      this.#status = status
      for (const view of this.#subscribers) forceSend(this.actor, view, status)
    })
  }

  /** Each stage that is announced costs a version of the ring, so they go out together. */
  announceProgress(): void {
    this.#onceAfter('progress', PROGRESS_APART_MS, () => this.announce())
  }

  /** A replica that is up may lack something. The changed status sets anti-entropy going. */
  noteMiss(): void {
    this.#onceAfter('miss', MISSES_APART_MS, () => {
      this.#misses++
      this.announce()
    })
  }

  /** Storage has fallen back to what is on disk, which may be an earlier ring. */
  diskFailed(error: Error): void {
    if (this.#cancelDiskFull === undefined)
      this.runtime.log.error({ err: error }, 'the KV refuses writes')
    else this.runtime.timers.cancel(this.#cancelDiskFull)
    this.#cancelDiskFull = this.#after(FULL_FOR_MS, () => {
      this.#cancelDiskFull = undefined
      this.outboxBell.ring()
      this.ringBell.ring()
      this.announce()
      this.#followRing()
    })
    this.ringBell.ring()
    this.announce()
  }

  /** A coordinator waits for its own disk, so the others must take over if that hangs. */
  #watchDisk(): void {
    this.#disk = 'watched'
    const flushed = this.storage.flushed()
    this.#after(HANGS_AFTER_MS, () => {
      this.#disk = 'hanging'
      this.announce()
      // If it has long been flushed, this is undone before the status goes out.
      void flushed.then(() => {
        this.#disk = 'unwatched'
        this.announce()
      })
    })
  }

  #followRing(): void {
    const { ring } = this.view
    const own = this.storage.ring?.state
    const { statuses } = this.view
    const { reaches = [], version } = this.#status ?? {}
    const sameReach = reaches.length === statuses.size && reaches.every((one) => statuses.has(one))
    if (!sameReach || version !== ring?.state.version || this.hasOtherRing) this.announce()
    if (ring === undefined) return
    const known = this.hasOtherRing
    this.hasOtherRing = own !== undefined && own.id !== ring.state.id
    if (!this.hasOtherRing && ring.state.version > (own?.version ?? 0)) this.#adopt(ring)
    if (this.hasOtherRing && !known && this.storage.used)
      this.runtime.log.error({}, OTHER_CLUSTER_MESSAGE)
  }

  #adopt(ring: Ring): void {
    this.storage.adopt(ring)
    this.ringBell.ring()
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

  /** Does nothing if the same news is already due. */
  #onceAfter(news: News, ms: number, action: () => void): void {
    if (this.#due.has(news)) return
    this.#due.add(news)
    this.#after(ms, () => {
      this.#due.delete(news)
      action()
    })
  }

  #after(ms: number, action: () => void): Timer {
    return this.runtime.timers.after(ms, { fire: () => this.actor.isLive() && action() }, false)
  }
}
