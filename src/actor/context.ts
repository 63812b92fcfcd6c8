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
import { checkPid, ProcessId } from './pid.js'
import type { ExitHook } from './ports.js'
import type { Runtime } from './runtime.js'
import { DEFAULT_TIMEOUT_MS, ignore, stopped, Wait } from './scheduling/wait.js'
import type {
  ActorNode,
  AnyPid,
  Body,
  CallOptions,
  Context,
  Key,
  SpawnOptions,
  StartOptions,
} from './types.js'

/** An ended context that waits more often than this is in a retry loop, and is throttled. */
const UNTHROTTLED_REJECTIONS = 100
const THROTTLE_MS = 50

const START_CHECKS: Record<keyof StartOptions, Check> = {
  ...SPAWN_CHECKS,
  name: checkName,
  on: someText,
  timeout: aDuration,
}

export abstract class BaseContext {
  readonly runtime: Runtime
  /** Whether it belongs to the node and not to the program. Its children inherit this. */
  readonly system: boolean
  /** Set when the context ends. `rejections` counts the waits that it has begun since. */
  ending: { readonly reason: unknown; rejections: number } | undefined = undefined
  #exitHooks: ListNode<ExitHook> | undefined = undefined

  constructor(runtime: Runtime, system: boolean) {
    this.runtime = runtime
    this.system = system
  }

  /** The process that this context is, if it is one. */
  abstract get actor(): Actor | undefined

  /** Whether it may still act. Asking ends a lock holder whose lease has expired. */
  abstract isLive(): boolean

  get node(): ActorNode {
    return this.runtime.node
  }

  /** Runs `hook` when this context ends, unless the returned node is removed first. */
  addExitHook(hook: ExitHook): ListNode<ExitHook> {
    this.#exitHooks ??= new ListNode()
    return this.#exitHooks.add(hook)
  }

  /** Calls `send` with `message`. A leader's context overrides this to wait for its commit. */
  emit(message: unknown, send: (message: unknown) => void): void {
    if (this.isLive()) send(message)
  }

  /** Oldest first. */
  listExitHooks(): ExitHook[] {
    return this.#exitHooks?.items() ?? []
  }

  /**
   * Makes this context wait. `begin` starts the work and settles the wait, and a throw rejects it.
   * It is not called if the context has ended. It runs in the node's async context, since what it
   * opens may outlive the caller.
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
    const parent = parentFor(this, options)
    if (this.actor === undefined && this.runtime.stopping) throw stopped('shutdown')
    if (!this.isLive()) return new ProcessId(this.runtime.origin, ++this.runtime.actorsMade)
    const actor = this.runtime.create(this, parent, options)
    actor.begin(body)
    return actor.pid
  }

  start(behaviour: unknown, arg?: unknown, options: StartOptions = {}): Promise<ProcessId> {
    return this.waitFor('the start of', (behaviour as { name?: string })?.name, (wait) => {
      const checked = checkBehaviour('behaviour', behaviour)
      checkFields('the options', options, START_CHECKS)
      checkDefined(options, ['on'])
      const { runtime } = this
      const { name, label, mailboxLimit, timeout, on = runtime.origin.name } = options
      const parent = parentFor(this, options)
      const settings = { name, label, mailboxLimit, timeout }
      if (on === runtime.origin.name) launch(runtime, this, checked, arg, settings, parent, wait)
      else runtime.router.start(on, checked, arg, settings, parent, wait)
    })
  }

  send(to: AnyPid | Key, message: unknown): void {
    checkMessage(message)
    if (!this.isLive()) return
    if (to instanceof ProcessId) this.runtime.send(to, message)
    else sendToKey(this.runtime, checkTarget(to), message)
  }

  cast(to: AnyPid | Key, method: string, arg?: unknown): void {
    if (typeof method !== 'string') someText('method', method)
    if (!this.isLive()) return
    if (to instanceof ProcessId) this.castTo(to, method, arg)
    else castToKey(this, checkTarget(to), method, arg)
  }

  call(to: AnyPid | Key, method: string, arg?: unknown, options?: CallOptions): Promise<unknown> {
    if (!this.isLive()) return this.rejectStopped()
    const wait = new Wait(this, 'a call of', method, to)
    wait.exitHook = this.addExitHook(wait)
    try {
      if (typeof method !== 'string') someText('method', method)
      wait.applyOptions(options, DEFAULT_TIMEOUT_MS)
      sendCall(this, to, method, arg, wait)
    } catch (error) {
      wait.scheduleReject(error)
    }
    return wait.promise
  }

  drain(to: AnyPid): Promise<void> {
    return this.waitFor('room to send to', to, (wait) => {
      const { runtime } = this
      const pid = runtime.adopt(checkPid('to', to))
      // Through the run queue, so that a producer that always finds room still lets others run.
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

  /** The result of any wait of an ended context. It rejects in a later tick, so no loop spins. */
  rejectStopped(): Promise<never> {
    const ending = this.ending ?? { reason: undefined, rejections: 0 }
    const promise = new Promise<never>((_resolve, reject) => {
      const fire = (): void => reject(stopped(ending.reason))
      if (++ending.rejections <= UNTHROTTLED_REJECTIONS) this.runtime.env.clock.setImmediate(fire)
      // The timer keeps the program running for a caller outside any process, not for fenced code.
      else this.runtime.timers.after(THROTTLE_MS, { fire }, this.actor === undefined)
    })
    promise.catch(ignore)
    return promise
  }

