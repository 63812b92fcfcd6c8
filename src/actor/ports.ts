// What processes need from later layers. `node/` plugs the implementations in.

import type { Actor } from './actor.js'
import type { BaseBehaviour, LaunchOptions } from './launch.js'
import type { Request } from './mailbox.js'
import type { ProcessId } from './pid.js'
import type { Wait } from './scheduling/wait.js'
import type { ProcessMonitor, Subscription } from './subscription.js'
import type { Key, Name } from './types.js'

/** Something that a process holds, and that is let go of at the moment it ends. */
export interface ExitHook {
  /** Runs before anyone hears of the end. It must not throw. */
  onExit(reason: unknown): void
}

/** Hears that a process has ended, after everything that the process sent. */
export interface ExitObserver {
  down(reason: unknown): void
}

/** Whoever waits for the outcome of a call or a start. */
export interface Caller<T = unknown> {
  resolve(value: T): void
  reject(error: unknown): void
  /**
   * For a call that turns out to need a majority: a longer default timeout, and `expiry` to give
   * the verdict when that runs out. `over` is called once the caller waits no more.
   */
  extendTimeout?(defaultTimeoutMs: number, expiry: () => void, over: () => void): void
}

/** Asked whenever a process is about to act. One that says no has ended the process. */
export interface Guard {
  /** Ends `actor` if it may act no more. */
  permits(actor: Actor): boolean
}

/** A behaviour that takes a process's messages itself, with no receive loop. */
export interface Dispatcher {
  /** Handles at most `budget` messages, and returns how many it did. */
  run(budget: number): number
  /** Whether it takes charge of this call or cast at once, instead of having it queued. */
  divert?(request: Request): boolean
  /** `self.stop`. */
  stop(reason: unknown): void
  /** Whether it takes charge of this exit signal. It is never offered a kill. */
  intercept(from: ProcessId, reason: unknown, linked: boolean): boolean
  /** The process has ended, and its ties have been released. */
  ended(reason: unknown): void
}

/** Resolves and claims names. Keys come unchecked from users. */
export interface Names {
  /** The holder that a call to `key` goes to. */
  where(key: Key): ProcessId | undefined
  holders(key: Key): readonly ProcessId[]
  /** Throws `badArgument` unless `key` is a key. */
  check(key: unknown): void
  /**
   * Registers a process that is starting. Returns a promise only if that takes time. A `patient`
   * claim to a global name waits, without limit, until it is this process's turn.
   */
  registerAtStart(
    actor: Actor,
    name: Name,
    patient: boolean,
    timeout?: number,
  ): Promise<void> | undefined
  /** Resolves once `where` is current for these global names, of which `node` has told this one. */
  refresh(names: readonly Name[], node: string, timeout?: number): Promise<void>
  keysOf(actor: Actor): Key[]
  /** The terms of the global names that `actor` holds. */
  globalNamesOf(actor: Actor): unknown[]
}

/**
 * Reaches processes on other nodes. Every pid has been through `Runtime.adopt`. What cannot travel
 * throws, and nothing is sent. Signals to a node that is not connected are dropped, and a call,
 * link or monitor to it ends with 'noconnection'.
 */
export interface Router {
  /** With `force`, it does not throw 'overloaded'. */
  send(to: ProcessId, message: unknown, force?: boolean): void
  /** Crosses the wire once per node. One overloaded node does not keep it from the others. */
  multicast(to: readonly ProcessId[], message: unknown): void
  cast(to: ProcessId, method: string, arg: unknown, force?: boolean): void
  call(to: ProcessId, method: string, arg: unknown, wait: Wait): void
  /** `parent` is the process to link the new one to. */
  start(
    node: string,
    behaviour: BaseBehaviour,
    arg: unknown,
    options: LaunchOptions,
    parent: Actor | undefined,
    wait: Wait<ProcessId>,
  ): void
  /** Resolves `wait` once the connection to the pid's node has room. */
  drain(to: ProcessId, wait: Wait<void>): void
  exit(from: ProcessId, to: ProcessId, reason: unknown): void
  /** `from` has added the link on its side. */
  link(from: Actor, to: ProcessId): void
  unlink(from: Actor, to: ProcessId): void
  /** `from` has ended while linked to `to`. Never throws, whatever the reason holds. */
  linkEnded(from: Actor, to: ProcessId, reason: unknown): void
  monitor(to: ProcessId, monitor: ProcessMonitor): void
  monitorNodes(subscription: Subscription): void
}

/** Sees each local message, and the argument of each call and cast. */
export interface Tap {
  sent(to: Actor, value: unknown): void
  received(by: Actor, value: unknown, request?: Request): void
}
