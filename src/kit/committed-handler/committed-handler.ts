// The committed handler: runs a handler on an Immer draft, holds back what it sends, has the
// application commit the change, and only then replies and sends.
//
// A handler builds on the state that earlier handlers left, committed or not, and nothing that it
// returns or sends is seen before all of that is committed. A call that changed or sent something
// is answered by its receipt, which is part of the commit, so a client that has lost its connection
// can tell whether to send the call again. What a handler assigns enters the state as another node
// would decode it, so the state shares nothing mutable with the handler.

import type { Actor } from '../../actor/actor.js'
import { isThenable } from '../../actor/callbacks.js'
import { BaseContext } from '../../actor/context.js'
import type { ProcessId } from '../../actor/pid.js'
import type { Runtime } from '../../actor/runtime.js'
import { ignore } from '../../actor/scheduling/wait.js'
import { DeferredReply, ErrorReply } from '../../behaviours/reply.js'
import { exited } from '../../behaviours/server.js'
import { decodeValue, encodeValue, portable } from '../../codec/codec.js'
import { applyPatches, closeDraft, detach, frozen, openDraft, type Patch } from './drafts.js'
import { HandlerContext, type PendingEffects } from './handler-context.js'
import { isImmutable, StateGuards } from './immer-guards.js'
import type { Receipt, ReplyStatus } from './receipts.js'

/** A client's call or cast, as the handler's side sees it. */
export interface ClientCall {
  readonly client: ProcessId
  /** Unique among the client's calls. */
  readonly number: number
  /** A cast's result is discarded. */
  readonly cast: boolean
  /** The last commit whose receipts the client has read. */
  readonly read: number
  /** Answers where no receipt does. The encoded `value` rests on the commits up to `index`. */
  reply(index: number, status: ReplyStatus, value: Uint8Array): void
}

/** What one handler did, or what was sent while no handler was running. */
export interface HandlerChange {
  readonly byHandler: boolean
  readonly before: object
  readonly after: object
  /** Only those that satisfy `isReplayable` can be applied to a copy of `before`. */
  readonly patches: readonly Patch[]
  /** What the handler gave to `addEvent`. */
  readonly events: readonly unknown[]
  /** Whether messages wait for this change to be committed. */
  readonly hasEffects: boolean
  readonly receipt: Receipt | undefined
  /**
   * Makes the change part of the state that the next handler sees. `patches` are those that will be
   * stored: the change's own, or a `replacement` of the state.
   */
  accept(patches: readonly Patch[]): {
    /** Whether the patches can be kept as they are. If not, the handler could still change them. */
    readonly immutable: boolean
    /** The new state, unless it holds something that a reader could change in place. */
    readonly sharedState: object | undefined
  }
}

/** How an application stores changes. It commits them in order, and numbers its commits. */
export interface Committer {
  /** The error for every change while too much is waiting for its commit. */
  overload(): Error | undefined
  /**
   * Accepts the change and starts to commit it, or returns false if there is nothing to store. A
   * throw before `accept` drops the change and rejects its call.
   */
  commit(change: HandlerChange): boolean
  /** Runs `action` once all changes so far are committed. Until then it holds `bytes` of memory. */
  whenCommitted(action: (index: number) => void, bytes?: number): void
}

interface CommittedHandlerOptions<Self> {
  /** What a handler's `self` is called when it is printed, such as 'Leader'. */
  readonly kind: string
  /** The process that the handlers act as. */
  readonly process: Actor
  /** When this process ends, running handlers are abandoned and their timers and waits end. */
  readonly lifetime: Actor
  /** The committed state to begin with. It is copied. */
  readonly state: object
  readonly committer: Committer
  /** Adds the application's own members to a handler's `self`. */
  extendSelf(context: HandlerContext): Self
}

export type DraftHandler<Self> = (draft: object, self: Self) => unknown

/** As a context it owns the handlers' waits and timers, and can end while `process` lives on. */
export class CommittedHandler<Self = unknown> extends BaseContext {
  readonly options: CommittedHandlerOptions<Self>
  /** The effects of the handler that is running. */
  running: PendingEffects | undefined = undefined
  readonly #guards: StateGuards
  /** The state as the last accepted change left it. */
  #state: object

  constructor(options: CommittedHandlerOptions<Self>) {
    super(options.process.runtime, options.process.system)
    this.options = options
    options.lifetime.addExitHook({ onExit: (reason) => this.close(reason) })
    this.#state = frozen(decodedCopy(options.state, this.runtime))
    this.#guards = new StateGuards(this.#state)
  }

  /** After this context's end its actor is `lifetime`, which the registry and groups ignore. */
  get actor(): Actor {
    return this.isLive() ? this.options.process : this.options.lifetime
  }

  isLive(): boolean {
    const { lifetime, process } = this.options
    return this.ending === undefined && lifetime.isLive() && process.isLive()
  }

  close(reason: unknown): void {
    if (this.ending === undefined) this.fence(reason)
  }

