// One term of one candidate. Its lock holder is a process that waits for the leader's lock as a
// standby, holds it under the node's lease, and receives the calls of all client sessions. The term
// is over when that process ends, for whatever reason.

import { fail, type Monitor, RookeryError } from '../../api.js'
import {
  type Actor,
  appContext,
  type ClientCall,
  CommittedHandler,
  createLinkedChild,
  type DraftHandler,
  deadlineIn,
  decodeValue,
  enqueueTask,
  forceSend,
  ignore,
  Lock,
  listWithRetry,
  NO_PAYLOAD,
  noQuorum,
  type ProcessId,
  quote,
  stopped,
  within,
} from '../../kit/index.js'
import type { LeaderInstance } from './instance.js'
import { LogCommitter } from './log/committer.js'
import { LogWriter } from './log/writer.js'
import type { CallMessage, HelloMessage, ToHolder, ToSession } from './messages.js'
import type { LeaderProcess } from './types.js'

/** How long a connected member of the last term has to say hello to the new leader. */
const MEMBER_GRACE_MS = 1000
/** How long a leader that stops waits for its last commits. */
const DRAIN_MS = 1000

export class LeaderTerm {
  readonly holder: Actor
  readonly #instance: LeaderInstance
  readonly #sessions = new Map<ProcessId, { readonly round: number; readonly monitor: Monitor }>()
  /** Set just before `elected` runs. */
  #committer!: LogCommitter
  /** Present from `elected` until `surrendered`. */
  #handler: CommittedHandler<LeaderProcess> | undefined = undefined

  constructor(instance: LeaderInstance) {
    this.#instance = instance
    this.holder = createLinkedChild(instance.actor, 'lock holder')
    this.holder.begin(() => this.#serve())
  }

  get leading(): boolean {
    return this.#handler?.isLive() ?? false
  }

  /** Runs a user's handler on a draft. Call it from a handler of the instance, while `leading`. */
  run(handler: DraftHandler<LeaderProcess>, call?: ClientCall): unknown {
    this.#committer.budgeted = !this.#instance.keys.bookkeeping
    return this.#handler?.run(handler, call)
  }

  /** Runs `surrendered`, if `elected` has run. */
  surrender(): unknown {
    const { actor, definition, follower } = this.#instance
    if (this.#handler === undefined) return undefined
    this.#handler.close('shutdown')
    this.#handler = undefined
    actor.runtime.log.info({ leader: definition.name }, 'no longer leading')
    return definition.surrendered?.(follower.state, actor.self)
  }

  /** Resolves once what the handlers have done is committed and answered, or after DRAIN_MS. */
  async drain(): Promise<void> {
    if (!this.leading) return
    const { runtime } = this.holder
    const committed = new Promise<number>((resolve) => this.#committer.whenCommitted(resolve))
    const answered = committed.then((index) => this.#instance.follower.reach(index))
    await within(runtime, deadlineIn(runtime, DRAIN_MS), answered, noQuorum).catch(ignore)
  }

  async #serve(): Promise<void> {
    const { holder } = this
    const { runtime } = holder
    const { actor, definition, keys, follower } = this.#instance
    const { leaders, store } = appContext(runtime)
    await leaders.standby(holder, definition.name, NO_PAYLOAD)
    const lock = Lock.heldBy(holder, leaders, definition.name)
    const listing = await listWithRetry(runtime, store, keys.prefix, () => holder.isLive())
    if (listing === undefined || lock === undefined) return
    const writer = new LogWriter(lock, keys, follower, keys.read(listing))
    if (!(await follower.reach(writer.index))) return
    await new Promise<void>((begun) => {
      enqueueTask(actor, () => {
        begun()
        return holder.isLive() && this.#begin(writer, lock.token)
      })
    })
    for (;;) this.#handle((await holder.receive()) as ToHolder)
  }

  #begin(writer: LogWriter, token: bigint): unknown {
    const { holder } = this
    const { actor, definition, follower } = this.#instance
    const committer = new LogCommitter(holder, writer, follower.members)
    const controller = new AbortController()
    const term = {
      token,
      get signal() {
        // Reading the holder's signal ends a term whose lease ran out during a pause. It also has
        // the holder ended as soon as the lease is lost, and not at its next action.
        void holder.signal
        return controller.signal
      },
    }
    this.#committer = committer
    this.#handler = new CommittedHandler({
      kind: 'Leader',
      process: actor,
      lifetime: holder,
      state: follower.state,
      committer,
      extendSelf(context) {
        const self = context as unknown as LeaderProcess & { term: unknown }
        self.term = term
        self.broadcast = context.addEvent
        return self
      },
    })
    this.#handler.addExitHook({ onExit: (reason) => controller.abort(stopped(reason)) })
    const { name } = actor.node
    const { members } = committer
    if (this.#tracksMembers && !members.includes(name)) committer.members = [...members, name]
    const connected = appContext(actor.runtime).peers.list()
    for (const node of committer.members) {
      if (!connected.some((peer) => peer.name === node)) this.#updateMember(node)
    }
    holder.sendAfter(MEMBER_GRACE_MS, holder.pid, { type: 'graceOver' })
    actor.runtime.log.info({ leader: definition.name, token: String(token) }, 'elected')
    return this.#runCallback((draft, self) => definition.elected?.(draft, self))
  }

  /** For `elected`, `memberUp` and `memberDown`, whose changes the memory budget never refuses. */
  #runCallback(callback: DraftHandler<LeaderProcess>): unknown {
    this.#committer.budgeted = false
    return this.#handler?.run(callback)
  }

