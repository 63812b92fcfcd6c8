import { Queue } from '../../actor/collections/queue.js'
import { damaged } from '../../codec/tokens.js'
import { type Origins, ValueReader } from '../../codec/value-reader.js'
import { FRAGMENT_BYTES, MAX_BATCH_BYTES, NEW_HEADER, WINDOW_BYTES } from './wire.js'

export interface RecordHandler {
  /** A throw counts as a protocol error by the peer, and closes the connection. */
  receive(kind: number, target: number, ref: number, detail: unknown, value: unknown): void
}

/** Queues the frames of one lane and reassembles them into records. Malformed input throws. */
export class ReceiveBuffer {
  /** Bytes taken from the queue. The connection subtracts what it returns as credit. */
  consumed = 0
  readonly #origins: Origins
  readonly #frames = new Queue<Uint8Array>()
  #queuedBytes = 0
  #fragments: Uint8Array[] = []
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

  /** Delivers the next record. Returns false if no complete record has arrived. */
  deliver(handler: RecordHandler): boolean {
    const reader = this.#nextReader()
    if (reader === undefined) return false
    if (reader.skipIf(NEW_HEADER)) {
      this.#kind = reader.readCount()
      this.#target = reader.readCount()
      this.#detail = reader.read()
    }
    if (this.#kind === undefined) throw damaged('a header')
    handler.receive(this.#kind, this.#target, reader.readCount(), this.#detail, reader.read())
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
      const batch = this.#reassemble(frame)
      if (batch !== undefined) this.#reader = new ValueReader(batch, this.#origins)
    }
    return this.#reader
  }

  #reassemble(frame: Uint8Array): Uint8Array | undefined {
    const fragment = frame.subarray(1)
    const more = (frame[0] as number) % 2 === 1
    if (!more && this.#fragments.length === 0) return fragment
    if (more && fragment.length !== FRAGMENT_BYTES) throw damaged('a full fragment')
    const batchBytes = this.#fragments.length * FRAGMENT_BYTES + fragment.length
    if (batchBytes > MAX_BATCH_BYTES) throw damaged('a smaller batch')
    this.#fragments.push(fragment)
    if (more) return undefined
    const batch = Buffer.concat(this.#fragments)
    this.#fragments = []
    return batch
  }
}
