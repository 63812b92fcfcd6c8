// What the processes of two nodes have with each other while one connection lasts: calls, starts,
// links and monitors. All of it ends with the connection, each once, with 'noconnection'.

import type { Actor } from '../../actor/actor.js'
import type { ListNode } from '../../actor/collections/linked-list.js'
import type { BaseBehaviour, LaunchOptions } from '../../actor/launch.js'
import { Request } from '../../actor/mailbox.js'
import type { ProcessId } from '../../actor/pid.js'
import type { Caller, ExitObserver } from '../../actor/ports.js'
import type { Runtime } from '../../actor/runtime.js'
import type { Wait } from '../../actor/scheduling/wait.js'
import type { ProcessMonitor } from '../../actor/subscription.js'
import { portable } from '../../codec/codec.js'
import { damaged } from '../../codec/tokens.js'
import { RookeryError } from '../../env/errors.js'
import type { Connection } from '../transport/connection.js'
import type { Recipient } from '../transport/receive-buffer.js'
import { Kind } from '../transport/wire.js'
import { type Lingering, outlastCall, RemoteCaller } from './calls.js'
import { RemoteLinks } from './links.js'
import { RefTable } from './ref-table.js'
import { PendingStart, serveStart } from './starts.js'

export class Session implements Recipient {
  readonly connection: Connection
  readonly links: RemoteLinks
  readonly #runtime: Runtime
  readonly #exposed: ReadonlyMap<string, BaseBehaviour>
  readonly #callers = new RefTable<Caller>()
  readonly #monitors = new RefTable<ProcessMonitor>()
  /** The peer's monitors of processes here. */
  readonly #watchers = new Map<number, ListNode<ExitObserver>>()
  readonly #lingering: Lingering = new Map()
  /** The processes that the peer is starting here. Nobody else has their pids yet. */
  readonly #starting = new Set<Actor>()
  /** Runs of messages to one process are common, and finding a pid by its number is slow. */
  #lastTarget: ProcessId

  constructor(
    runtime: Runtime,
    connection: Connection,
    exposed: ReadonlyMap<string, BaseBehaviour>,
  ) {
    this.#runtime = runtime
    this.connection = connection
    this.#exposed = exposed
    this.links = new RemoteLinks(connection)
    this.#lastTarget = runtime.pid
  }

  /** Whether a process here would be told if the connection were lost. */
  get awaited(): boolean {
    return this.#callers.size > 0 || this.#monitors.size > 0 || this.links.any
  }

