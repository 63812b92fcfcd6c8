// The node as its processes see it. `node/` implements it.

import type { AnyPid, CallOptions, Context, Key, Logger, Process } from './types.js'

export interface ActorNode extends Context, AsyncDisposable {
  readonly name: string
  /** 'host:port', if it listens. */
  readonly address: string | undefined
  /** Writes to the node's log, and to its `logger`. */
  readonly log: Logger
  /** Runs `body` as a process: resolves with its result, rejects with what ended it. */
  run<T, M = unknown>(body: (self: Process<M>) => T | Promise<T>): Promise<T>
  /** Connects, and resolves with the other node's name. */
  connect(address: string): Promise<string>
  /** The other visible nodes that this one reaches now. */
  nodes(): string[]
  /** Resolves once the node is part of a cluster that can commit. */
  ready(options?: CallOptions): Promise<void>
  /** What this node knows now. Never waits. */
  status(): NodeStatus
  /** The processes that the program started here, oldest first. */
  processes(): ProcessInfo[]
  /**
   * Shuts top-level processes down, newest first; hands over names and leadership; frees every
   * handle.
   */
  stop(): Promise<void>
  /** Leaves the cluster permanently: hands over its vote and its data, and then stops. */
  decommission(): Promise<void>
}

export interface NodeStatus {
  cluster: string | undefined
  /** The node that leads coordination, if this node knows of one. */
  leader: string | undefined
  members: { name: string; address: string; state: 'up' | 'suspect' | 'down'; voter: boolean }[]
}

export interface ProcessInfo {
  pid: AnyPid
  label: string | undefined
  mailbox: number
  links: AnyPid[]
  keys: Key[]
}