  /** Commits effects that go with no change of the state. */
  commitAlone(effects: PendingEffects): void {
    this.#finish(effects)
  }

  /**
   * Throws or rejects as the handler does, unless this context has ended, which abandons the
   * handler. The next handler must not be run before this one has finished.
   */
  run(handler: DraftHandler<Self>, call?: ClientCall): Promise<void> | void {
    // The receiver of a local message may have changed a part of the state that was sent to it.
    this.#guards.restore()
    const draft = openDraft(this.#state)
    const effects: PendingEffects = { sends: [], events: [] }
    const finish = (result: unknown): void => {
      this.running = undefined
      if (this.isLive()) this.#finish(effects, draft, result, call)
    }
    const crash = (error: unknown): void => {
      this.running = undefined
      if (!this.isLive()) return
      // Without this reply the client would retry the call, and crash the next process too.
      call?.reply(0, 'rejected', encodeValue(portable(exited(this.actor, error))))
      throw error
    }
    let result: unknown
    this.running = effects
    try {
      result = handler(draft, this.options.extendSelf(new HandlerContext(this, effects)))
    } catch (error) {
      return crash(error)
    }
    if (!isThenable(result)) return finish(result)
    const promise = Promise.resolve(result)
    promise.catch(ignore)
    return this.waitFor('a handler', undefined, (wait) => {
      promise.then(wait.resolve.bind(wait), wait.reject.bind(wait))
    }).then(finish, crash)
  }

  /** A call that its handler fails, or whose change is refused, changes and sends nothing. */
  #finish(effects: PendingEffects, draft?: object, result?: unknown, call?: ClientCall): void {
    const { committer, kind } = this.options
    const overload = committer.overload()
    try {
      if (draft !== undefined) this.#guards.checkUnchanged()
      if (overload !== undefined) throw overload
      if (call !== undefined && result instanceof ErrorReply) throw result.error
      const deferred = call?.cast === false && result instanceof DeferredReply
      const status = deferred ? 'deferred' : 'resolved'
      const value = call?.cast === false && !deferred ? detach(result) : undefined
      const receipt = call && ([call.client, call.number, status, value, call.read] as const)
      const stored = committer.commit(this.#changeOf(effects, draft, receipt))
      if (effects.sends.length > 0) committer.whenCommitted(() => this.#send(effects))
      if (deferred) this.#replyWhenSettled(call, result.promise)
      else if (call !== undefined && !stored) this.#replyWhenCommitted(call, status, value)
    } catch (error) {
      const { runtime, pid, label } = this.actor
      const message = `dropped a change of a ${kind.toLowerCase()}'s state`
      if (call === undefined) runtime.log.error({ pid, label, err: error }, message)
      else if (overload !== undefined) call.reply(0, 'rejected', encodeValue(portable(error)))
      else this.#replyWhenCommitted(call, 'rejected', portable(error))
      if (effects.unrelated !== undefined) this.commitAlone(effects.unrelated)
    }
  }

  #changeOf({ sends, events }: PendingEffects, draft?: object, receipt?: Receipt): HandlerChange {
    const guards = this.#guards
    const before = this.#state
    const closed = draft && closeDraft(draft)
    const after = closed?.state ?? before
    let patches = closed?.patches ?? []
    const moves = after === before ? [] : guards.movesBetween(before, after)
    if (moves.length > 0) patches = [...patches, ...moves]
    const accept: HandlerChange['accept'] = (stored) => {
      const immutable = !closed?.hasHoles && stored.every(({ value }) => isImmutable(value))
      const applied = immutable ? stored : decodedCopy(stored, this.runtime)
      const state = immutable ? after : applyPatches(before, applied)
      guards.noteChange(state, applied)
      this.#state = state
      return { immutable, sharedState: guards.hasMutables ? undefined : state }
    }
    const byHandler = draft !== undefined
    const hasEffects = sends.length > 0
    return { byHandler, before, after, patches, events, hasEffects, receipt, accept }
  }

  /** A send that throws crashes the process, as it would have in the handler. */
  #send({ sends }: PendingEffects): void {
    try {
      for (const send of sends) send()
    } catch (error) {
      this.actor.crash(error)
    }
  }

  #replyWhenSettled(call: ClientCall, promise: PromiseLike<unknown>): void {
    Promise.resolve(promise)
      .then((value) => this.#replyWhenCommitted(call, 'resolved', value))
      .catch((error) => this.#replyWhenCommitted(call, 'rejected', portable(error)))
  }

  #replyWhenCommitted(call: ClientCall, status: ReplyStatus, value: unknown): void {
    const bytes = encodeValue(value, 'result')
    this.options.committer.whenCommitted((index) => call.reply(index, status, bytes), bytes.length)
  }
}

/** `value` as it would arrive on another node. */
export function decodedCopy<T>(value: T, runtime: Runtime): T {
  return decodeValue(encodeValue(value), runtime) as T
}
