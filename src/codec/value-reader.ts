// Decodes values from tokens (see tokens.ts). Malformed input throws. A decoded value shares no
// memory with the input.

import { isIncarnation, isNodeName, type Origin, type ProcessId } from '../actor/pid.js'
import { TokenRuns } from './token-runs.js'
import {
  BINARY_CLASSES,
  damaged,
  ERROR_CLASSES,
  expectCount,
  LOWEST_TAG,
  MAX_VALUE_BYTES,
  MAX_VALUE_DEPTH,
  Tag,
} from './tokens.js'

/** Resolves the nodes of decoded pids. A node's `Runtime` implements it. */
export interface Origins {
  originOf(name: string, incarnation: string): Origin
}

interface KeyList {
  readonly keys: string[]
  /** Whether one key is `__proto__`. Assigning to it would set the prototype and add no field. */
  readonly hasProtoKey: boolean
}

type Fields = Record<string, unknown>

export class ValueReader {
  readonly #runs: TokenRuns
  #tokens: unknown[]
  readonly #resolver: Origins
  readonly #keyLists: KeyList[] = []
  readonly #origins: Origin[] = []
  #position = 0

  constructor(bytes: Uint8Array, resolver: Origins) {
    this.#runs = new TokenRuns(bytes)
    this.#tokens = this.#runs.next()
    this.#resolver = resolver
  }

  get done(): boolean {
    return this.#position >= this.#tokens.length && this.#runs.left === 0
  }

  /** Consumes the next token if it equals `token`, and returns whether it did. */
  skipIf(token: unknown): boolean {
    if (this.#next() === token) return true
    this.#position--
    return false
  }

  readCount(): number {
    return expectCount(this.#next())
  }

  read(): unknown {
    return this.#value(0)
  }

  #next(): unknown {
    if (this.#position >= this.#tokens.length) {
      this.#tokens = this.#runs.next()
      this.#position = 0
    }
    return this.#tokens[this.#position++]
  }

  #value(depth: number): unknown {
    const token = this.#next()
    if (typeof token === 'number') {
      return token < 0 && token >= LOWEST_TAG ? this.#tagged(token, depth + 1) : token
    }
    if (typeof token === 'object' && token !== null) throw damaged('a primitive or a tag')
    return token
  }

  #tagged(tag: number, depth: number): unknown {
    // A tagged primitive or a pid may sit in the deepest container.
    if (depth > MAX_VALUE_DEPTH + 1) throw damaged(`at most ${MAX_VALUE_DEPTH} levels`)
    switch (tag) {
      case Tag.object:
      case Tag.newObject:
        return this.#object({}, tag, depth)
      case Tag.array:
        return this.#list(depth)
      case Tag.number:
        return this.#number()
      case Tag.negativeZero:
        return -this.readCount()
      case Tag.bigint:
        return this.#bigint(depth)
      case Tag.utf16:
        return Buffer.from(this.#bytes()).toString('utf16le')
      case Tag.map:
        return this.#map(depth)
      case Tag.set:
        return new Set(this.#list(depth))
      case Tag.date:
        // biome-ignore lint/style/noRestrictedGlobals: this reads no clock
        return new Date(this.#number())
      case Tag.binary:
        return this.#binary()
      case Tag.pid:
        return this.#lookUp(this.#origins).pid(this.readCount())
      case Tag.newPid:
        return this.#newPid(depth)
      case Tag.error:
        return this.#error(depth)
      case Tag.nullPrototype:
        this.readCount()
        return this.#object(Object.create(null), this.#number(), depth)
      default:
        throw damaged('a known tag')
    }
  }

  #number(): number {
    const token = this.#next()
    if (typeof token !== 'number') throw damaged('a number')
    return token
  }

  #string(depth: number): string {
    const text = this.#value(depth)
    if (typeof text !== 'string') throw damaged('a string')
    return text
  }

  #bytes(): Uint8Array {
    const token = this.#next()
    if (!(token instanceof Uint8Array)) throw damaged('bytes')
    return token
  }

  /** A container's length. Each item takes a token, so a length cannot exceed the tokens left. */
  #length(): number {
    const count = this.readCount()
    const left = this.#tokens.length - this.#position + this.#runs.left
    if (count > left || count > MAX_VALUE_BYTES) throw damaged('a smaller count')
    return count
  }

  #lookUp<T>(table: readonly T[]): T {
    const entry = table[this.readCount()]
    if (entry === undefined) throw damaged('a known index')
    return entry
  }

  #bigint(depth: number): bigint {
    const digits = this.#string(depth)
    // BigInt's own error would quote them.
    if (!/^-?[\da-f]+$/.test(digits)) throw damaged('hexadecimal digits')
    return digits.startsWith('-') ? -BigInt(`0x${digits.slice(1)}`) : BigInt(`0x${digits}`)
  }

  #object(object: Fields, tag: number, depth: number): Fields {
    const { keys, hasProtoKey } =
      tag === Tag.object ? this.#lookUp(this.#keyLists) : this.#keyList(depth)
    for (let index = 0; index < keys.length; index++) {
      const key = keys[index] as string
      if (hasProtoKey) define(object, key, this.#value(depth), true)
      else object[key] = this.#value(depth)
    }
    return object
  }

  #keyList(depth: number): KeyList {
    const keys: string[] = []
    for (let left = this.#length(); left > 0; left--) keys.push(this.#string(depth))
    const keyList = { keys, hasProtoKey: keys.includes('__proto__') }
    this.#keyLists.push(keyList)
    return keyList
  }

  #list(depth: number): unknown[] {
    const length = this.#length()
    const items = new Array<unknown>(length)
    for (let index = 0; index < length; index++) items[index] = this.#value(depth)
    return items
  }

  #map(depth: number): Map<unknown, unknown> {
    const map = new Map<unknown, unknown>()
    for (let left = this.#length(); left > 0; left--)
      map.set(this.#value(depth), this.#value(depth))
    return map
  }

  #binary(): unknown {
    const kind = this.#lookUp(BINARY_CLASSES)
    if (kind === Buffer) return Buffer.from(this.#bytes())
    const copy = new Uint8Array(this.#bytes())
    if (kind === Uint8Array) return copy
    if (kind === ArrayBuffer) return copy.buffer
    const { BYTES_PER_ELEMENT = 1 } = kind as { BYTES_PER_ELEMENT?: number }
    if (copy.length % BYTES_PER_ELEMENT !== 0) throw damaged('whole elements')
    return new (kind as new (buffer: ArrayBuffer) => unknown)(copy.buffer)
  }

  #newPid(depth: number): ProcessId {
    const name = this.#string(depth)
    const incarnation = this.#string(depth)
    if (!isNodeName(name) || !isIncarnation(incarnation)) throw damaged('a node')
    const origin = this.#resolver.originOf(name, incarnation)
    this.#origins.push(origin)
    return origin.pid(this.readCount())
  }

  #error(depth: number): Error {
    const error: Error = Reflect.construct(Error, [], this.#lookUp(ERROR_CLASSES))
    // Otherwise an error that was sent without a stack would arrive with the reader's.
    delete error.stack
    for (let left = this.#length(); left > 0; left--) {
      define(error, this.#string(depth), this.#value(depth), this.#next() === true)
    }
    return error
  }
}

function define(object: object, key: string, value: unknown, enumerable: boolean): void {
  Object.defineProperty(object, key, { value, enumerable, writable: true, configurable: true })
}
