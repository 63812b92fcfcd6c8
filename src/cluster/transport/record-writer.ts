import { ValueWriter } from '../../codec/value-writer.js'
import { RookeryError } from '../../env/errors.js'
import { NEW_HEADER } from './wire.js'

/** Encodes records into batches (see wire.ts). */
export class RecordWriter extends ValueWriter {
  #kind = -1
  #target = 0
  #detail: unknown = undefined
  #writing = false

  /** Adds a record, or throws and adds nothing. `name` is what an error calls the value. */
  record(
    kind: number,
    target: number,
    ref: number,
    detail: unknown,
    value: unknown,
    name: string,
  ): void {
    if (this.#writing) throw new RookeryError('badArgument', 'a getter of a message must not send')
    const { tokens, size, keyListCount } = this
    const tokenCount = tokens.length
    const originCount = this.origins.length
    this.#writing = true
    try {
      if (kind !== this.#kind || target !== this.#target || detail !== this.#detail) {
        this.#header(kind, target, detail)
      }
      tokens.push(ref)
      this.size += 3
      this.write(value, name)
    } catch (error) {
      tokens.length = tokenCount
      this.size = size
      this.keyLists = undefined
      this.keyListCount = keyListCount
      this.origins.length = originCount
      this.#kind = -1
      throw error
    } finally {
      this.#writing = false
    }
  }

  override take(): Uint8Array {
    this.#kind = -1
    this.#detail = undefined
    return super.take()
  }

  #header(kind: number, target: number, detail: unknown): void {
    this.tokens.push(NEW_HEADER, kind, target)
    this.size += 4
    this.write(detail, 'options')
    // An object may be mutated before the next record, so a header that holds one is not reused.
    this.#kind = typeof detail === 'object' ? -1 : kind
    this.#target = target
    this.#detail = detail
  }
}
