// What one node knows of the KV: the newest ring that it has heard of, and the status of each member
// that it reaches. Members are found through a group, and send their status whenever it changes, so a
// view needs no majority of anything, and causes no traffic while nothing changes.

import { child, defineProcess, groups, type Pid, type Process, type Signal } from '../../../api.js'
import {
  type Actor,
  actorOf,
  appContext,
  Condition,
  deadlineIn,
  forceCast,
  type ProcessId,
  type Runtime,
  runAs,
} from '../../../kit/index.js'
import { idle } from '../background.js'
import { Ring } from './ring.js'
import { Vnodes } from './vnodes.js'

export const REPLICAS_GROUP = 'rookery.kv'
const RETRY_MS = 50

/** What a member says of itself. */
export interface KvMemberStatus {
  readonly type: 'card'
  readonly member: string
  readonly pid: ProcessId
  /** Of the ring that it goes by. */
  readonly ringId: string | undefined
  readonly version: number
  /** Whether it has had a write. Kept up only while members go by different rings. */
  readonly used: boolean
  /** Its `replicas` option. */
  readonly copies: number
  /** The members that it reaches, itself too. */
  readonly reaches: readonly string[]
  /** Whether its disk has lately refused a write, or hangs. */
  readonly ailing: boolean
  /** 'emptied': it is leaving, and has no write at ONE left to hand over. */
  readonly intent: 'staying' | 'leaving' | 'emptied'
  /** The stages of moves for which it has done its part. */
  readonly caughtUp: readonly string[]
  /** Rises when a write of its own did not reach a replica that is up. */
  readonly misses: number
}

export class MembershipView {
  ring: Ring | undefined = undefined
  /** This node's member, while one runs. */
  localReplica: { readonly member: string; readonly actor: Actor } | undefined = undefined
  readonly statuses = new Map<string, KvMemberStatus>()
  /** When each member last went out of reach, on this node's wall clock. */
  readonly lostAt = new Map<string, number>()
  /** Until when a replica that did not answer at ONE is tried last. */
  readonly unresponsiveUntil = new WeakMap<ProcessId, number>()
  readonly vnodes = new Vnodes()
  readonly changed = new Condition()
  /** Read this before looking at the view, and wait for it to differ, to miss no change. */
  changeCount = 0
  readonly #runtime: Runtime
  /** The service that keeps the view up to date. The view outlasts its restarts. */
  #actor: Actor | undefined = undefined
  readonly #listeners = new Set<() => void>()
  /** Also the statuses of members that go by another cluster's ring. */
  readonly #allStatuses = new Map<Pid, KvMemberStatus>()
  readonly #relays = new Map<string, KvMemberStatus | undefined>()
  /** The highest version that is being fetched. */
  #fetchingVersion = 0

  constructor(runtime: Runtime) {
    this.#runtime = runtime
    const run = (_arg: void, self: Process): Promise<never> => this.#run(actorOf(self))
    appContext(runtime).startService(child(defineProcess({ name: 'kv view', run })))
  }

  /** Sorted. */
  get reached(): string[] {
    return [...this.statuses.keys()].sort()
  }