  get #tracksMembers(): boolean {
    const { memberUp, memberDown } = this.#instance.definition
    return memberUp !== undefined || memberDown !== undefined
  }

  #handle(message: ToHolder): void {
    switch (message.type) {
      case 'hello':
        this.#welcome(message)
        break
      case 'call':
        this.#accept(message)
        break
      case 'DOWN':
        this.#sessions.delete(message.pid as ProcessId)
        this.#updateMember((message.pid as ProcessId).node)
        break
      case 'graceOver':
        for (const node of this.#committer.members) this.#updateMember(node)
        break
    }
  }

  /** Queues `task` behind the instance's handlers. It is skipped if the term ends first. */
  #enqueue(task: () => unknown, method?: string): void {
    enqueueTask(this.#instance.actor, () => this.leading && task(), method)
  }

  /** The welcome waits behind the calls of earlier rounds, so that its index covers them. */
  #welcome({ from, round }: HelloMessage): void {
    const { holder } = this
    const earlier = this.#sessions.get(from)
    if (earlier !== undefined) holder.demonitor(earlier.monitor)
    this.#sessions.set(from, { round, monitor: holder.monitor(from) })
    this.#updateMember(from.node)
    const welcome = (index: number): void =>
      forceSend(holder, from, { type: 'welcome', round, index } satisfies ToSession)
    this.#enqueue(() => this.#committer.whenCommitted(welcome))
  }

  #accept({ from, number, method, arg, cast, read }: CallMessage): void {
    const { holder } = this
    const { leaderHandlers, name } = this.#instance.definition
    // Without a hello on this connection, calls before this one may have been lost.
    const round = this.#sessions.get(from)?.round
    if (round === undefined) return
    const handler = Object.hasOwn(leaderHandlers, method) ? leaderHandlers[method] : undefined
    const handleCall: DraftHandler<LeaderProcess> = (draft, self) => {
      if (handler !== undefined) return handler(draft, decodeValue(arg, holder.runtime), self)
      const message = `the leader ${quote(name)} on ${self.node.name} has no ${quote(method)}`
      return fail(new RookeryError('badArgument', message))
    }
    const reply: ClientCall['reply'] = (index, outcome, value) => {
      const answer: ToSession = { type: 'answer', round, index, number, outcome, value }
      forceSend(holder, from, answer)
    }
    const call = { client: from, number, cast, read, reply }
    this.#enqueue(() => this.run(handleCall, call), handler && method)
  }

  /**
   * Runs `memberUp` or `memberDown` if the node's sessions disagree with the recorded members.
   * Those are committed with the state, so each change is reported once, even across terms.
   */
  #updateMember(node: string): void {
    const { definition, actor } = this.#instance
    if (!this.#tracksMembers || node === actor.node.name) return
    const present = [...this.#sessions.keys()].some((session) => session.node === node)
    this.#enqueue(() => {
      const { members } = this.#committer
      if (present === members.includes(node)) return undefined
      const others = members.filter((other) => other !== node)
      this.#committer.members = present ? [...others, node] : others
      const callback = present ? definition.memberUp : definition.memberDown
      return this.#runCallback((draft, self) => callback?.(draft, node, self))
    })
  }
}
