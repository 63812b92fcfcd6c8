// Routes signals to processes on other nodes. A pid's origin (node name and incarnation) selects
// the connection, so a pid of an earlier incarnation never reaches a process of a later one.

import type { Actor } from '../../actor/actor.js'
import type { BaseBehaviour, LaunchOptions } from '../../actor/launch.js'
import type { Origin, ProcessId } from '../../actor/pid.js'
import type { Router } from '../../actor/ports.js'
import type { Wait } from '../../actor/scheduling/wait.js'
import type { ProcessMonitor, Subscription } from '../../actor/subscription.js'
import { checkValue, portable } from '../../codec/codec.js'
import { quote, RookeryError } from '../../env/errors.js'
import type { Peer } from '../peers.js'
import { type Connection, OVERLOAD_BYTES } from '../transport/connection.js'
import type { Mesh, MeshObserver } from '../transport/mesh.js'
import { Kind } from '../transport/wire.js'
import { PeerSession } from './session.js'
import { PendingStart } from './starts.js'

const MAX_FORMER_PEERS = 1024
/** Each broken link may end a process, so breaking very many in one task would stall the node. */
const CLEANUP_STEPS = 256

export class RemoteRouter implements Router, MeshObserver {
  readonly #mesh: Mesh
  readonly #exposed: ReadonlyMap<string, BaseBehaviour>
  readonly #sessions = new Map<Origin, PeerSession>()
  /** By node name, the remaining cleanup steps of a lost connection. */
  readonly #cleanups = new Map<string, Generator<void>>()
  /** The incarnations that were connected lately, oldest first. */
  readonly #former = new Set<string>()
  readonly #subscriptions = new Set<Subscription>()

  constructor(mesh: Mesh, exposes: readonly BaseBehaviour[]) {
    this.#mesh = mesh
    this.#exposed = new Map(exposes.map((behaviour) => [behaviour.name as string, behaviour]))
  }

