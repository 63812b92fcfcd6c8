// The public API below the applications. Those in apps/ import it, and index.ts adds the leader.

export { isPid, nodeOf } from './actor/pid.js'
export type {
  ActorNode,
  AnyBehaviour,
  AnyPid,
  ArgAnd,
  ArgOf,
  Behaviour,
  Body,
  CallOptions,
  Context,
  Key,
  KeyTo,
  Logger,
  Monitor,
  Name,
  NodeStatus,
  Pid,
  Process,
  ProcessInfo,
  Ref,
  RefTo,
  ResultOf,
  Self,
  Signal,
  SpawnOptions,
  StartOptions,
  Target,
  Term,
} from './actor/types.js'
export { type Child, type ChildOptions, child } from './behaviours/child.js'
export { fromMachine, type MachineApi, processOf } from './behaviours/machine.js'
export { defineProcess } from './behaviours/process.js'
export {
  type ApiOf,
  type Deferred,
  defer,
  fail,
  type Handlers,
  type Reply,
} from './behaviours/reply.js'
export { defineServer } from './behaviours/server.js'
export { defineSupervisor, type SupervisorApi } from './behaviours/supervisor.js'
export { RookeryError } from './env/errors.js'
export type { Group } from './groups/groups.js'
export * as groups from './groups/groups.js'
export type { Coordinator, NodeOptions } from './node/options.js'
export { startNode } from './node/start-node.js'
export * as registry from './registry/index.js'
export type { Write } from './registry/writes.js'
