// The calls, starts, links and monitors between two nodes over one connection. When the connection
// is lost, each of them ends exactly once, with 'noconnection'.

import type { Actor } from '../../actor/actor.js'
import type { ListNode } from '../../actor/collections/linked-list.js'
import type { BaseBehaviour } from '../../actor/launch.js'
import { Request } from '../../actor/mailbox.js'
import type { ProcessId } from '../../actor/pid.js'
import type { Caller, ExitObserver } from '../../actor/ports.js'
import type { Wait } from '../../actor/scheduling/wait.js'
import type { ProcessMonitor } from '../../actor/subscription.js'
import { portable } from '../../codec/codec.js'
import { damaged } from '../../codec/tokens.js'
import { RookeryError } from '../../env/errors.js'
import type { Connection } from '../transport/connection.js'
import type { RecordHandler } from '../transport/receive-buffer.js'
import { Kind } from '../transport/wire.js'
import { extendCallTimeout, RemoteCaller } from './calls.js'
import { RemoteLinks } from './links.js'
import { RefTable } from './ref-table.js'
import { PendingStart, serveStart } from './starts.js'

export class PeerSession implements RecordHandler {
  readonly connection: Connection
  readonly links: RemoteLinks
  /** The behaviours that the peer may start here, by name. */
  readonly exposed: ReadonlyMap<string, BaseBehaviour>
  /** This node's calls and starts that the peer has not answered. */
  readonly callers = new RefTable<Caller>()
  /** By ref, what to run if the peer cancels a start or an extended call, or is lost. */
  readonly cancelHandlers = new Map<number, () => void>()
  /** Processes that the peer is starting here, until the start is answered. */
  readonly starting = new Set<Actor>()
  readonly #monitors = new RefTable<ProcessMonitor>()
  /** The peer's monitors of processes here. */
  readonly #peerMonitors = new Map<number, ListNode<ExitObserver>>()
  /** A cache: consecutive messages often go to one process, and looking a pid up by id is slow. */
  #lastTarget: ProcessId

  constructor(connection: Connection, exposed: ReadonlyMap<string, BaseBehaviour>) {
    this.connection = connection
    this.exposed = exposed
    this.links = new RemoteLinks(connection)
    this.#lastTarget = connection.runtime.pid
  }

  /** Whether a process here would be told if the connection were lost. */
  get awaited(): boolean {
    return this.callers.size > 0 || this.#monitors.size > 0 || this.links.size > 0
  }

  call(to: ProcessId, method: string, arg: unknown, wait: Wait): void {
    const ref = this.callers.add(wait)
    wait.onSettled(() => this.callers.take(ref))
    this.connection.send(Kind.request, to.id, ref, method, arg, 'arg')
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
    else if (kind === Kind.resolve) this.callers.take(ref)?.resolve(value)
    else this.#signal(kind, target, ref, detail, value)
  }

  /** Ends every call, link and monitor with 'noconnection', one in each step. */
  *lost(): Generator<void> {
    const message = `the connection to ${this.connection.peer.name} was lost`
    const error = new RookeryError('noconnection', message)
    for (const monitor of this.#peerMonitors.values()) yield monitor.remove()
    for (const caller of this.callers.takeAll()) yield caller.reject(error)
    for (const onCancel of this.cancelHandlers.values()) yield onCancel()
    yield* this.links.lost()
    for (const actor of this.starting)
      if (actor.parent === undefined) yield actor.end('noconnection')
    for (const monitor of this.#monitors.takeAll()) yield monitor.down('noconnection')
    this.#peerMonitors.clear()
  }

  #signal(kind: number, target: number, ref: number, detail: unknown, value: unknown): void {
    const { links } = this
    switch (kind) {
      case Kind.multicast:
        if (!Array.isArray(detail)) throw damaged('a list of processes')
        for (const id of detail) this.#deliver(id, value)
        break
      case Kind.reject:
        this.callers.take(ref)?.reject(value)
        break
      case Kind.extendTimeout:
        extendCallTimeout(this, ref, value)
        break
      case Kind.cancel:
        this.cancelHandlers.get(ref)?.()
        this.cancelHandlers.delete(ref)
        break
      case Kind.exit:
        this.#localPid(target).actor?.signalExit(this.#remotePid(ref), value, false)
        break
      case Kind.link:
        links.linkArrived(this.#localPid(target), this.#remotePid(ref))
        break
      case Kind.linkEnded:
        links.exitArrived(this.#localPid(target), this.#remotePid(ref), value)
        break
      case Kind.unlink:
        links.unlinkArrived(this.#localPid(target), this.#remotePid(ref), detail)
        break
      case Kind.unlinked:
        links.unlinkAcknowledged(target, ref, detail)
        break
      case Kind.monitor:
        this.#addPeerMonitor(this.#localPid(target).actor, ref)
        break
      case Kind.demonitor:
        this.#removePeerMonitor(ref)
        break
      case Kind.down:
        this.#monitors.take(ref)?.down(value)
        break
      case Kind.start:
        serveStart(this, target, ref, detail, value)
        break
      case Kind.starting: {
        const start = this.callers.get(ref)
        if (start instanceof PendingStart) start.starting(this.#remotePid(target))
        break
      }
      default:
        throw damaged('a known kind of record')
    }
  }

  #localPid(id: number): ProcessId {
    if (id === this.#lastTarget.id) return this.#lastTarget
    const { actorsMade, origin } = this.connection.runtime
    // A pid object created for an id not yet allocated would later shadow the real process's pid.
    if (!(Number.isInteger(id) && id <= actorsMade)) throw damaged('a known process')
    this.#lastTarget = origin.pid(id)
    return this.#lastTarget
  }

  #remotePid(id: number): ProcessId {
    return this.connection.peer.origin.pid(id)
  }

  #deliver(target: number, message: unknown): void {
    if (message === undefined) throw damaged('a message')
    this.#localPid(target).actor?.deliver(message)
  }

  #request(target: number, ref: number, method: unknown, arg: unknown): void {
    if (typeof method !== 'string') throw damaged('the name of a method')
    const pid = this.#localPid(target)
    const { actor } = pid
    const caller = ref === 0 ? undefined : new RemoteCaller(this, ref)
    if (actor !== undefined) actor.request(new Request(method, arg, caller))
    else caller?.reject(new RookeryError('noproc', `${pid} has ended`))
  }

  #addPeerMonitor(actor: Actor | undefined, ref: number): void {
    const down = (reason: unknown): void => {
      this.#peerMonitors.delete(ref)
      this.connection.send(Kind.down, 0, ref, undefined, portable(reason))
    }
    this.#removePeerMonitor(ref)
    if (actor === undefined) down('noproc')
    else this.#peerMonitors.set(ref, actor.observe({ down }))
  }

  #removePeerMonitor(ref: number): void {
    this.#peerMonitors.get(ref)?.remove()
    this.#peerMonitors.delete(ref)
  }
}