  /** Whether it has the status of each member in reach, and the newest of their rings. */
  get complete(): boolean {
    const members = groups.members(this.#runtime.node, REPLICAS_GROUP)
    return this.statuses.size >= members.length && !this.behind
  }

  /** How many members in reach are ready to keep keys, with those whose status is still to come. */
  get stayingCount(): number {
    const members = groups.members(this.#runtime.node, REPLICAS_GROUP)
    const isUnavailable = (status: KvMemberStatus | undefined): boolean =>
      status !== undefined && (status.intent !== 'staying' || this.#hasOtherRing(status))
    return members.filter((pid) => !isUnavailable(this.#allStatuses.get(pid))).length
  }

  /** Whether a member in reach goes by another cluster's ring. */
  get seesOtherRing(): boolean {
    return [...this.#allStatuses.values()].some((status) => this.#hasOtherRing(status))
  }

  /** The rings, besides this one, of the members in reach that have had a write. */
  get otherUsedRings(): (string | undefined)[] {
    const statuses = [...this.#allStatuses.values()].filter(
      (status) => status.used && this.#hasOtherRing(status),
    )
    return statuses.map(({ ringId }) => ringId)
  }

  get behind(): boolean {
    return [...this.statuses.values()].some(
      ({ version }) => version > (this.ring?.state.version ?? 0),
    )
  }

  /** The member's status; or, if it is out of reach, that of another member that reaches it. */
  nextHop(member: string): KvMemberStatus | undefined {
    const status = this.statuses.get(member)
    if (status !== undefined) return status
    if (!this.#relays.has(member)) {
      const relays = [...this.statuses.values()].filter(
        ({ pid }) => pid !== this.localReplica?.actor.pid,
      )
      this.#relays.set(
        member,
        relays.find(({ reaches }) => reaches.includes(member)),
      )
    }
    return this.#relays.get(member)
  }

  notify(): void {
    this.changeCount++
    this.changed.notify()
  }

  /** For a background process: waits until `changeCount` is no longer `seen`, or for `ms`. */
  waitForChange(self: Actor, seen: number, ms = Number.POSITIVE_INFINITY): Promise<boolean> {
    const deadline = deadlineIn(this.#runtime, ms)
    return this.changed.wait(self, undefined, () => this.changeCount !== seen, deadline)
  }

  /** `listener` is called synchronously with each change, until `owner` ends. */
  listen(owner: Actor, listener: () => void): void {
    this.#listeners.add(listener)
    owner.addExitHook({ onExit: () => this.#listeners.delete(listener) })
  }

  /** Takes a ring that was committed, unless it knows a later one or one of another cluster. */
  offerRing(text: string): void {
    if (text === this.ring?.text) return
    const ring = new Ring(text, this.vnodes)
    const { id, version } = this.ring?.state ?? { id: ring.state.id, version: 0 }
    if (ring.state.id === id && ring.state.version > version) this.replaceRing(ring)
  }

  replaceRing(ring: Ring | undefined): void {
    this.ring = ring
    for (const status of this.#allStatuses.values()) this.#index(status)
    this.#onChange()
  }

  async #run(actor: Actor): Promise<never> {
    this.#actor = actor
    this.#fetchingVersion = 0
    // A member that ended while no process watched it is no longer in the group, but has a status here.
    for (const pid of this.#allStatuses.keys()) actor.monitor(pid)
    groups.watch(actor.self, REPLICAS_GROUP)
    for (;;) this.#handle(actor, (await actor.receive()) as Signal | KvMemberStatus)
  }

  #handle(actor: Actor, message: Signal | KvMemberStatus): void {
    if (message.type === 'JOINED') {
      for (const pid of message.pids) {
        actor.monitor(pid)
        forceCast(actor, pid as ProcessId, 'subscribe', actor.pid)
      }
    } else if (message.type === 'LEFT') {
      // Only `complete` and `stayingCount` depend on the group. The member's DOWN changes the rest.
      this.changed.notify()
    } else if (message.type === 'DOWN') {
      this.#allStatuses.delete(message.pid as Pid)
      for (const { pid, member } of this.statuses.values()) {
        if (pid !== message.pid) continue
        this.statuses.delete(member)
        this.lostAt.set(member, this.#runtime.env.clock.now())
      }
      this.#onChange()
    } else if (message.type === 'card') {
      this.#allStatuses.set(message.pid, message)
      this.#index(message)
      // A mere client follows a cluster that was made anew, or has merged into another.
      const orphaned = this.localReplica === undefined && ![...this.statuses.values()].some(hasRing)
      if (orphaned && this.#hasOtherRing(message)) this.replaceRing(undefined)
      else this.#onChange()
    }
  }

  #index(status: KvMemberStatus): void {
    if (this.#hasOtherRing(status)) this.statuses.delete(status.member)
    else this.statuses.set(status.member, status)
  }

  #hasOtherRing({ ringId }: KvMemberStatus): boolean {
    return ringId !== undefined && this.ring !== undefined && ringId !== this.ring.state.id
  }

  #onChange(): void {
    const actor = this.#actor
    this.#relays.clear()
    for (const { version, pid } of this.statuses.values()) {
      if (!actor?.isLive()) break
      if (version <= Math.max(this.#fetchingVersion, this.ring?.state.version ?? 0)) continue
      this.#fetchingVersion = version
      runAs(actor, () => this.#fetch(actor, pid))
    }
    for (const listener of this.#listeners) listener()
    this.notify()
  }

  async #fetch(actor: Actor, pid: ProcessId): Promise<void> {
    const text = await actor.call(pid, 'ring').catch(() => idle(actor, RETRY_MS))
    if (typeof text === 'string') this.offerRing(text)
    this.#fetchingVersion = 0
    this.#onChange()
  }
}

function hasRing({ ringId }: KvMemberStatus): boolean {
  return ringId !== undefined
}
