// Sends one peer the deltas of this node's registrations, for as long as one connection lasts.
//
// Deltas are batched until the end of the tick, or until anything else is sent to that peer, so no
// message or signal overtakes them. The registrations from before the connection follow as an
// initial sync, one chunk a tick, with their values at that moment. The peer ignores a delta for a
// registration whose chunk has yet to arrive.
//
// While the connection is full, deltas stay here, and a later one replaces or cancels an earlier
// one. So the memory that they take is bounded by the size of the table.

import type { Channel, Peer } from '../../cluster/peers.js'
import type { Clock } from '../../env/env.js'
import type { Registration } from '../table/key-entry.js'
import { addition, bytesOf, type Delta } from './delta.js'

const CHUNK_BYTES = 32 * 1024
/**
 * No later delta cancels an 'ended', so these are dropped past a limit. The store reports them too.
 */
const MAX_PENDING_EXITS = 100_000

export class DeltaStream {
  readonly #clock: Clock
  readonly #channel: Channel<Delta[]>
  readonly #peer: Peer
  /** The unsent deltas by `slotOf`, in the order in which they happened. */
  readonly #pending = new Map<number, Delta>()
  #pendingBytes = 0
  #initialSync: Iterator<[Registration, number]> | undefined
  readonly #lastInitialId: number
  #pumpDue = false
  #flushDue = false
  #closed = false

  /** `own` keeps changing. It is ordered by id, and `lastId` is its highest id so far. */
  constructor(
    clock: Clock,
    channel: Channel<Delta[]>,
    peer: Peer,
    own: ReadonlyMap<Registration, number>,
    lastId: number,
  ) {
    this.#clock = clock
    this.#channel = channel
    this.#peer = peer
    this.#initialSync = own.entries()
    this.#lastInitialId = lastId
    this.#pump()
  }

  push(delta: Delta): void {
    const channel = this.#channel
    const peer = this.#peer
    const pending = this.#pending
    const [kind, id] = delta
    const hasRoom = channel.hasRoom(peer)
    if (kind === 'ended' && pending.size >= MAX_PENDING_EXITS) return
    if (!hasRoom && kind === 'drop') {
      pending.delete(slotOf('set', id))
      if (pending.delete(slotOf('add', id))) return
    }
    pending.set(slotOf(kind, id), delta)
    this.#pendingBytes += bytesOf(delta)
    if (hasRoom && this.#pendingBytes >= CHUNK_BYTES) this.#flush()
    if (!this.#flushDue) {
      this.#flushDue = true
      channel.beforeNext(peer, this.#flushBeforeNextSend)
    }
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

  readonly #flushBeforeNextSend = (): void => {
    this.#flushDue = false
    this.#flush()
  }

  #flush(): void {
    const all = Array.from(this.#pending.values())
    this.#pending.clear()
    this.#pendingBytes = 0
    let start = 0
    let bytes = 0
    for (let end = 1; end <= all.length; end++) {
      bytes += bytesOf(all[end - 1] as Delta)
      if (bytes < CHUNK_BYTES && end < all.length) continue
      this.#channel.send(this.#peer, all.slice(start, end))
      start = end
      bytes = 0
    }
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
    if (this.#initialSync !== undefined) this.#sendChunk(this.#initialSync)
    if (this.#initialSync !== undefined) this.#pumpNextTick()
  }

  #sendChunk(initialSync: Iterator<[Registration, number]>): void {
    const chunk: Delta[] = []
    for (let bytes = 0; bytes < CHUNK_BYTES; ) {
      const next = initialSync.next()
      if (next.done || next.value[1] > this.#lastInitialId) {
        this.#initialSync = undefined
        break
      }
      const delta = addition(next.value[1], next.value[0])
      chunk.push(delta)
      bytes += bytesOf(delta)
    }
    if (chunk.length > 0) this.#channel.send(this.#peer, chunk)
  }
}

/** The key under which a delta waits: each registration has one for each kind of delta. */
function slotOf(kind: Delta[0], id: number): number {
  return id * 3 + (kind === 'add' ? 0 : kind === 'set' ? 1 : 2)
}
