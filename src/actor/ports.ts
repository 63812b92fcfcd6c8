// The interfaces through which processes use later layers. `node/` provides the implementations.

import type { Actor } from './actor.js'
import type { BaseBehaviour, LaunchOptions } from './launch.js'
import type { Request } from './mailbox.js'
import type { ProcessId } from './pid.js'
import type { Wait } from './scheduling/wait.js'
import type { ProcessMonitor, Subscription } from './subscription.js'
import type { Key, Name } from './types.js'

/** Releases something that a process holds, at the moment the process ends. */
export interface ExitHook {
  /** Runs before any link or monitor is notified. It must not throw. */
  onExit(reason: unknown): void
}

/** Is notified that a process has ended, after every message that the process sent. */
export interface ExitObserver {
  down(reason: unknown): void
}

/** Whoever waits for the outcome of a call or a start. */
export interface Caller<T = unknown> {
  resolve(value: T): void
  reject(error: unknown): void
  /**
   * For a call that needs a quorum: replaces the default timeout, and has `onTimeout` settle the
   * call when it expires. `onSettled` runs once the caller has stopped waiting.
   */
  extendTimeout?(defaultTimeoutMs: number, onTimeout: () => void, onSettled: () => void): void
}

/** Checked whenever a process is about to act, as by a lock holder's lease. */
export interface Guard {
  /** Whether `actor` may still act. If not, this has ended it. */
  permits(actor: Actor): boolean
}

/** A behaviour that takes a process's messages itself, with no receive loop. */
export interface Dispatcher {
  /** Handles at most `budget` messages, and returns how many it did. */
  run(budget: number): number
  /** Returns true if it handles this call or cast now, so that it is not queued. */
  divert?(request: Request): boolean
  /** Implements `self.stop`. */
  stop(reason: unknown): void
  /** Returns true if it handles this exit signal. It is never called for a kill. */
  intercept(from: ProcessId, reason: unknown, linked: boolean): boolean
  /** The process has ended, and its exit hooks have run. */
  ended(reason: unknown): void
}

/** Resolves and registers names. Keys come unchecked from users. */
export interface Names {
  /** The holder that a call to `key` goes to. */
  where(key: Key): ProcessId | undefined
  holders(key: Key): readonly ProcessId[]
  /** Throws `badArgument` unless `key` is a key. */
  check(key: unknown): void
  /**
   * Registers a starting process, and returns a promise only if that takes time. A `standby` waits,
   * with no timeout, until it gets the global name.
   */
  registerAtStart(
    actor: Actor,
    name: Name,
    standby: boolean,
    timeout?: number,
  ): Promise<void> | undefined
  /** Resolves once `where` is up to date for these global names, which `node` has reported. */
  refresh(names: readonly Name[], node: string, timeout?: number): Promise<void>
  keysOf(actor: Actor): Key[]
  /** The terms of the global names that `actor` holds. */
  globalNamesOf(actor: Actor): unknown[]
}

/**
 * Reaches processes on other nodes. Every pid has been through `Runtime.adopt`. A value that cannot
 * be encoded throws, and nothing is sent. Signals to a node that is not connected are dropped, and
 * a call, link or monitor to it ends with 'noconnection'.
 */
export interface Router {
  /** With `force`, it does not throw 'overloaded'. */
  send(to: ProcessId, message: unknown, force?: boolean): void
  /** Sends one copy per node. An overloaded node does not keep the message from the others. */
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

/** For tracing: sees each local message, and the argument of each call and cast. */
export interface Tap {
  sent(to: Actor, value: unknown): void
  received(by: Actor, value: unknown, request?: Request): void
}
