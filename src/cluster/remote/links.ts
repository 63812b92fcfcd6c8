// The links between this node's processes and those of one peer, by OTP's link protocol.
//
// Each node keeps its half of a link. An unlink is acknowledged, and until the ack arrives a link
// from the peer is ignored, because it crossed the unlink. So the two halves always converge.

import type { Actor } from '../../actor/actor.js'
import type { ProcessId } from '../../actor/pid.js'
import { portable } from '../../codec/codec.js'
import type { Connection } from '../transport/connection.js'
import { Kind } from '../transport/wire.js'

export class RemoteLinks {
  readonly #connection: Connection
  readonly #linked = new Map<Actor, Set<ProcessId>>()
  /** For each pair of processes, the sequence number of its latest unacknowledged unlink. */
  readonly #unlinking = new Map<string, number>()
  #unlinksSent = 0

  constructor(connection: Connection) {
    this.#connection = connection
  }

  /** How many processes here are linked to processes of the peer. */
  get size(): number {
    return this.#linked.size
  }

  /** Adds this node's half of a link, and sends nothing. */
  add(actor: Actor, other: ProcessId): void {
    actor.pid.origin.share(actor.pid)
    actor.addLink(other)
    this.#linked.set(actor, (this.#linked.get(actor) ?? new Set()).add(other))
  }

  /** Removes this node's half of a link, and returns whether there was one. */
  remove(actor: Actor, other: ProcessId): boolean {
    const others = this.#linked.get(actor)
    if (!others?.delete(other)) return false
    if (others.size === 0) this.#linked.delete(actor)
    return true
  }

  link(actor: Actor, other: ProcessId): void {
    this.add(actor, other)
    this.#unlinking.delete(pair(actor.pid.id, other.id))
    this.#connection.send(Kind.link, other.id, actor.pid.id)
  }

  unlink(actor: Actor, other: ProcessId): void {
    if (!this.remove(actor, other)) return
    this.#unlinking.set(pair(actor.pid.id, other.id), ++this.#unlinksSent)
    this.#connection.send(Kind.unlink, other.id, actor.pid.id, this.#unlinksSent)
  }

  ended(actor: Actor, other: ProcessId, reason: unknown): void {
    if (this.remove(actor, other)) this.sendExit(actor.pid.id, other, reason)
  }

  sendExit(id: number, other: ProcessId, reason: unknown): void {
    this.#connection.send(Kind.linkEnded, other.id, id, undefined, portable(reason))
  }

  linkArrived(own: ProcessId, other: ProcessId): void {
    if (this.#unlinking.has(pair(own.id, other.id))) return
    if (own.actor !== undefined) this.add(own.actor, other)
    else this.sendExit(own.id, other, 'noproc')
  }

  unlinkArrived({ actor, id }: ProcessId, other: ProcessId, sequence: unknown): void {
    if (actor !== undefined && this.remove(actor, other)) actor.links?.delete(other)
    this.#connection.send(Kind.unlinked, other.id, id, sequence)
  }

  unlinkAcknowledged(ownId: number, otherId: number, sequence: unknown): void {
    const key = pair(ownId, otherId)
    if (this.#unlinking.get(key) === sequence) this.#unlinking.delete(key)
  }

  exitArrived({ actor }: ProcessId, other: ProcessId, reason: unknown): void {
    if (actor !== undefined && this.remove(actor, other)) actor.linkEnded(other, reason)
  }

  /** Breaks every link with 'noconnection', one in each step. */
  *lost(): Generator<void> {
    for (const [actor, others] of this.#linked) {
      for (const other of others) yield actor.linkEnded(other, 'noconnection')
    }
    this.#linked.clear()
  }
}

function pair(ownId: number, otherId: number): string {
  return `${ownId} ${otherId}`
}
