// What a node and a process can both do. A context that has ended is fenced: what it does has no
// effect, and what it waits for rejects with 'stopped'.

import { badArgument, hasCode, quote, RookeryError } from '../env/errors.js'
import type { Actor } from './actor.js'
import {
  aDuration,
  aFunction,
  type Check,
  checkDefined,
  checkFields,
  checkMessage,
  SPAWN_CHECKS,
  someText,
} from './arguments.js'
import { ListNode } from './collections/linked-list.js'
import { checkBehaviour, checkName, launch } from './launch.js'
import { Request } from './mailbox.js'
import type { ActorNode } from './node-types.js'
import { checkPid, ProcessId } from './pid.js'
import type { ExitHook } from './ports.js'
import type { Runtime } from './runtime.js'
import { DEFAULT_TIMEOUT_MS, ignore, stopped, Wait, type Waiter } from './scheduling/wait.js'
import type {
  AnyPid,
  Body,
  CallOptions,
  Context,
  Key,
  SpawnOptions,
  StartOptions,
} from './types.js'

/** After this many waits, an ended process is taken to be in a retry loop, and is slowed down. */
const PROMPT_REFUSALS = 100
const SLOW_REFUSAL_MS = 50

const START_CHECKS: Record<keyof StartOptions, Check> = {
  ...SPAWN_CHECKS,
  name: checkName,
  on: someText,
  timeout: aDuration,
}

export abstract class BaseContext implements Waiter {
  readonly runtime: Runtime
  /** Whether it is part of the node itself. What a system process starts is one too. */
  readonly system: boolean
  /** Set, with the reason, at the moment it ends. */
  ending: { readonly reason: unknown; refusals: number } | undefined = undefined
  #exitHooks: ListNode<ExitHook> | undefined = undefined

  constructor(runtime: Runtime, system: boolean) {
    this.runtime = runtime
    this.system = system
  }

  /** The process that this context is, if it is one. */
  abstract get actor(): Actor | undefined

  /** Whether what it does now has effect. */
  abstract isLive(): boolean

  get node(): ActorNode {
    return this.runtime.node
  }

  /** Has `tie` released when this context ends. Remove the cell to undo that. */
  addExitHook(tie: ExitHook): ListNode<ExitHook> {
    this.#exitHooks ??= new ListNode()
    return this.#exitHooks.add(tie)
  }

  /** Has `send` pass a message on. A leader's context holds that back until its commit. */
  emit(message: unknown, send: (message: unknown) => void): void {
    if (this.isLive()) send(message)
  }

  /** What it holds, oldest first. */
  listExitHooks(): ExitHook[] {
    return this.#exitHooks?.items() ?? []
  }

  /**
   * The way to make this context wait for something. `begin` sets the work off and settles the
   * wait; it is not called if the context has ended, and what it throws rejects the wait. It runs
   * in the node's async context, since what it opens may outlive the caller.
   */
  waitFor<T>(action: string, subject: unknown, begin: (wait: Wait<T>) => void): Promise<T> {
    if (!this.isLive()) return this.rejectStopped()
    const wait = new Wait<T>(this, action, subject)
    wait.exitHook = this.addExitHook(wait)
    try {
      this.runtime.asyncContext.runInternal(begin, wait)
    } catch (error) {
      wait.scheduleReject(error)
    }
    return wait.promise
  }

  spawn(body: Body<never>, options?: SpawnOptions): ProcessId {
    if (typeof body !== 'function') aFunction('body', body)
    if (options !== undefined) checkFields('the options', options, SPAWN_CHECKS)
    const parent = this.#parentFor(options)
    if (this.actor === undefined && this.runtime.stopping) throw stopped('shutdown')
    if (!this.isLive()) return new ProcessId(this.runtime.origin, ++this.runtime.actorsMade)
    const actor = this.runtime.create(this, parent, options)
    actor.begin(body)
    return actor.pid
  }

  start(behaviour: unknown, arg?: unknown, options: StartOptions = {}): Promise<ProcessId> {
    return this.waitFor('the start of', (behaviour as { name?: string })?.name, (wait) => {
      const launcher = checkBehaviour('behaviour', behaviour)
      checkFields('the options', options, START_CHECKS)
      checkDefined(options, ['on'])
      const { runtime } = this
      const { name, label, mailboxLimit, timeout, on = runtime.origin.name } = options
      const parent = this.#parentFor(options)
      const settings = { name, label, mailboxLimit, timeout }
      if (on === runtime.origin.name) launch(runtime, this, launcher, arg, settings, parent, wait)
      else runtime.router.start(on, launcher, arg, settings, parent, wait)
    })
  }

  send(to: AnyPid | Key, message: unknown): void {
    checkMessage(message)
    if (!this.isLive()) return
    if (to instanceof ProcessId) this.runtime.send(to, message)
    else this.#sendToKey(checkTarget(to), message)
  }

  cast(to: AnyPid | Key, method: string, arg?: unknown): void {
    if (typeof method !== 'string') someText('method', method)
    if (!this.isLive()) return
    if (to instanceof ProcessId) this.castTo(to, method, arg)
    else this.#castToKey(checkTarget(to), method, arg)
  }

  call(to: AnyPid | Key, method: string, arg?: unknown, options?: CallOptions): Promise<unknown> {
    if (!this.isLive()) return this.rejectStopped()
    const wait = new Wait(this, 'a call of', method, to)
    wait.exitHook = this.addExitHook(wait)
    try {
      if (typeof method !== 'string') someText('method', method)
      wait.applyOptions(options, DEFAULT_TIMEOUT_MS)
      this.#callOn(to, method, arg, wait)
    } catch (error) {
      wait.scheduleReject(error)
    }
    return wait.promise
  }

