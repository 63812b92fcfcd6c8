// The news for one peer, from the moment it is connected.
//
// Changes wait until the end of the turn, or until anything else is sent to that peer, and then go
// as one message. So they are batched, and yet no signal overtakes them. What was there before the
// connection follows in pieces, one a turn, with the values of that moment; until a holding's piece
// has come, the peer ignores news of it.
//
// While the peer does not read, changes stay here, where a later one replaces or cancels an earlier
// one. What waits is then bounded by the size of the table, however long that goes on.

import type { Channel, Peer } from '../../cluster/peers.js'
import type { Clock } from '../../env/env.js'
import type { Registration } from '../table/entry.js'
import { addition, bytesOf, type Delta } from './delta.js'

const PIECE_BYTES = 32 * 1024
/** Nothing cancels the end of a name, but the store tells of it too. */
const MOST_WITH_ENDINGS = 100_000

export class DeltaStream {
  readonly #clock: Clock
  readonly #channel: Channel<Delta[]>
  readonly #peer: Peer
  /** By `placeOf`, in the order in which they happened. */
  readonly #waiting = new Map<number, Delta>()
  #waitingBytes = 0
  #backlog: Iterator<[Registration, number]> | undefined
  readonly #lastOfBacklog: number
  #pumpDue = false
  #flushDue = false
  #closed = false

  /** `own` is live, and in the order of its ids, of which `lastId` is the highest so far. */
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
    this.#backlog = own.entries()
    this.#lastOfBacklog = lastId
    this.#pump()
  }

  tell(news: Delta): void {
    const channel = this.#channel
    const peer = this.#peer
    const waiting = this.#waiting
    const [kind, id] = news
    const roomy = channel.hasRoom(peer)
    if (kind === 'ended' && waiting.size >= MOST_WITH_ENDINGS) return
    if (!roomy && kind === 'drop') {
      waiting.delete(placeOf('set', id))
      if (waiting.delete(placeOf('add', id))) return
    }
    waiting.set(placeOf(kind, id), news)
    this.#waitingBytes += bytesOf(news)
    if (roomy && this.#waitingBytes >= PIECE_BYTES) this.#flush()
    if (!this.#flushDue) {
      this.#flushDue = true
      channel.beforeNext(peer, this.#flushInTime)
    }
    this.#pumpNextTurn()
  }

  /** For news that nothing replaces. */
  tellNow(news: Delta): void {
    this.#flush()
    this.#channel.send(this.#peer, [news])
  }

  close(): void {
    this.#closed = true
    this.#waiting.clear()
  }

  readonly #flushInTime = (): void => {
    this.#flushDue = false
    this.#flush()
  }

  #flush(): void {
    const all = Array.from(this.#waiting.values())
    this.#waiting.clear()
    this.#waitingBytes = 0
    let start = 0
    let bytes = 0
    for (let end = 1; end <= all.length; end++) {
      bytes += bytesOf(all[end - 1] as Delta)
      if (bytes < PIECE_BYTES && end < all.length) continue
      this.#channel.send(this.#peer, all.slice(start, end))
      start = end
      bytes = 0
    }
  }

  #pumpNextTurn(): void {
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
    if (this.#backlog !== undefined) this.#sendPiece(this.#backlog)
    if (this.#backlog !== undefined) this.#pumpNextTurn()
  }

  #sendPiece(backlog: Iterator<[Registration, number]>): void {
    const piece: Delta[] = []
    for (let bytes = 0; bytes < PIECE_BYTES; ) {
      const next = backlog.next()
      if (next.done || next.value[1] > this.#lastOfBacklog) {
        this.#backlog = undefined
        break
      }
      const news = addition(next.value[1], next.value[0])
      piece.push(news)
      bytes += bytesOf(news)
    }
    if (piece.length > 0) this.#channel.send(this.#peer, piece)
  }
}

/** A holding has one place for each kind of news. */
function placeOf(kind: Delta[0], id: number): number {
  return id * 3 + (kind === 'add' ? 0 : kind === 'set' ? 1 : 2)
}
