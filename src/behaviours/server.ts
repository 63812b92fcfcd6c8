// gen_server. The scheduler calls the handlers directly, one at a time, so a synchronous handler
// costs no promise and an idle server has no suspended function.

import type { Actor } from '../actor/actor.js'
import { aFunction, anObject, checkFields, someText } from '../actor/arguments.js'
import { isThenable } from '../actor/callbacks.js'
import { BaseBehaviour, type Startup } from '../actor/launch.js'
import { CancellableMessage, Request } from '../actor/mailbox.js'
import type { ProcessId } from '../actor/pid.js'
import type { Caller, Dispatcher } from '../actor/ports.js'
import type { Behaviour, Process } from '../actor/types.js'
import { quote, RookeryError } from '../env/errors.js'
import { type ApiOf, DeferredReply, ErrorReply, type Handlers } from './reply.js'

type Handler = (state: unknown, arg: unknown, self: Process) => unknown

export interface ServerDefinition<S, H, A> {
  name?: string
  init(arg: A, self: Process): S | Promise<S>
  handlers: H & Handlers<S>
  /** Plain messages and signals. */
  info?(state: S, message: unknown, self: Process): unknown
  /** After a throw, a `stop` or a 'shutdown'; not after a kill or a link's crash. */
  terminate?(state: S, reason: unknown, self: Process): unknown
}

/** gen_server. Handlers run one at a time, async ones too. A throw ends the process. */
export function defineServer<S, H, A = void>(
  server: ServerDefinition<S, H, A>,
): Behaviour<A, ApiOf<H>> {
  checkFields('a server', server, {
    name: someText,
    init: aFunction,
    handlers: anObject,
    info: aFunction,
    terminate: aFunction,
  })
  aFunction('init', server.init)
  anObject('handlers', server.handlers)
  return new ServerBehaviour(server as ServerDefinition<unknown, unknown, unknown>)
}

export class ServerBehaviour extends BaseBehaviour {
  readonly acceptsCalls = true
  readonly definition: ServerDefinition<unknown, unknown, unknown>
  readonly handlers = new Map<string, Handler>()
  // Caches the last lookup: one method is often called many times, and comparing beats hashing.
  #lastMethod: string | undefined = undefined
  #lastHandler: Handler | undefined = undefined

  constructor(definition: ServerDefinition<unknown, unknown, unknown>) {
    super(definition.name)
    this.definition = definition
    for (const [method, handler] of Object.entries(definition.handlers)) {
      aFunction(`handlers.${method}`, handler)
      this.handlers.set(method, handler as Handler)
    }
  }

  handlerOf(method: string): Handler | undefined {
    if (method !== this.#lastMethod) {
      this.#lastMethod = method
      this.#lastHandler = this.handlers.get(method)
    }
    return this.#lastHandler
  }

  launch(actor: Actor, arg: unknown, startup: Startup): void {
    new Server(actor, this).init(arg, startup)
  }
}

const SHUTDOWN = Symbol('shutdown')

/** An exit signal that stops the server, queued in order with its messages. It has no handler. */
class Shutdown extends Request {
  readonly reason: unknown

  constructor(reason: unknown) {
    super(SHUTDOWN as never, undefined, undefined)
    this.reason = reason
  }
}

export class Server implements Dispatcher {
  state: unknown = undefined
  protected readonly actor: Actor
  readonly #behaviour: ServerBehaviour
  /** True while `init`, a handler or `terminate` is running. */
  #busy = true
  /** If set, the server ends once the running handler has replied. */
  #stopping: Shutdown | undefined = undefined
  /** A queued shutdown that skips the rest of the mailbox once an async handler has finished. */
  #queuedShutdown: Shutdown | undefined = undefined
  /** The caller whose call is being handled. */
  #caller: Caller | undefined = undefined

  constructor(actor: Actor, behaviour: ServerBehaviour) {
    this.actor = actor
    this.#behaviour = behaviour
    actor.dispatcher = this
  }

  /** The state that tools show. A behaviour that is built on a server shows its user's part. */
  userState(): unknown {
    return this.state
  }

  init(arg: unknown, startup: Startup): void {
    const { actor } = this
    const started = (state: unknown): void => {
      this.state = state
      startup.finish()
    }
    try {
      const state = this.#behaviour.definition.init(arg, actor.self)
      if (isThenable(state)) this.#await(state, started, (error) => startup.fail(error))
      else {
        started(state)
        this.#resume()
      }
    } catch (error) {
      startup.fail(error)
    }
  }

  run(budget: number): number {
    const { actor } = this
    const { mailbox } = actor
    let handled = 0
    while (!this.#busy && mailbox !== undefined && mailbox.length > 0 && actor.isLive()) {
      if (handled++ === budget) {
        actor.wake()
        break
      }
      this.#handle(mailbox.next())
    }
    return handled
  }

