// The public types of processes and of their node. This folder and `node/` implement them.

/** What a node and a process can both do. Code outside any process uses the node. */
export interface Context {
  readonly node: ActorNode
  spawn<M = unknown>(body: Body<M>, options?: SpawnOptions): Pid<M>
  /** Starts a behaviour and resolves once its `init` has finished. */
  start<A, Api, M, Given = unknown>(
    behaviour: Behaviour<A, Api, M>,
    ...rest: ArgAnd<A, StartOptions<NoInfer<Api>> & Defined<Given, keyof StartOptions, 'on'>>
  ): Promise<Ref<Api, M>>
  /** Never waits. A key with many holders reaches them all; a dead or unknown target, none. */
  send<M>(to: Pid<M> | Key, message: NoInfer<M>): void
  /** 'noproc': no handler saw the call, even if it was queued, so it is safe to retry. */
  call<Api, K extends keyof Api>(
    to: Target<Api>,
    method: K,
    ...rest: ArgAnd<ArgOf<Api[K]>, CallOptions>
  ): Promise<ResultOf<Api[K]>>
  cast<Api, K extends keyof Api>(
    to: Target<Api>,
    method: K,
    ...rest: ArgAnd<ArgOf<Api[K]>, never>
  ): void
  /** Resolves once the mailbox or connection of `to` has room: back-pressure for fast producers. */
  drain(to: AnyPid): Promise<void>
  /** Sends an exit signal. 'kill' cannot be trapped. */
  exit(pid: AnyPid, reason: unknown): void
  /** For local pids. */
  isAlive(pid: AnyPid): boolean
  /** On the node's clock, which a simulation controls. */
  sleep(ms: number): Promise<void>
  /** The node's wall clock, which a simulation controls. */
  now(): number
  /** In [0, 1), from the node's random number generator, which a simulation seeds. */
  random(): number
}

export interface Process<M = unknown> extends Context, AsyncIterable<M | Signal> {
  readonly pid: Pid<M>
  /** Aborted when the process ends. Hand it to fetch, streams and timers. */
  readonly signal: AbortSignal
  trapExits: boolean
  receive(): Promise<M | Signal>
  receive(timeout: number): Promise<M | Signal | undefined>
  /** The oldest message that matches. The others stay, in order. */
  receive<T extends M | Signal>(match: (m: M | Signal) => m is T): Promise<T>
  receive<T extends M | Signal>(
    match: (m: M | Signal) => m is T,
    timeout: number,
  ): Promise<T | undefined>
  receive(match: (m: M | Signal) => boolean): Promise<M | Signal>
  receive(match: (m: M | Signal) => boolean, timeout: number): Promise<M | Signal | undefined>
  link(pid: AnyPid): void
  unlink(pid: AnyPid): void
  monitor(pid: AnyPid): Monitor
  /** After it returns, that monitor's messages are never received, even if they were queued. */
  demonitor(ref: Monitor): void
  /** NODE_UP for every node that is up now, then NODE_UP and NODE_DOWN as they happen. */
  monitorNodes(): Monitor
  /**
   * Cancelled when this process ends. After `cancel`, a message to itself is never received, even
   * if it was queued.
   */
  sendAfter<T>(ms: number, to: Pid<T> | Key, message: NoInfer<T>): { cancel(): void }
  /** Ends this process. In a server: after the running handler has replied and `terminate` has run. */
  stop(reason?: unknown): void
}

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
  /** Stops top-level processes, newest first; hands over names and leadership; frees handles. */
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

/** A process of any message type. */
export type Self = Context & { readonly pid: AnyPid }
export type Body<M> = (self: Process<M>) => unknown

export interface SpawnOptions {
  /** Nothing is linked unless this says so. */
  link?: boolean
  /** Past this many queued messages the process ends with 'mailboxFull'. Default 5,000,000. */
  mailboxLimit?: number
  /** Names the process in logs and listings. */
  label?: string
}

export interface StartOptions<Api = unknown> extends SpawnOptions {
  name?: Name<Api>
  /** Another node, which must expose the behaviour. */
  on?: string
  /** How long `init` may take. Default: no limit. */
  timeout?: number
}

export interface CallOptions {
  /** Default 5000; for what must outlast a failover, three leases. */
  timeout?: number
  signal?: AbortSignal
}

export interface AnyPid {
  readonly __pid: true
}
/** On one node, one process is one value: `===` and Map keys work, also after a trip over the wire. */
export type Pid<M = unknown> = AnyPid & { readonly __accepts?: (message: M) => void }
export type Ref<Api, M = unknown> = Pid<M> & { readonly __api?: Api }
export type Target<Api> = Ref<Api, never> | Key<Api>
export type RefTo<B> = B extends Behaviour<never, infer Api, infer M> ? Ref<Api, M> : never

/** Compared by structure: key order in objects is ignored, and 1, '1' and 1n all differ. */
export type Term =
  | string
  | number
  | bigint
  | boolean
  | null
  | AnyPid
  | Uint8Array
  | readonly Term[]
  | { readonly [key: string]: Term }

/**
 * [type, scope, term]. Types: n unique name, p property, c counter, a sum of the counters of that
 * term, r resource, rc count of the resources of that term. Scopes: l this node, g the cluster.
 */
export type Key<Api = unknown> = readonly [
  type: 'n' | 'p' | 'c' | 'a' | 'r' | 'rc',
  scope: 'l' | 'g',
  term: Term,
] & { readonly __api?: Api }
export type Name<Api = unknown, S extends Key[1] = Key[1]> = readonly ['n', S, Term] & {
  readonly __api?: Api
}
export type KeyTo<B, S extends Key[1] = Key[1]> =
  B extends Behaviour<never, infer Api, never> ? Name<Api, S> : never

export interface Monitor {
  readonly __monitor: true
}

export type Signal =
  | { type: 'EXIT'; pid: AnyPid; reason: unknown }
  | { type: 'DOWN'; ref: Monitor; pid: AnyPid; reason: unknown }
  | { type: 'NODE_UP' | 'NODE_DOWN'; ref: Monitor; node: string }
  | { type: 'REGISTERED' | 'UNREGISTERED'; ref: Monitor; key: Key; pid: AnyPid }
  | { type: 'JOINED' | 'LEFT'; ref: Monitor; group: Term; pids: AnyPid[] }

export interface Behaviour<A, Api, M = unknown> {
  readonly __behaviour?: (arg: A, message: M) => Api
  readonly name: string | undefined
}
export type AnyBehaviour = Behaviour<never, unknown, never>

export type Logger = Record<
  'debug' | 'info' | 'warn' | 'error',
  (fields: object, message: string) => void
>

/** Checks a caller's options: every key is in `Known`, and none in `Names` is `undefined`. */
export type Defined<Given, Known, Names = Known> = {
  [K in keyof Given]: K extends Names
    ? NonNullable<unknown> | null
    : K extends Known
      ? unknown
      : never
}

export type ArgOf<F> = F extends (...args: infer P) => unknown
  ? P extends []
    ? void
    : P[0]
  : never
export type ResultOf<F> = F extends (...args: never[]) => infer R ? R : never
export type ArgAnd<A, O> = undefined extends A ? [arg?: A, options?: O] : [arg: A, options?: O]