  drain(to: AnyPid): Promise<void> {
    return this.waitFor('room to send to', to, (wait) => {
      const { runtime } = this
      const pid = runtime.adopt(checkPid('to', to))
      // In its turn, so that a producer which always finds room still lets others run.
      runtime.scheduler.defer(() => {
        if (pid.origin !== runtime.origin) runtime.router.drain(pid, wait)
        else if (pid.actor === undefined) wait.resolve()
        else pid.actor.awaitRoom(wait)
      })
    })
  }

  exit(pid: AnyPid, reason: unknown): void {
    const { runtime, actor } = this
    const to = runtime.adopt(checkPid('pid', pid))
    if (!this.isLive()) return
    const from = actor?.pid ?? runtime.pid
    if (to.origin !== runtime.origin) runtime.router.exit(from, to, reason)
    else to.actor?.signalExit(from, reason, false)
  }

  isAlive(pid: AnyPid): boolean {
    const own = this.runtime.adopt(checkPid('pid', pid))
    if (own.node !== this.runtime.origin.name) {
      throw badArgument('pid', 'a pid of this node (monitor a remote one instead)', pid)
    }
    return own.actor?.isLive() ?? false
  }

  sleep(ms: number): Promise<void> {
    return this.waitFor('the end of a sleep', undefined, (wait) => {
      aDuration('ms', ms)
      const { timers } = this.runtime
      const timer = timers.after(ms, { fire: () => wait.resolve() }, !this.system)
      wait.onSettled(() => timers.cancel(timer))
    })
  }

  now(): number {
    return this.runtime.env.clock.now()
  }

  random(): number {
    return this.runtime.env.random()
  }

  /** What an ended context gets for a wait. It rejects on a later turn, so no loop can spin on it. */
  rejectStopped(): Promise<never> {
    const ending = this.ending ?? { reason: undefined, refusals: 0 }
    const promise = new Promise<never>((_resolve, reject) => {
      const ring = (): void => reject(stopped(ending.reason))
      if (++ending.refusals <= PROMPT_REFUSALS) this.runtime.env.clock.setImmediate(ring)
      // An ended process may be left hanging when the program ends. The program's own code may not.
      else this.runtime.timers.after(SLOW_REFUSAL_MS, { fire: ring }, this.actor === undefined)
    })
    promise.catch(ignore)
    return promise
  }

  /** Ends the context, and lets go of everything that it holds. */
  fence(reason: unknown): void {
    this.ending = { reason, refusals: 0 }
    const ties = this.#exitHooks
    if (ties?.first !== undefined) this.#releaseTies(ties, reason)
    this.#exitHooks = undefined
  }

  /** In the node's async context, since a tie may run user code, such as an abort listener. */
  #releaseTies(ties: ListNode<ExitHook>, reason: unknown): void {
    this.runtime.asyncContext.run(() => {
      for (let tie = ties.shift(); tie !== undefined; tie = ties.shift()) tie.onExit(reason)
    })
  }

  #parentFor(options: SpawnOptions | undefined): Actor | undefined {
    if (!options?.link) return undefined
    if (this.actor !== undefined) return this.actor
    throw new RookeryError('badArgument', 'link needs a process: use self, not the node')
  }

  #sendToKey(key: Key, message: unknown): void {
    this.runtime.sendToHolders(key, this.runtime.names.holders(key), message)
  }

  /** As for `send`, an argument that cannot travel reaches nobody, and one slow node stops no other. */
  #castToKey(key: Key, method: string, arg: unknown): void {
    const { names, origin } = this.runtime
    const holders = names.holders(key)
    let overloaded: unknown
    for (const pid of holders) {
      try {
        if (pid.origin !== origin) this.castTo(pid, method, arg)
      } catch (error) {
        if (!hasCode(error, 'overloaded')) throw error
        overloaded = error
      }
    }
    for (const pid of holders) if (pid.origin === origin) this.castTo(pid, method, arg)
    if (overloaded !== undefined) throw overloaded
  }

  protected castTo(to: ProcessId, method: string, arg: unknown): void {
    const { runtime } = this
    const pid = runtime.adopt(to)
    if (pid.origin !== runtime.origin) runtime.router.cast(pid, method, arg)
    else pid.actor?.request(new Request(method, arg, undefined))
  }

  #callOn(to: AnyPid | Key, method: string, arg: unknown, wait: Wait): void {
    const { runtime } = this
    const pid = to instanceof ProcessId ? runtime.adopt(to) : runtime.names.where(checkTarget(to))
    const actor = pid?.actor
    if (actor !== undefined && actor !== this.actor) actor.request(new Request(method, arg, wait))
    else if (pid === undefined || pid.origin === runtime.origin) throw uncallable(to, pid)
    else runtime.router.call(pid, method, arg, wait)
  }
}

function uncallable(to: AnyPid | Key, pid: ProcessId | undefined): RookeryError {
  if (pid === undefined) return new RookeryError('noproc', `nobody holds ${quote(to)}`)
  if (pid.actor === undefined) return new RookeryError('noproc', `${pid} has ended`)
  return new RookeryError('callingSelf', `${pid} would wait for itself; cast instead`)
}

export function checkTarget(to: unknown): Key {
  if (Array.isArray(to)) return to as unknown as Key
  throw badArgument('to', 'a pid or a key', to)
}

/** The implementation behind a context that a user passed in. */
export function contextOf(ctx: Context): BaseContext {
  if (ctx instanceof BaseContext) return ctx
  throw badArgument('ctx', 'a node or a process', ctx)
}

/** The process behind a `self` that a user passed in. */
export function actorOf(self: Context): Actor {
  const actor = self instanceof BaseContext ? self.actor : undefined
  if (actor === undefined) throw badArgument('self', 'a process', self)
  return actor
}
