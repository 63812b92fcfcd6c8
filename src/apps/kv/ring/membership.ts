// A node's membership view: the newest ring that it knows, and the status of each member that it
// reaches. The view finds the members through a process group, and each member sends its status
// whenever that changes. So a view needs no quorum, and causes no traffic while nothing changes.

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
import type { Replica } from '../replica.js'
import { Ring } from './ring.js'
import { Vnodes } from './vnodes.js'

export const REPLICAS_GROUP = 'rookery.kv'
const RETRY_MS = 50

/** What a member tells every view about itself. The fields and the `type` are the wire format. */
export interface KvMemberStatus {
  readonly type: 'card'
  readonly member: string
  readonly pid: ProcessId
  /** The id of the ring that the member uses. `version` is that ring's version. */
  readonly ringId: string | undefined
  readonly version: number
  /** Whether the member has stored a user's write. Current only while the rings differ. */
  readonly used: boolean
  /** The member's `replicas` option. */
  readonly copies: number
  /** The members that this member reaches, including itself. */
  readonly reaches: readonly string[]
  /** Whether the member's disk is full or hangs. */
  readonly ailing: boolean
  /** 'emptied' means that the member is leaving, and has no range or hint left. */
  readonly intent: 'staying' | 'leaving' | 'emptied'
  /** The stages of moves (see `stageOf`) that the member has finished. */
  readonly caughtUp: readonly string[]
  /** Rises when a write that the member coordinated has missed a reachable replica. */
  readonly misses: number
}

export class KvView {
  ring: Ring | undefined = undefined
  /** This node's member, while one runs. */
  localReplica: Replica | undefined = undefined
  readonly statuses = new Map<string, KvMemberStatus>()
  /** When each member last became unreachable, on this node's wall clock. */
  readonly lostAt = new Map<string, number>()
  /** A replica that missed a ping at ONE is tried last until this time, on the monotonic clock. */
  readonly unresponsiveUntil = new WeakMap<ProcessId, number>()
  readonly vnodes = new Vnodes()
  readonly changed = new Condition()
  /** Read this before looking at the view, and wait for it to differ, to miss no change. */
  changeCount = 0
  readonly #runtime: Runtime
  /** The process that keeps the view up to date. The view survives its restarts. */
  #actor: Actor | undefined = undefined
  /** Unlike `statuses`, this includes the members that use another ring. */
  readonly #allStatuses = new Map<Pid, KvMemberStatus>()
  readonly #relays = new Map<string, KvMemberStatus | undefined>()
  /** The highest version of the ring that is being fetched, or 0. */
  #fetchingVersion = 0

  constructor(runtime: Runtime) {
    this.#runtime = runtime
    const run = (_arg: void, self: Process): Promise<never> => this.#run(actorOf(self))
    appContext(runtime).startService(child(defineProcess({ name: 'kv view', run })))
  }

  /** The reachable members, sorted. */
  get reached(): string[] {
    return [...this.statuses.keys()].sort()
  }

  /** Whether the view has the status of every reachable member, and the newest of their rings. */
  get complete(): boolean {
    const members = groups.members(this.#runtime.node, REPLICAS_GROUP)
    return this.statuses.size >= members.length && !this.behind
  }

  /** How many reachable members are ready to hold ranges. One whose status has not arrived counts. */
  get stayingCount(): number {
    const members = groups.members(this.#runtime.node, REPLICAS_GROUP)
    const isUnavailable = (status: KvMemberStatus | undefined): boolean =>
      status !== undefined && (status.intent !== 'staying' || this.#hasOtherRing(status))
    return members.filter((pid) => !isUnavailable(this.#allStatuses.get(pid))).length
  }

  /** The reachable members that use a ring with another id. */
  get onOtherRings(): KvMemberStatus[] {
    return [...this.#allStatuses.values()].filter((status) => this.#hasOtherRing(status))
  }

  /** Whether a reachable member has a later version of the ring than this view. */
  get behind(): boolean {
    const known = this.ring?.state.version ?? 0
    return [...this.statuses.values()].some(({ version }) => version > known)
  }

  /** The member's status or, if it is unreachable, the status of a member that can relay to it. */
  nextHop(member: string): KvMemberStatus | undefined {
    const status = this.statuses.get(member)
    if (status !== undefined) return status
    if (!this.#relays.has(member)) {
      const canRelay = ({ pid, reaches }: KvMemberStatus): boolean =>
        pid !== this.localReplica?.actor.pid && reaches.includes(member)
      this.#relays.set(member, [...this.statuses.values()].find(canRelay))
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

  /** Adopts a committed ring, unless the view has a later version or a ring with another id. */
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
    // A member that ended while this process was down has left the group, but not `#allStatuses`.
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
      // A node that is only a client switches rings once no reachable member uses its ring.
      const ringInUse = [...this.statuses.values()].some(({ ringId }) => ringId !== undefined)
      const maySwitch = this.localReplica === undefined && !ringInUse
      if (maySwitch && this.#hasOtherRing(message)) this.replaceRing(undefined)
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
    this.localReplica?.viewChanged()
    this.notify()
  }

  async #fetch(actor: Actor, pid: ProcessId): Promise<void> {
    const text = await actor.call(pid, 'ring').catch(() => idle(actor, RETRY_MS))
    if (typeof text === 'string') this.offerRing(text)
    this.#fetchingVersion = 0
    this.#onChange()
  }
}
