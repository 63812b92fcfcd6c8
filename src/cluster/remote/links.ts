// The links between this node's processes and those of one peer.
//
// Each side keeps its half. An unlink is acknowledged, and until then a link from the other side is
// ignored, since it crossed the unlink. So the halves always end up agreeing, as in OTP.

import type { Actor } from '../../actor/actor.js'
import type { ProcessId } from '../../actor/pid.js'
import { portable } from '../../codec/codec.js'
import type { Connection } from '../transport/connection.js'
import { Kind } from '../transport/wire.js'

export class RemoteLinks {
  readonly #connection: Connection
  readonly #linked = new Map<Actor, Set<ProcessId>>()
  /** The latest unlink of each pair that is not yet acknowledged. */
  readonly #unlinking = new Map<string, number>()
  #unlinksSent = 0

  constructor(connection: Connection) {
    this.#connection = connection
  }

  get any(): boolean {
    return this.#linked.size > 0
  }

  /** Notes a link that both sides add by themselves. */
  add(actor: Actor, other: ProcessId): void {
    actor.pid.origin.share(actor.pid)
    actor.addLink(other)
    this.#linked.set(actor, (this.#linked.get(actor) ?? new Set()).add(other))
  }

  /** Drops this side's half, and says whether there was one. */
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
    if (this.remove(actor, other)) this.tellEnd(actor.pid.id, other, reason)
  }

  tellEnd(id: number, other: ProcessId, reason: unknown): void {
    this.#connection.send(Kind.linkEnded, other.id, id, undefined, portable(reason))
  }

  linkArrived(own: ProcessId, other: ProcessId): void {
    if (this.#unlinking.has(pair(own.id, other.id))) return
    if (own.actor !== undefined) this.add(own.actor, other)
    else this.tellEnd(own.id, other, 'noproc')
  }

  unlinkArrived({ actor, id }: ProcessId, other: ProcessId, number: unknown): void {
    if (actor !== undefined && this.remove(actor, other)) actor.links?.delete(other)
    this.#connection.send(Kind.unlinked, other.id, id, number)
  }

  unlinkAcknowledged(ownId: number, otherId: number, number: unknown): void {
    const key = pair(ownId, otherId)
    if (this.#unlinking.get(key) === number) this.#unlinking.delete(key)
  }

  endArrived({ actor }: ProcessId, other: ProcessId, reason: unknown): void {
    if (actor !== undefined && this.remove(actor, other)) actor.linkEnded(other, reason)
  }

  /** Ends one link a step. */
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
