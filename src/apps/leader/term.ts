// One term of one candidate. Its seat is a process that waits for the leadership as a standby waits
// for a name, then holds it under the node's lease, and is where couriers send their calls. The
// term is over when the seat ends, for whatever reason.

import { fail, type Monitor, RookeryError } from '../../api.js'
import {
  type Actor,
  appContext,
  createLinkedChild,
  deadlineIn,
  decodeValue,
  forceSend,
  ignore,
  listWithRetry,
  NO_PAYLOAD,
  noQuorum,
  type ProcessId,
  quote,
  within,
} from '../../kit/index.js'
import type { Replica } from './log/follower.js'
import type { LogKeys } from './log/keys.js'
import { Journal } from './log/writer.js'
import type { Call, Down, Hello, Welcome } from './messages.js'
import { Changes, type Work } from './transaction.js'
import type { AnyLeader } from './types.js'

/** How long a member of the last term has to greet the new leader, if its node is connected. */
const ROLL_CALL_MS = 1000
/** How long a leader that stops waits for its last commits. */
const HANDOVER_MS = 1000

export interface Candidate {
  readonly actor: Actor
  readonly definition: AnyLeader
  readonly keys: LogKeys
  readonly replica: Replica
  /** Runs `step` as one of the instance's handlers, in its turn. */
  enqueue(step: () => unknown, method?: string): void
}

type Message = Hello | Call | Down | { readonly type: 'rollCall' }

export class Term {
  readonly seat: Actor
  readonly #candidate: Candidate
  readonly #couriers = new Map<ProcessId, { readonly round: number; readonly monitor: Monitor }>()
  #journal: Journal | undefined = undefined
  /** From `elected` until `surrendered`. */
  #changes: Changes | undefined = undefined

  constructor(candidate: Candidate) {
    this.#candidate = candidate
    this.seat = createLinkedChild(candidate.actor, 'seat')
    this.seat.begin(() => this.#serve())
  }

  get leading(): boolean {
    return this.#changes?.tenure.isLive() ?? false
  }

  /** For the instance's handlers, while it is `leading`. */
  change(work: Work): unknown {
    return this.#changes?.run(work, this.#budgeted)
  }

  /** Runs `surrendered`, if `elected` has run. */
  surrender(): unknown {
    const { actor, definition, replica } = this.#candidate
    if (this.#changes === undefined) return undefined
    this.#changes.tenure.close('shutdown')
    this.#changes = undefined
    actor.runtime.log.info({ leader: definition.name }, 'no longer leading')
    return definition.surrendered?.(replica.state, actor.self)
  }

  /** Resolves once what the handlers have done is committed and answered, or cannot be. */
  async drain(): Promise<void> {
    if (!this.leading) return
    const { runtime } = this.seat
    const drained = new Promise<void>((resolve) => {
      this.#journal?.whenCommitted((index) => this.#candidate.replica.reach(index, resolve))
    })
    await within(runtime, deadlineIn(runtime, HANDOVER_MS), drained, noQuorum).catch(ignore)
  }

  async #serve(): Promise<void> {
    const { seat } = this
    const { runtime } = seat
    const { definition, keys, replica } = this.#candidate
    const { leaders, store } = appContext(runtime)
    await leaders.standby(seat, definition.name, NO_PAYLOAD)
    const fence = leaders.fence(seat, definition.name)
    const listing = await listWithRetry(runtime, store, keys.prefix, () => seat.isLive())
    if (!listing || fence === undefined) return
    const journal = new Journal(seat, keys, replica, fence, keys.read(listing))
    await new Promise<void>((reached) => replica.reach(journal.index, reached))
    await new Promise<void>((begun) => {
      this.#candidate.enqueue(() => {
        begun()
        return seat.isLive() && this.#begin(journal, fence.revision)
      })
    })
    for (;;) this.#handle((await seat.receive()) as Message)
  }

  #begin(journal: Journal, token: bigint): unknown {
    const { seat } = this
    const { actor, definition, replica } = this.#candidate
    const { name } = actor.runtime.origin
    const changes = new Changes(actor, seat, token, journal, replica)
    this.#journal = journal
    this.#changes = changes
    if (this.#tracksMembers && !changes.members.includes(name)) {
      changes.members = [...changes.members, name]
    }
    const connected = appContext(actor.runtime).peers.list()
    for (const node of changes.members) {
      if (!connected.some((peer) => peer.name === node)) this.#reviewMember(node)
    }
    seat.sendAfter(ROLL_CALL_MS, seat.pid, { type: 'rollCall' })
    actor.runtime.log.info({ leader: definition.name, token: String(token) }, 'elected')
    return changes.run((draft, self) => definition.elected?.(draft, self), false)
  }

  /** The memory budget refuses nothing to Rookery's own leaders, whose states are small. */
  get #budgeted(): boolean {
    return !this.#candidate.keys.bookkeeping
  }

  get #tracksMembers(): boolean {
    const { memberUp, memberDown } = this.#candidate.definition
    return memberUp !== undefined || memberDown !== undefined
  }

  #handle(message: Message): void {
    switch (message.type) {
      case 'hello':
        this.#welcome(message)
        break
      case 'call':
        this.#accept(message)
        break
      case 'DOWN':
        this.#couriers.delete(message.pid as ProcessId)
        this.#reviewMember((message.pid as ProcessId).node)
        break
      case 'rollCall':
        for (const node of this.#changes?.members ?? []) this.#reviewMember(node)
        break
    }
  }

  #step(step: (changes: Changes) => unknown, method?: string): void {
    this.#candidate.enqueue(() => this.leading && step(this.#changes as Changes), method)
  }

  /** Behind the calls of the courier's earlier rounds, so that the index covers them. */
  #welcome({ from, round }: Hello): void {
    const { seat } = this
    const earlier = this.#couriers.get(from)
    if (earlier !== undefined) seat.demonitor(earlier.monitor)
    this.#couriers.set(from, { round, monitor: seat.monitor(from) })
    this.#reviewMember(from.node)
    const welcome = (index: number): void =>
      forceSend(seat, from, { type: 'welcome', round, index } satisfies Welcome)
    this.#step(() => this.#journal?.whenCommitted(welcome))
  }

  #accept({ from, number, method, arg, cast, read }: Call): void {
    const { leaderHandlers, name } = this.#candidate.definition
    // Without a greeting on this connection, calls before this one may have been lost.
    const round = this.#couriers.get(from)?.round
    if (round === undefined) return
    const handler = Object.hasOwn(leaderHandlers, method) ? leaderHandlers[method] : undefined
    const work: Work = (draft, self) => {
      if (handler !== undefined) return handler(draft, decodeValue(arg, this.seat.runtime), self)
      const message = `the leader ${quote(name)} on ${self.node.name} has no ${quote(method)}`
      return fail(new RookeryError('badArgument', message))
    }
    const asker = { courier: from, round, number, cast, read }
    this.#step((changes) => changes.run(work, this.#budgeted, asker), handler && method)
  }

  /** Members are recorded with the state, so that it hears of each change once, in any term. */
  #reviewMember(node: string): void {
    const { definition, actor } = this.#candidate
    if (!this.#tracksMembers || node === actor.runtime.origin.name) return
    const present = [...this.#couriers.keys()].some((courier) => courier.node === node)
    this.#step((changes) => {
      const { members } = changes
      if (present === members.includes(node)) return undefined
      changes.members = present ? [...members, node] : members.filter((other) => other !== node)
      const callback = present ? definition.memberUp : definition.memberDown
      return changes.run((draft, self) => callback?.(draft, node, self), false)
    })
  }
}
