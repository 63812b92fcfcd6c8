import { Queue } from '../../actor/collections/queue.js'
import { damaged } from '../../codec/tokens.js'
import { type Origins, ValueReader } from '../../codec/value-reader.js'
import { LARGEST_BATCH_BYTES, NEW_HEADING, PIECE_BYTES, WINDOW_BYTES } from './wire.js'

export interface Recipient {
  /** A throw is blamed on the peer. */
  receive(kind: number, target: number, ref: number, detail: unknown, value: unknown): void
}

/** The frames of one lane that have arrived and are not yet read. Damaged input throws. */
export class Inbox {
  /** How many bytes of frames have been taken in. Its reader may count this down. */
  consumed = 0
  readonly #origins: Origins
  readonly #frames = new Queue<Uint8Array>()
  #queuedBytes = 0
  #pieces: Uint8Array[] = []
  #pieceBytes = 0
  #reader: ValueReader | undefined = undefined
  #kind: number | undefined = undefined
  #target = 0
  #detail: unknown = undefined

  constructor(origins: Origins) {
    this.#origins = origins
  }

  add(frame: Uint8Array): void {
    if (this.#queuedBytes > WINDOW_BYTES) throw damaged('no more data than there was credit for')
    this.#queuedBytes += frame.length
    this.#frames.push(frame)
  }

  /** Hands over the next record. Returns false if none has arrived whole. */
  deliver(recipient: Recipient): boolean {
    const reader = this.#nextReader()
    if (reader === undefined) return false
    if (reader.skips(NEW_HEADING)) {
      this.#kind = reader.whole()
      this.#target = reader.whole()
      this.#detail = reader.read()
    }
    if (this.#kind === undefined) throw damaged('a heading')
    recipient.receive(this.#kind, this.#target, reader.whole(), this.#detail, reader.read())
    return true
  }

  #nextReader(): ValueReader | undefined {
    while (this.#reader === undefined || this.#reader.done) {
      this.#reader = undefined
      this.#kind = undefined
      this.#detail = undefined
      const frame = this.#frames.shift()
      if (frame === undefined) break
      this.#queuedBytes -= frame.length
      this.consumed += frame.length
      const batch = this.#assemble(frame)
      if (batch !== undefined) this.#reader = new ValueReader(batch, this.#origins)
    }
    return this.#reader
  }

  #assemble(frame: Uint8Array): Uint8Array | undefined {
    const piece = frame.subarray(1)
    const more = (frame[0] as number) % 2 === 1
    if (!more && this.#pieces.length === 0) return piece
    if (more && piece.length !== PIECE_BYTES) throw damaged('a full piece')
    this.#pieceBytes += piece.length
    if (this.#pieceBytes > LARGEST_BATCH_BYTES) throw damaged('a smaller batch')
    this.#pieces.push(piece)
    if (more) return undefined
    const batch = Buffer.concat(this.#pieces)
    this.#pieces = []
    this.#pieceBytes = 0
    return batch
  }
}
