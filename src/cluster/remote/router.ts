// Sends what processes address to other nodes. A pid finds its connection by its origin, so one of
// an earlier incarnation never reaches a process of a later one.

import type { Actor } from '../../actor/actor.js'
import type { BaseBehaviour, LaunchOptions } from '../../actor/launch.js'
import type { Origin, ProcessId } from '../../actor/pid.js'
import type { Router } from '../../actor/ports.js'
import type { Runtime } from '../../actor/runtime.js'
import type { Wait } from '../../actor/scheduling/wait.js'
import type { ProcessMonitor, Subscription } from '../../actor/subscription.js'
import { checkValue, portable } from '../../codec/codec.js'
import { quote, RookeryError } from '../../env/errors.js'
import { type Connection, OVERLOAD_BYTES } from '../transport/connection.js'
import type { Mesh, MeshObserver } from '../transport/mesh.js'
import { Kind } from '../transport/wire.js'
import { Session } from './session.js'

const MOST_FORMER_PEERS = 1024
/** Each link may end a process, so a great many in one turn would stall the node. */
const ENDED_IN_ONE_TURN = 256

export class RemoteRouter implements Router, MeshObserver {
  readonly #runtime: Runtime
  readonly #mesh: Mesh
  readonly #exposed: ReadonlyMap<string, BaseBehaviour>
  readonly #sessions = new Map<Origin, Session>()
  /** What is still to be ended of the connections that were lost, by the name of the node. */
  readonly #remains = new Map<string, Generator<void>>()
  /** The incarnations that were connected lately, oldest first. */
  readonly #former = new Set<string>()
  readonly #subscriptions = new Set<Subscription>()

  constructor(runtime: Runtime, mesh: Mesh, exposes: readonly BaseBehaviour[]) {
    this.#runtime = runtime
    this.#mesh = mesh
    this.#exposed = new Map(exposes.map((behaviour) => [behaviour.name as string, behaviour]))
  }

  /** The visible nodes that are connected. */
  nodes(): string[] {
    const peers = [...this.#sessions.values()].map(({ connection }) => connection.peer)
    return peers.flatMap(({ name, hidden }) => (hidden ? [] : name)).sort()
  }

  send(to: ProcessId, message: unknown, force?: boolean): void {
    const session = force ? this.#sessions.get(to.origin) : this.#withRoom(to.origin)
    if (session === undefined) checkValue(message, 'message')
    else session.connection.send(Kind.send, to.id, 0, undefined, message, 'message')
  }

  /** A node that is overloaded loses its connection, since a gap must not go unnoticed. */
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
        connection.abandon('the node does not keep up with what is published to it')
      }
    }
    if (!checked) checkValue(message, 'message')
  }

  cast(to: ProcessId, method: string, arg: unknown, force?: boolean): void {
    const session = force ? this.#sessions.get(to.origin) : this.#withRoom(to.origin)
    if (session === undefined) checkValue(arg, 'arg')
    else session.connection.send(Kind.request, to.id, 0, method, arg, 'arg')
  }

  call(to: ProcessId, method: string, arg: unknown, wait: Wait): void {
    const session = this.#withRoom(to.origin)
    if (session !== undefined) session.call(to, method, arg, wait)
    else if (this.#absence(to) === 'noproc') throw new RookeryError('noproc', `${to} has ended`)
    else throw this.#notConnected(to.node)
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
    const session = origin && this.#withRoom(origin)
    if (session === undefined) throw this.#notConnected(node)
    session.start(behaviour, arg, options, parent, wait)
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
    else from.linkEnded(to, this.#absence(to))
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
    else monitor.down(this.#absence(to))
  }

  monitorNodes(subscription: Subscription): void {
    this.#subscriptions.add(subscription)
    subscription.onEnd(() => this.#subscriptions.delete(subscription))
    for (const node of this.nodes())
      subscription.notify({ type: 'NODE_UP', ref: subscription, node })
  }

  up(connection: Connection): void {
    // A late 'noconnection' would end a link that was made over the new connection.
    this.#unwind(connection.peer.name, Number.POSITIVE_INFINITY)
    const session = new Session(this.#runtime, connection, this.#exposed)
    connection.signals = session
    this.#sessions.set(connection.peer.origin, session)
    announce(this.#subscriptions, 'NODE_UP', connection)
  }

  down(connection: Connection): void {
    const session = this.#sessions.get(connection.peer.origin) as Session
    this.#sessions.delete(connection.peer.origin)
    this.#former.add(connection.peer.origin.incarnation)
    const [oldest] = this.#former
    if (this.#former.size > MOST_FORMER_PEERS) this.#former.delete(oldest as string)
    this.#remains.set(connection.peer.name, aftermath(session, [...this.#subscriptions]))
    this.#unwind(connection.peer.name, ENDED_IN_ONE_TURN)
  }

  /** Returns how many steps it took, and leaves the rest to the run queue. */
  #unwind(node: string, most: number): number {
    const steps = this.#remains.get(node)
    for (let taken = 1; taken <= most; taken++) {
      if (steps?.next().done === false) continue
      this.#remains.delete(node)
      return taken
    }
    this.#runtime.scheduler.schedule({ run: () => this.#unwind(node, ENDED_IN_ONE_TURN) })
    return most
  }

  #withRoom(origin: Origin): Session | undefined {
    const session = this.#sessions.get(origin)
    if (session === undefined || session.connection.data.unsent < OVERLOAD_BYTES) return session
    const backlog = `${OVERLOAD_BYTES / 2 ** 20} MiB wait to be sent to ${origin.name}`
    throw new RookeryError('overloaded', `${backlog}; await drain(pid) between sends`)
  }

  /** Why a pid has no session. Its process is surely gone only if a later run of its node is here. */
  #absence({ node, origin }: ProcessId): 'noproc' | 'noconnection' {
    const { own, connections } = this.#mesh
    const present = connections.get(node)?.peer.origin ?? origin
    const succeeded = present !== origin && this.#former.has(origin.incarnation)
    return succeeded || node === own.name ? 'noproc' : 'noconnection'
  }

  #notConnected(node: string): RookeryError {
    const hint = this.#mesh.own.address === undefined ? ' (nor can be, if both lack `listen`)' : ''
    return new RookeryError('noconnection', `this node is not connected to ${quote(node)}${hint}`)
  }
}

/** NODE_DOWN follows the DOWNs and EXITs, but does not wait for a great many. */
function* aftermath(session: Session, watchers: Subscription[]): Generator<void> {
  for (const steps of session.connection.remains) yield* steps
  const ends = session.lost()
  for (let ended = 0; ended < ENDED_IN_ONE_TURN && !ends.next().done; ) ended++
  yield announce(watchers, 'NODE_DOWN', session.connection)
  yield* ends
}

function announce(
  watchers: Iterable<Subscription>,
  type: 'NODE_UP' | 'NODE_DOWN',
  { peer }: Connection,
): void {
  if (!peer.hidden) for (const ref of watchers) ref.notify({ type, ref, node: peer.name })
}