  stop(reason: unknown): void {
    this.#stopping ??= new Shutdown(reason)
    if (this.#busy) return
    this.#busy = true
    this.actor.runtime.scheduler.defer(() => this.#resume())
  }

  intercept(from: ProcessId, reason: unknown, linked: boolean): boolean {
    const { actor } = this
    const isShutdown = reason === 'shutdown' && !(actor.trapExits && linked)
    if (!isShutdown && !(actor.trapExits && from === actor.parent)) return false
    this.shutDown(reason)
    return true
  }

  ended(_reason: unknown): void {
    const caller = this.#caller
    this.#caller = undefined
    if (caller !== undefined) abandonCall(this.actor, caller)
  }

  /** Queues a shutdown. A server that traps exits first handles every earlier message. */
  protected shutDown(reason: unknown): void {
    const shutdown = new Shutdown(reason)
    if (!this.actor.trapExits) this.#queuedShutdown ??= shutdown
    this.actor.enqueue(shutdown)
  }

  #handle(entry: unknown): void {
    const { actor } = this
    const behaviour = this.#behaviour
    this.#busy = true
    let result: unknown
    try {
      if (entry instanceof Request) {
        const handler = behaviour.handlerOf(entry.method)
        actor.runtime.tap?.received(actor, entry.arg, entry)
        if (handler === undefined) this.#handleUnknown(entry)
        else {
          this.#caller = entry.caller
          result = handler(this.state, entry.arg, actor.self)
        }
      } else result = this.#handleInfo(entry)
      if (typeof result === 'object' && isThenable(result)) {
        this.#awaitHandler(result, entry)
        return
      }
    } catch (error) {
      this.#crash(error, entry)
      return
    }
    this.#reply(result)
    if (this.#stopping === undefined) this.#busy = false
    else this.#stopNow(this.#stopping)
  }

  #handleUnknown(request: Request): void {
    if (request instanceof Shutdown) this.#stopping = request
    else this.actor.refuseRequest(request, `it has ${quote([...this.#behaviour.handlers.keys()])}`)
  }

  #handleInfo(entry: unknown): unknown {
    const { actor } = this
    if (entry instanceof CancellableMessage && entry.source.cancelled) return undefined
    const message = entry instanceof CancellableMessage ? entry.message : entry
    actor.runtime.tap?.received(actor, message)
    return this.#behaviour.definition.info?.(this.state, message, actor.self)
  }

  #awaitHandler(result: PromiseLike<unknown>, entry: unknown): void {
    this.#await(
      result,
      (value) => this.#reply(value),
      (error) => this.#crash(error, entry),
    )
  }

  #await(
    result: PromiseLike<unknown>,
    fulfilled: (value: unknown) => void,
    rejected: (error: unknown) => void,
  ): void {
    const { actor } = this
    actor.running = Promise.resolve(result).then((value) => {
      if (!actor.isLive()) return
      actor.running = undefined
      fulfilled(value)
      this.#stopping ??= this.#queuedShutdown
      this.#resume()
    }, rejected)
  }

  #resume(): void {
    if (this.#stopping !== undefined) this.#stopNow(this.#stopping)
    else {
      this.#busy = false
      if (this.actor.mailbox?.length) this.actor.wake()
    }
  }

  #reply(result: unknown): void {
    // A lock holder whose lease expired during the handler ends here, and its caller gets 'exited'.
    if (this.#caller === undefined || !this.actor.isLive()) return
    const caller = this.#caller
    this.#caller = undefined
    if (typeof result !== 'object') caller.resolve(result)
    else if (result instanceof DeferredReply) replyLater(this.actor, caller, result.promise)
    else if (result instanceof ErrorReply) caller.reject(result.error)
    else caller.resolve(result)
  }

  #crash(error: unknown, entry: unknown): void {
    const { actor } = this
    if (!actor.isLive()) return
    actor.runtime.exitLog.crashed(actor, error, entry)
    this.#terminate(error)
  }

  /** The reason is logged before `terminate` runs, which may replace it by throwing or hanging. */
  #stopNow({ reason }: Shutdown): void {
    const { actor } = this
    if (!actor.isLive()) return
    actor.runtime.exitLog.exited(actor, reason)
    this.#terminate(reason)
  }

  #terminate(reason: unknown): void {
    const { actor } = this
    if (!actor.isLive()) return
    this.#busy = true
    try {
      const result = this.#behaviour.definition.terminate?.(this.state, reason, actor.self)
      const end = (): void => actor.endUnlogged(reason)
      if (!isThenable(result)) end()
      else actor.running = Promise.resolve(result).then(end, (error) => actor.crash(error))
    } catch (error) {
      actor.crash(error)
    }
  }
}

/** Replies with the outcome of `promise`, or with 'exited' if the server ends first. */
function replyLater(actor: Actor, caller: Caller, promise: PromiseLike<unknown>): void {
  const exitHook = actor.addExitHook({ onExit: () => abandonCall(actor, caller) })
  const callerIfLive = (): Caller | undefined => {
    const live = actor.isLive()
    exitHook.remove()
    return live ? caller : undefined
  }
  promise.then(
    (value) => callerIfLive()?.resolve(value),
    (error) => callerIfLive()?.reject(error),
  )
}

/** Rejects through an observer, which runs after links: a linked caller gets the exit first. */
function abandonCall(actor: Actor, caller: Caller): void {
  actor.observe({ down: (reason) => caller.reject(exited(actor, reason)) })
}

export function exited(actor: Actor, reason: unknown): RookeryError {
  const cause = actor.runtime.exitLog.describe(reason)
  const message = `${actor.pid} ended with ${cause} while it handled the call`
  return new RookeryError('exited', message, { cause: reason })
}
