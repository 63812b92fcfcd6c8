import type { Env } from '../env/env.js'
import { Actor } from './actor.js'
import { ListNode } from './collections/linked-list.js'
import { WeakTable } from './collections/weak-table.js'
import type { BaseContext } from './context.js'
import { ExitLog } from './exits/exit-log.js'
import { Origin, type ProcessId } from './pid.js'
import type { Names, Router, Tap } from './ports.js'
import { Aborts } from './scheduling/aborts.js'
import { AsyncContext } from './scheduling/async-context.js'
import { Scheduler } from './scheduling/scheduler.js'
import { Timers } from './scheduling/timers.js'
import type { ActorNode, Key, Logger, SpawnOptions } from './types.js'

type ServiceClass<T> = abstract new (...args: never[]) => T

/** What the processes of one node share. */
export class Runtime {
  readonly asyncContext = new AsyncContext()
  readonly env: Env
  readonly log: Logger
  readonly exitLog = new ExitLog(this)
  readonly origin: Origin
  /** The sender of exit signals that come from outside any process. It is never alive. */
  readonly pid: ProcessId
  readonly scheduler: Scheduler
  readonly timers: Timers
  readonly aborts = new Aborts()
  /** The processes that have not ended, oldest first. */
  readonly actors = new ListNode<Actor>()
  actorsMade = 0
  subscriptionsMade = 0
  crashes = 0
  restarts = 0
  /** From the moment `stop` is called, the node takes no new top-level process. */
  stopping = false
  tap: Tap | undefined = undefined
  // `node/` sets these before any process runs.
  node!: ActorNode
  names!: Names
  router!: Router
  readonly #origins = new WeakTable<string, Origin>()
  readonly #services = new Map<ServiceClass<unknown>, unknown>()

  constructor(env: Env, name: string, log: Logger) {
    const clock = this.asyncContext.bindClock(env.clock)
    this.env = { ...env, clock }
    this.log = this.asyncContext.bindLogger(log)
    this.origin = new Origin(name, env.uniqueId())
    this.#origins.set(this.origin.incarnation, this.origin)
    this.pid = this.origin.pid(0)
    this.scheduler = new Scheduler(clock, this.asyncContext)
    this.timers = new Timers(clock, this.scheduler)
  }

  /** Creates a process with no body, linked to `parent`, and top-level unless a process made it. */
  create(
    creator: BaseContext | undefined,
    parent: Actor | undefined,
    options?: SpawnOptions,
  ): Actor {
    const actor = new Actor(this, creator?.system ?? false, options)
    actor.topLevel = creator?.actor === undefined
    if (parent !== undefined) {
      actor.parent = parent.pid
      actor.addLink(parent.pid)
      parent.addLink(actor.pid)
    }
    return actor
  }

  /** With `force`, it does not throw 'overloaded'. */
  send(to: ProcessId, message: unknown, force?: boolean): void {
    const pid = this.adopt(to)
    if (pid.origin !== this.origin) this.router.send(pid, message, force)
    else pid.actor?.deliver(message)
  }

  /** Sends to adopted pids. A message that cannot be encoded for the remote ones reaches nobody. */
  sendAll(to: readonly ProcessId[], message: unknown): void {
    const { origin } = this
    const remote: ProcessId[] = []
    for (const pid of to) if (pid.origin !== origin) remote.push(pid)
    if (remote.length > 0) this.router.multicast(remote, message)
    for (const pid of to) pid.actor?.deliver(message)
  }

  /** A send to a name can throw 'overloaded', as one to its holder's pid can. */
  sendToHolders(key: Key, holders: readonly ProcessId[], message: unknown, force?: boolean): void {
    if (key[0] !== 'n') this.sendAll(holders, message)
    else if (holders[0] !== undefined) this.send(holders[0], message, force)
  }

  originOf(name: string, incarnation: string): Origin {
    const known = this.#origins.get(incarnation)
    return known ?? this.#origins.set(incarnation, new Origin(name, incarnation, this.origin))
  }

  /** Returns this node's object for `pid`, which may belong to another node in this OS process. */
  adopt(pid: ProcessId): ProcessId {
    return pid.origin.knownTo === this.origin ? pid : this.#adoptForeign(pid)
  }

  #adoptForeign(pid: ProcessId): ProcessId {
    const { origin } = pid
    const known = this.originOf(origin.name, origin.incarnation)
    origin.share(pid)
    return known.pid(pid.id)
  }

  /** Registers a later layer's service, so that any context of this node can reach it. */
  provide<T>(kind: ServiceClass<T>, service: T): T {
    this.#services.set(kind, service)
    return service
  }

  /** Returns a service, which is created on first use. */
  demand<T>(kind: new (runtime: Runtime) => T): T {
    return this.lookUp(kind) ?? this.#makeService(kind)
  }

  #makeService<T>(kind: new (runtime: Runtime) => T): T {
    return this.asyncContext.run(() => this.provide(kind, new kind(this)))
  }

  /** Returns a service only if it exists, for a tool that must not start what it inspects. */
  lookUp<T>(kind: ServiceClass<T>): T | undefined {
    return this.#services.get(kind) as T | undefined
  }

  service<T>(kind: ServiceClass<T>): T {
    const service = this.lookUp(kind)
    if (service === undefined) throw new Error(`this node has no ${kind.name}`)
    return service
  }
}