  /** Marks the context as ended, and runs its exit hooks. */
  fence(reason: unknown): void {
    this.ending = { reason, rejections: 0 }
    const hooks = this.#exitHooks
    if (hooks?.first !== undefined) runExitHooks(this.runtime, hooks, reason)
    this.#exitHooks = undefined
  }

  castTo(to: ProcessId, method: string, arg: unknown): void {
    const { runtime } = this
    const pid = runtime.adopt(to)
    if (pid.origin !== runtime.origin) runtime.router.cast(pid, method, arg)
    else pid.actor?.request(new Request(method, arg, undefined))
  }
}

// BaseContext has no `#method`, since V8 would add 8 bytes to each process for it.

/** The hooks run in the node's async context, since one may call a user's abort listener. */
function runExitHooks(runtime: Runtime, hooks: ListNode<ExitHook>, reason: unknown): void {
  runtime.asyncContext.run(() => {
    for (let hook = hooks.shift(); hook !== undefined; hook = hooks.shift()) hook.onExit(reason)
  })
}

function parentFor({ actor }: BaseContext, options: SpawnOptions | undefined): Actor | undefined {
  if (!options?.link) return undefined
  if (actor !== undefined) return actor
  throw new RookeryError('badArgument', 'link needs a process: use self, not the node')
}

function sendToKey(runtime: Runtime, key: Key, message: unknown): void {
  runtime.sendToHolders(key, runtime.names.holders(key), message)
}

/**
 * Remote holders come first, so that an argument that cannot be encoded reaches nobody. An
 * overloaded node does not keep the cast from the other holders.
 */
function castToKey(from: BaseContext, key: Key, method: string, arg: unknown): void {
  const { names, origin } = from.runtime
  const holders = names.holders(key)
  let overloaded: unknown
  for (const pid of holders) {
    try {
      if (pid.origin !== origin) from.castTo(pid, method, arg)
    } catch (error) {
      if (!hasCode(error, 'overloaded')) throw error
      overloaded = error
    }
  }
  for (const pid of holders) if (pid.origin === origin) from.castTo(pid, method, arg)
  if (overloaded !== undefined) throw overloaded
}

function sendCall(from: BaseContext, to: AnyPid | Key, method: string, arg: unknown, wait: Wait) {
  const { runtime } = from
  const pid = to instanceof ProcessId ? runtime.adopt(to) : runtime.names.where(checkTarget(to))
  const actor = pid?.actor
  if (actor !== undefined && actor !== from.actor) actor.request(new Request(method, arg, wait))
  else if (pid === undefined || pid.origin === runtime.origin) throw uncallable(to, pid)
  else runtime.router.call(pid, method, arg, wait)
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