  /** The visible nodes that are connected. */
  nodes(): string[] {
    const peers = [...this.#sessions.values()].map(({ connection }) => connection.peer)
    return peers.flatMap(({ name, hidden }) => (hidden ? [] : name)).sort()
  }

  send(to: ProcessId, message: unknown, force?: boolean): void {
    const session = force ? this.#sessions.get(to.origin) : this.#checkedSession(to.origin)
    if (session === undefined) checkValue(message, 'message')
    else session.connection.send(Kind.send, to.id, 0, undefined, message, 'message')
  }

  /** Disconnects an overloaded node instead of skipping it, so that no message is lost silently. */
  multicast(to: readonly ProcessId[], message: unknown): void {
    const targets = new Map<Origin, number[]>()
    for (const { origin, id } of to) {
      const ids = targets.get(origin)
      if (ids === undefined) targets.set(origin, [id])
      else ids.push(id)
    }
    let checked = false
    for (const [origin, ids] of targets) {
      const connection = this.#sessions.get(origin)?.connection
      if (!connection?.open) continue
      connection.send(Kind.multicast, 0, 0, ids, message, 'message')
      checked = true
      if (connection.data.unsent >= OVERLOAD_BYTES) {
        connection.closeDeferred('the node does not keep up with what is published to it')
      }
    }
    if (!checked) checkValue(message, 'message')
  }

  cast(to: ProcessId, method: string, arg: unknown, force?: boolean): void {
    const session = force ? this.#sessions.get(to.origin) : this.#checkedSession(to.origin)
    if (session === undefined) checkValue(arg, 'arg')
    else session.connection.send(Kind.request, to.id, 0, method, arg, 'arg')
  }

  call(to: ProcessId, method: string, arg: unknown, wait: Wait): void {
    const session = this.#checkedSession(to.origin)
    if (session !== undefined) session.call(to, method, arg, wait)
    else if (this.#unreachableReason(to) !== 'noproc') throw this.#notConnected(to.node)
    else throw new RookeryError('noproc', `${to} has ended`)
  }

  start(
    node: string,
    behaviour: BaseBehaviour,
    arg: unknown,
    options: LaunchOptions,
    parent: Actor | undefined,
    wait: Wait<ProcessId>,
  ): void {
    const origin = this.#mesh.connections.get(node)?.peer.origin
    const session = origin && this.#checkedSession(origin)
    if (session === undefined) throw this.#notConnected(node)
    new PendingStart(session, parent, wait).send(behaviour, arg, options)
  }

  drain(to: ProcessId, wait: Wait<void>): void {
    const lane = this.#sessions.get(to.origin)?.connection.data
    if (lane === undefined || lane.hasRoom || wait.settled) wait.resolve()
    else wait.onSettled(lane.awaitRoom(() => wait.resolve()))
  }

  exit(from: ProcessId, to: ProcessId, reason: unknown): void {
    const connection = this.#sessions.get(to.origin)?.connection
    from.origin.share(from)
    connection?.send(Kind.exit, to.id, from.id, undefined, portable(reason))
  }

  link(from: Actor, to: ProcessId): void {
    const session = this.#sessions.get(to.origin)
    if (session !== undefined) session.links.link(from, to)
    else from.linkEnded(to, this.#unreachableReason(to))
  }

  unlink(from: Actor, to: ProcessId): void {
    this.#sessions.get(to.origin)?.links.unlink(from, to)
  }

  linkEnded(from: Actor, to: ProcessId, reason: unknown): void {
    this.#sessions.get(to.origin)?.links.ended(from, to, reason)
  }

  monitor(to: ProcessId, monitor: ProcessMonitor): void {
    const session = this.#sessions.get(to.origin)
    if (session !== undefined) session.monitor(to, monitor)
    else monitor.down(this.#unreachableReason(to))
  }

  monitorNodes(ref: Subscription): void {
    this.#subscriptions.add(ref)
    ref.onEnd(() => this.#subscriptions.delete(ref))
    for (const node of this.nodes()) ref.notify({ type: 'NODE_UP', ref, node })
  }

  up(connection: Connection): void {
    // Finish the old connection's cleanup, since a late 'noconnection' would break a new link.
    this.#runCleanup(connection.peer.name, Number.POSITIVE_INFINITY)
    const session = new PeerSession(connection, this.#exposed)
    connection.signals = session
    this.#sessions.set(connection.peer.origin, session)
    announce(this.#subscriptions, 'NODE_UP', connection.peer)
  }

  down({ peer: { name, origin } }: Connection): void {
    const session = this.#sessions.get(origin) as PeerSession
    this.#sessions.delete(origin)
    this.#former.add(origin.incarnation)
    const [oldest] = this.#former
    if (this.#former.size > MAX_FORMER_PEERS) this.#former.delete(oldest as string)
    this.#cleanups.set(name, cleanUp(session, [...this.#subscriptions]))
    this.#runCleanup(name, CLEANUP_STEPS)
  }

  /** Runs up to `maxSteps` cleanup steps, schedules the rest, and returns how many it ran. */
  #runCleanup(node: string, maxSteps: number): number {
    const steps = this.#cleanups.get(node)
    for (let taken = 1; taken <= maxSteps; taken++) {
      if (steps?.next().done === false) continue
      this.#cleanups.delete(node)
      return taken
    }
    this.#mesh.runtime.scheduler.schedule({ run: () => this.#runCleanup(node, CLEANUP_STEPS) })
    return maxSteps
  }

  /** Throws 'overloaded' if the session's send buffer is full. */
  #checkedSession(origin: Origin): PeerSession | undefined {
    const session = this.#sessions.get(origin)
    if (session === undefined || session.connection.data.unsent < OVERLOAD_BYTES) return session
    const backlog = `${OVERLOAD_BYTES / 2 ** 20} MiB wait to be sent to ${origin.name}`
    throw new RookeryError('overloaded', `${backlog}; await drain(pid) between sends`)
  }

  /** The exit reason of an unreachable pid: 'noproc' only if its node has surely restarted. */
  #unreachableReason({ node, origin }: ProcessId): 'noproc' | 'noconnection' {
    const { own, connections } = this.#mesh
    const present = connections.get(node)?.peer.origin ?? origin
    const restarted = present !== origin && this.#former.has(origin.incarnation)
    return restarted || node === own.name ? 'noproc' : 'noconnection'
  }

  #notConnected(node: string): RookeryError {
    const hint = this.#mesh.own.address === undefined ? ' (nor can be, if both lack `listen`)' : ''
    return new RookeryError('noconnection', `this node is not connected to ${quote(node)}${hint}`)
  }
}

/** NODE_DOWN follows the DOWN and EXIT signals, or the first CLEANUP_STEPS of them. */
function* cleanUp(session: PeerSession, subscriptions: Subscription[]): Generator<void> {
  for (const steps of session.connection.cleanupSteps) yield* steps
  const ends = session.lost()
  for (let ended = 0; ended < CLEANUP_STEPS && !ends.next().done; ) ended++
  yield announce(subscriptions, 'NODE_DOWN', session.connection.peer)
  yield* ends
}

function announce(refs: Iterable<Subscription>, type: 'NODE_UP' | 'NODE_DOWN', peer: Peer): void {
  if (!peer.hidden) for (const ref of refs) ref.notify({ type, ref, node: peer.name })
}
