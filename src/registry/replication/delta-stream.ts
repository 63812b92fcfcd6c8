// Sends one peer the deltas of this node's registrations, for as long as one connection lasts.
//
// Deltas are batched until the end of the tick, or until anything else is sent to that peer, so no
// message or signal overtakes them. The registrations from before the connection follow as an
// initial sync, one chunk a tick, with their values at that moment. The peer ignores a delta for a
// registration whose chunk has yet to arrive.
//
// While the connection is full, deltas stay here, and a later one replaces or cancels an earlier
// one. So the memory that they take is bounded by the size of the table.

import { coalesce } from '../../actor/scheduling/coalesce.js'
import type { Channel, Peer } from '../../cluster/peers.js'
import type { Clock } from '../../env/env.js'
import { bytesOf, type Delta } from './delta.js'

const CHUNK_BYTES = 32 * 1024
/** No delta cancels an 'ended', so these are dropped past a limit. The store reports them too. */
const MAX_PENDING_EXITS = 100_000

export class DeltaStream {
  readonly #clock: Clock
  readonly #channel: Channel<Delta[]>
  readonly #peer: Peer
  /** The unsent deltas by `slotOf`, in the order in which they happened. */
  readonly #pending = new Map<number, Delta>()
  #pendingBytes = 0
  #initialSync: Iterator<Delta> | undefined
  readonly #flushBeforeNextSend: () => void
  #pumpDue = false
  #closed = false

  constructor(clock: Clock, channel: Channel<Delta[]>, peer: Peer, initialSync: Iterator<Delta>) {
    this.#clock = clock
    this.#channel = channel
    this.#peer = peer
    this.#initialSync = initialSync
    this.#flushBeforeNextSend = coalesce((task) => channel.beforeNext(peer, task), this.#flush)
    this.#pump()
  }

  push(delta: Delta): void {
    const pending = this.#pending
    const [kind, id] = delta
    const hasRoom = this.#channel.hasRoom(this.#peer)
    if (kind === 'ended' && pending.size >= MAX_PENDING_EXITS) return
    if (!hasRoom && kind === 'drop') {
      pending.delete(slotOf('set', id))
      if (pending.delete(slotOf('add', id))) return
    }
    pending.set(slotOf(kind, id), delta)
    this.#pendingBytes += bytesOf(delta)
    if (hasRoom && this.#pendingBytes >= CHUNK_BYTES) this.#flush()
    this.#flushBeforeNextSend()
    this.#pumpNextTick()
  }

  /** Sends a delta that no later one may replace. */
  pushNow(delta: Delta): void {
    this.#flush()
    this.#channel.send(this.#peer, [delta])
  }

  close(): void {
    this.#closed = true
    this.#pending.clear()
  }

  readonly #flush = (): void => {
    const deltas = Array.from(this.#pending.values()).values()
    this.#pending.clear()
    this.#pendingBytes = 0
    while (this.#sendChunk(deltas));
  }

  #pumpNextTick(): void {
    if (this.#pumpDue) return
    this.#pumpDue = true
    this.#clock.setImmediate(this.#pump)
  }

  readonly #pump = (): void => {
    if (this.#closed) return
    this.#pumpDue = !this.#channel.hasRoom(this.#peer)
    if (this.#pumpDue) {
      void this.#channel.drain(this.#peer).then(() => this.#clock.setImmediate(this.#pump))
      return
    }
    this.#flush()
    if (this.#initialSync !== undefined && this.#sendChunk(this.#initialSync)) this.#pumpNextTick()
    else this.#initialSync = undefined
  }

  /** Sends the next `CHUNK_BYTES` or so of `deltas`. Returns false if it reached their end. */
  #sendChunk(deltas: Iterator<Delta>): boolean {
    const chunk: Delta[] = []
    let bytes = 0
    while (bytes < CHUNK_BYTES) {
      const { done, value } = deltas.next()
      if (done) break
      chunk.push(value)
      bytes += bytesOf(value)
    }
    if (chunk.length > 0) this.#channel.send(this.#peer, chunk)
    return bytes >= CHUNK_BYTES
  }
}

/** The key under which a delta waits: each registration has one for each kind of delta. */
function slotOf(kind: Delta[0], id: number): number {
  return id * 3 + (kind === 'add' ? 0 : kind === 'set' ? 1 : 2)
}
