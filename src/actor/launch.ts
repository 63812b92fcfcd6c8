// Starts a behaviour as a process: registers its name, runs its `init`, and replies to the starter.
// A process that ends before the reply is unlinked first, so a failed start only rejects.

import { badArgument, RookeryError } from '../env/errors.js'
import type { Actor } from './actor.js'
import type { ListNode } from './collections/linked-list.js'
import type { BaseContext } from './context.js'
import type { ProcessId } from './pid.js'
import type { Caller, ExitHook } from './ports.js'
import type { Runtime } from './runtime.js'
import type { Timer, TimerHandler } from './scheduling/timers.js'
import { stopped } from './scheduling/wait.js'
import type { Name } from './types.js'

export const DEFAULT_SHUTDOWN_MS = 5000
/** How long a start without a timeout may go on once its caller has ended. */
const ORPHAN_MS = 5000

/** The base class of every Behaviour. */
export abstract class BaseBehaviour {
  readonly name: string | undefined
  abstract readonly acceptsCalls: boolean
  /** How long it gets to stop, unless its supervisor says otherwise. */
  readonly shutdownMs: number = DEFAULT_SHUTDOWN_MS

  constructor(name: string | undefined) {
    this.name = name
  }

  /** Runs as the process's first task. It must finish or fail `startup`, and must not throw. */
  abstract launch(actor: Actor, arg: unknown, startup: Startup): void
}

export interface LaunchOptions {
  name?: Name
  label?: string
  mailboxLimit?: number
  timeout?: number
  /** The process waits as a standby for its global name, and counts as started meanwhile. */
  standby?: boolean
}

/** Whoever waits for a start. */
export interface Starter extends Caller<ProcessId> {
  /** Runs `action` if the starter stops waiting, and perhaps also when it is answered. */
  onSettled?(action: () => void): void
}

export class Startup implements ExitHook, TimerHandler {
  readonly #actor: Actor
  readonly #exitHook: ListNode<ExitHook>
  #timer: Timer | undefined = undefined
  #timeoutMs: number
  #orphaned = false
  #caller: Caller<ProcessId> | undefined

  constructor(actor: Actor, caller: Caller<ProcessId>, timeoutMs: number) {
    this.#actor = actor
    this.#caller = caller
    this.#timeoutMs = timeoutMs
    this.#exitHook = actor.addExitHook(this)
  }

  /** Called after the name is registered. The registration has its own timeout and error. */
  startTimer(): void {
    if (this.#caller === undefined || !Number.isFinite(this.#timeoutMs)) return
    this.#timer ??= this.#actor.runtime.timers.after(this.#timeoutMs, this, !this.#actor.system)
  }

  /** The caller has stopped waiting. Sets a timeout, or a hung `init` would never free its name. */
  orphan(hasTimeout: boolean): void {
    if (this.#caller === undefined) return
    this.#orphaned = true
    if (hasTimeout) return
    this.#timeoutMs = ORPHAN_MS
    this.#timer = this.#actor.runtime.timers.after(ORPHAN_MS, this, false)
  }

  finish(): void {
    this.#close()?.resolve(this.#actor.pid)
  }

  /** Rejects the start or, if the starter already has its reply, crashes the process. */
  fail(error: unknown): void {
    if (this.#caller === undefined) this.#actor.crash(error)
    else this.#abandon(error, error)
  }

  onExit(reason: unknown): void {
    const { pid, runtime } = this.#actor
    const message = `${pid} ended with ${runtime.exitLog.describe(reason)} while it was starting`
    this.#abandon(new RookeryError('exited', message, { cause: reason }), reason)
  }

  fire(): void {
    const what = this.#actor.label ?? this.#actor.pid
    const message = `the start of ${what} timed out after ${this.#timeoutMs} ms`
    this.#abandon(new RookeryError('timeout', message), 'killed')
  }

  #abandon(error: unknown, reason: unknown): void {
    const actor = this.#actor
    const caller = this.#close()
    if (actor.parent !== undefined) actor.dropLink(actor.parent)
    // The log gets the reason only if no caller waits for it.
    if (this.#orphaned) actor.end(reason)
    else actor.endUnlogged(reason)
    // Through the run queue, so that a loop that retries a start cannot starve the node.
    actor.runtime.scheduler.defer(() => caller?.reject(error))
  }

  #close(): Caller<ProcessId> | undefined {
    const caller = this.#caller
    this.#caller = undefined
    this.#exitHook.remove()
    if (this.#timer !== undefined) this.#actor.runtime.timers.cancel(this.#timer)
    return caller
  }
}

/** `creator` and `parent` are as for `Runtime.create`. Nothing of the behaviour runs in this call. */
export function launch(
  runtime: Runtime,
  creator: BaseContext | undefined,
  behaviour: BaseBehaviour,
  arg: unknown,
  options: LaunchOptions,
  parent: Actor | undefined,
  caller: Starter,
): Actor {
  const { name, label = behaviour.name, mailboxLimit, timeout, standby = false } = options
  const actor = runtime.create(creator, parent, { label, mailboxLimit })
  actor.behaviour = behaviour
  const startup = new Startup(actor, caller, timeout ?? Number.POSITIVE_INFINITY)
  // A supervisor that ends stops its children itself.
  if (!standby) caller.onSettled?.(() => startup.orphan(timeout !== undefined))
  const begin = (): void =>
    runtime.scheduler.defer(() => {
      if (!actor.isLive()) return
      startup.startTimer()
      behaviour.launch(actor, arg, startup)
    })
  try {
    if (actor.topLevel && runtime.stopping) throw stopped('shutdown')
    const registering =
      name === undefined ? undefined : runtime.names.registerAtStart(actor, name, standby, timeout)
    if (registering === undefined) begin()
    else {
      registering.then(begin, (error) => startup.fail(error))
      if (standby) startup.finish()
    }
  } catch (error) {
    startup.fail(error)
  }
  return actor
}

export function checkBehaviour(name: string, value: unknown): BaseBehaviour {
  if (value instanceof BaseBehaviour) return value
  throw badArgument(name, 'a behaviour, as defineServer or defineProcess gives', value)
}

export function checkName(name: string, value: unknown): void {
  const [type, scope] = Array.isArray(value) && value.length === 3 ? value : []
  if (type !== 'n' || (scope !== 'l' && scope !== 'g')) {
    throw badArgument(name, "a name, ['n', 'l' or 'g', term]", value)
  }
}
