import type { Process } from '../../api.js'

export interface LeaderProcess extends Process {
  /** `token` is higher than every earlier leader's; `signal` aborts when leadership ends. */
  readonly term: { token: bigint; signal: AbortSignal }
  /** To `fromLeader` on every instance, once the change that goes with it is committed. */
  broadcast(message: unknown): void
}

export interface LeaderDefinition<S, L, H> {
  /** Instances of one name, on any nodes, share one leader and one state. */
  name: string
  initial: S
  /** Run on the leader, whichever instance was called. */
  leaderHandlers: L
  /** Run on the instance that was called, on its copy of the state. */
  handlers?: H
  elected?(draft: S, self: LeaderProcess): unknown
  surrendered?(state: Readonly<S>, self: Process): unknown
  /** On the leader: another instance came or went. */
  memberUp?(draft: S, node: string, self: LeaderProcess): unknown
  memberDown?(draft: S, node: string, self: LeaderProcess): unknown
  /** On the leader, instead of `info`. Timers set through a LeaderProcess end with its term. */
  leaderInfo?(draft: S, message: unknown, self: LeaderProcess): unknown
  /** On every instance, the leader's too: a broadcast, once its change is committed. */
  fromLeader?(state: Readonly<S>, message: unknown, self: Process): unknown
  info?(state: Readonly<S>, message: unknown, self: Process): unknown
}

export interface LeaderOptions {
  /** A worker follows the state and passes calls on, but never leads. Default 'candidate'. */
  role?: 'candidate' | 'worker'
}

type Handler<P> = (state: object, arg: unknown, self: P) => unknown

export type AnyLeader = LeaderDefinition<
  object,
  Record<string, Handler<LeaderProcess>>,
  Record<string, Handler<Process>>
>