  call(to: ProcessId, method: string, arg: unknown, wait: Wait): void {
    const ref = this.#callers.add(wait)
    wait.onSettled(() => this.#callers.take(ref))
    this.connection.send(Kind.request, to.id, ref, method, arg, 'arg')
  }

  start(
    behaviour: BaseBehaviour,
    arg: unknown,
    options: LaunchOptions,
    parent: Actor | undefined,
    wait: Wait<ProcessId>,
  ): void {
    const start = new PendingStart(this.#runtime, this.connection, this.links, parent, wait)
    const ref = this.#callers.add(start)
    try {
      start.ask(ref, behaviour, arg, options)
    } catch (error) {
      this.#callers.take(ref)
      throw error
    }
  }

  monitor(to: ProcessId, monitor: ProcessMonitor): void {
    const ref = this.#monitors.add(monitor)
    this.connection.send(Kind.monitor, to.id, ref)
    monitor.onEnd(() => {
      if (this.#monitors.take(ref)) this.connection.send(Kind.demonitor, 0, ref)
    })
  }

  receive(kind: number, target: number, ref: number, detail: unknown, value: unknown): void {
    if (kind === Kind.send) this.#deliver(target, value)
    else if (kind === Kind.request) this.#request(target, ref, detail, value)
    else if (kind === Kind.resolve) this.#callers.take(ref)?.resolve(value)
    else this.#signal(kind, target, ref, detail, value)
  }

  /** Ends one call, link or monitor a step. */
  *lost(): Generator<void> {
    const message = `the connection to ${this.connection.peer.name} was lost`
    const error = new RookeryError('noconnection', message)
    for (const watcher of this.#watchers.values()) yield watcher.remove()
    for (const caller of this.#callers.takeAll()) yield caller.reject(error)
    for (const over of this.#lingering.values()) yield over()
    yield* this.links.lost()
    for (const actor of this.#starting)
      if (actor.parent === undefined) yield actor.end('noconnection')
    for (const monitor of this.#monitors.takeAll()) yield monitor.down('noconnection')
    this.#watchers.clear()
  }

  #signal(kind: number, target: number, ref: number, detail: unknown, value: unknown): void {
    const { links } = this
    switch (kind) {
      case Kind.multicast:
        if (!Array.isArray(detail)) throw damaged('a list of processes')
        for (const id of detail) this.#deliver(id, value)
        break
      case Kind.reject:
        this.#callers.take(ref)?.reject(value)
        break
      case Kind.outlast:
        outlastCall(this.connection, this.#callers, ref, value)
        break
      case Kind.withdraw:
        this.#lingering.get(ref)?.()
        this.#lingering.delete(ref)
        break
      case Kind.exit:
        this.#own(target).actor?.signalExit(this.#theirs(ref), value, false)
        break
      case Kind.link:
        links.linkArrived(this.#own(target), this.#theirs(ref))
        break
      case Kind.linkEnded:
        links.endArrived(this.#own(target), this.#theirs(ref), value)
        break
      case Kind.unlink:
        links.unlinkArrived(this.#own(target), this.#theirs(ref), detail)
        break
      case Kind.unlinked:
        links.unlinkAcknowledged(target, ref, detail)
        break
      case Kind.monitor:
        this.#watch(this.#own(target).actor, ref)
        break
      case Kind.demonitor:
        this.#unwatch(ref)
        break
      case Kind.down:
        this.#monitors.take(ref)?.down(value)
        break
      case Kind.start:
        this.#launch(target, ref, detail, value)
        break
      case Kind.starting: {
        const start = this.#callers.get(ref)
        if (start instanceof PendingStart) start.starting(this.#theirs(target))
        break
      }
      default:
        throw damaged('a known kind of record')
    }
  }

  #own(id: number): ProcessId {
    if (id !== this.#lastTarget.id) {
      // A pid that was made for a future number would stand in for the real one.
      if (!(Number.isInteger(id) && id <= this.#runtime.actorsMade))
        throw damaged('a known process')
      this.#lastTarget = this.#runtime.origin.pid(id)
    }
    return this.#lastTarget
  }

  #theirs(id: number): ProcessId {
    return this.connection.peer.origin.pid(id)
  }

  #deliver(target: number, message: unknown): void {
    if (message === undefined) throw damaged('a message')
    this.#own(target).actor?.deliver(message)
  }

  #request(target: number, ref: number, method: unknown, arg: unknown): void {
    if (typeof method !== 'string') throw damaged('the name of a method')
    const pid = this.#own(target)
    const { actor } = pid
    const caller = ref === 0 ? undefined : new RemoteCaller(this.connection, ref, this.#lingering)
    if (actor !== undefined) actor.request(new Request(method, arg, caller))
    else caller?.reject(new RookeryError('noproc', `${pid} has ended`))
  }

  #watch(actor: Actor | undefined, ref: number): void {
    const down = (reason: unknown): void => {
      this.#watchers.delete(ref)
      this.connection.send(Kind.down, 0, ref, undefined, portable(reason))
    }
    this.#unwatch(ref)
    if (actor === undefined) down('noproc')
    else this.#watchers.set(ref, actor.observe({ down }))
  }

  #unwatch(ref: number): void {
    this.#watchers.get(ref)?.remove()
    this.#watchers.delete(ref)
  }

  #launch(parentId: number, ref: number, request: unknown, arg: unknown): void {
    const caller = new RemoteCaller(this.connection, ref, this.#lingering)
    const actor = serveStart(this.#runtime, this.#exposed, request, arg, caller, this.#starting)
    if (actor === undefined || actor.ending !== undefined) return
    this.#runtime.origin.share(actor.pid)
    if (parentId !== 0) {
      actor.parent = this.#theirs(parentId)
      this.links.add(actor, actor.parent)
    }
    this.connection.send(Kind.starting, actor.pid.id, ref)
  }
}
