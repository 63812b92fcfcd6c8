// Flattens values into tokens (see tokens.ts), and rejects those that cannot be encoded.

import { types } from 'node:util'
import { type Origin, ProcessId } from '../actor/pid.js'
import { EncodeError } from './encode-error.js'
import {
  BINARY_CLASSES,
  ERROR_CLASSES,
  LOWEST_TAG,
  MAX_VALUE_BYTES,
  MAX_VALUE_DEPTH,
  MAX_VALUE_PARTS,
  packTokens,
  Tag,
} from './tokens.js'

/** Call `take` as soon as `size` reaches this: binaries this large are referenced, not copied. */
export const BATCH_BYTES = 16 * 1024
/** A shorter string's size is estimated by its length, which is at least a third of its bytes. */
const MEASURED_LENGTH = 256
const KEY_LISTS_SEARCHED = 8
/** How many parts a plain object or an array counts as, apart from its contents. */
const CONTAINER_PARTS = 2
/** How many parts are added for a Map, Set, Date, error or binary, which takes more heap. */
const INSTANCE_PARTS = 8
const BYTE_ORDER_MARK = 0xfeff
const ERROR_FIELDS = ['message', 'stack', 'cause', 'code', 'errors']
const BINARY_NAMES = BINARY_CLASSES.map(({ name }) => name)

interface KeyList {
  readonly keys: string[]
  readonly index: number
  /** The previous key list that has the same first key. */
  readonly previous: KeyList | undefined
}

type Fields = Record<string, unknown>

export class ValueWriter {
  /** About how many bytes the tokens will take. */
  size = 0
  protected tokens: unknown[] = []
  protected keyLists: Map<string | undefined, KeyList> | undefined = undefined
  protected keyListCount = 0
  protected origins: Origin[] = []
  #sizeLimit = 0
  #partsLeft = 0

  write(value: unknown, name: string, maxParts = MAX_VALUE_PARTS): void {
    this.#sizeLimit = this.size + MAX_VALUE_BYTES
    this.#partsLeft = maxParts
    try {
      this.#value(value, 0)
    } catch (thrown) {
      throw thrown instanceof EncodeError ? thrown.toError(name) : thrown
    }
  }

  /** Packs what was written, and resets the writer. */
  take(): Uint8Array {
    const { tokens } = this
    this.tokens = []
    this.size = 0
    this.keyLists = undefined
    this.keyListCount = 0
    if (this.origins.length > 0) this.origins = []
    return packTokens(tokens)
  }

  #value(value: unknown, depth: number): void {
    if (typeof value === 'string') this.#string(value)
    else if (typeof value === 'number') this.#number(value)
    else if (typeof value === 'object' && value !== null) this.#composite(value, depth + 1)
    else if (typeof value === 'bigint') this.#bigint(value)
    else if (typeof value === 'function' || typeof value === 'symbol') {
      throw EncodeError.unsupported(`a ${typeof value}`)
    } else {
      this.tokens.push(value)
      this.#grow(1)
    }
  }

  #grow(bytes: number): void {
    this.size += bytes
    if (this.size > this.#sizeLimit) {
      throw new EncodeError('tooLarge', `is larger than ${MAX_VALUE_BYTES / 2 ** 20} MiB`)
    }
  }

  /** Called with a container's length before its items are read, so a sparse array fails at once. */
  #countParts(parts: number): void {
    this.#partsLeft -= parts
    if (this.#partsLeft < 0) {
      throw new EncodeError('tooLarge', `has more than ${MAX_VALUE_PARTS} parts`)
    }
  }

  #tag(tag: number, detail: unknown): void {
    this.tokens.push(tag, detail)
    this.#grow(3)
  }

  #string(text: string): void {
    const { length } = text
    if (length < MEASURED_LENGTH) this.#grow(length + 1)
    else {
      // The length is checked first, since measuring a concatenated string allocates all of it.
      this.#grow(length)
      this.#grow(Buffer.byteLength(text) - length)
    }
    // UTF-8 has no lone surrogates, and its decoder drops a byte-order mark.
    const wellFormed = (text as unknown as { isWellFormed(): boolean }).isWellFormed()
    if (wellFormed && (length === 0 || text.charCodeAt(0) !== BYTE_ORDER_MARK))
      this.tokens.push(text)
    else {
      this.#countParts(INSTANCE_PARTS)
      this.#tag(Tag.utf16, Buffer.from(text, 'utf16le'))
    }
  }

  #number(number: number): void {
    if (number < 0 && number >= LOWEST_TAG) this.#tag(Tag.number, number)
    else if (Object.is(number, -0)) this.#tag(Tag.negativeZero, 0)
    else {
      this.tokens.push(number)
      this.#grow((number | 0) === number ? 3 : 9)
    }
  }

  #bigint(number: bigint): void {
    if (BigInt.asIntN(64, number) === number) {
      this.tokens.push(number)
      this.#grow(9)
    } else {
      if (BigInt.asIntN(4 * MAX_VALUE_BYTES, number) !== number) this.#grow(MAX_VALUE_BYTES + 1)
      const digits = number.toString(16)
      this.#grow(digits.length)
      this.#tag(Tag.bigint, digits)
    }
  }

  #composite(value: object, depth: number): void {
    if (depth > MAX_VALUE_DEPTH && !(value instanceof ProcessId)) {
      throw new EncodeError('tooLarge', `is more than ${MAX_VALUE_DEPTH} levels deep`)
    }
    const prototype = Object.getPrototypeOf(value)
    if (prototype === Object.prototype) this.#object(value as Fields, depth)
    else if (prototype === Array.prototype && Array.isArray(value))
      this.#list(Tag.array, value, depth)
    else if (value instanceof ProcessId) this.#pid(value)
    else if (prototype === Buffer.prototype) {
      this.#countParts(INSTANCE_PARTS)
      this.#binary(0, value as Buffer)
    } else if (prototype === null) {
      this.#countParts(INSTANCE_PARTS)
      this.#tag(Tag.nullPrototype, 0)
      this.#object(value as Fields, depth)
    } else this.#instance(value, prototype, depth)
  }

  /** Matches classes by name, since another realm (a REPL, a test runner) has its own built-ins. */
  #instance(value: object, prototype: object, depth: number): void {
    const name = Object.hasOwn(prototype, 'constructor') ? prototype.constructor?.name : undefined
    const binary = BINARY_NAMES.indexOf(name as string)
    if (name !== 'Object' && name !== 'Array') this.#countParts(INSTANCE_PARTS)
    if (binary >= 0 && ArrayBuffer.isView(value)) {
      this.#binary(binary, new Uint8Array(value.buffer, value.byteOffset, value.byteLength))
    } else if (binary >= 0 && types.isArrayBuffer(value))
      this.#binary(binary, new Uint8Array(value))
    else if (name === 'Date' && types.isDate(value)) this.#tag(Tag.date, value.getTime())
    else if (name === 'Map' && types.isMap(value)) this.#map(value, depth)
    else if (name === 'Set' && types.isSet(value)) this.#list(Tag.set, [...value], depth)
    else if (name === 'Array' && Array.isArray(value)) this.#list(Tag.array, value, depth)
    else if (isError(value)) this.#error(value, depth)
    else if (name === 'Object' && Object.getPrototypeOf(prototype) === null) {
      this.#object(value as Fields, depth)
    } else throw EncodeError.unsupported(`an instance of ${name || 'a class'}`)
  }

  #object(object: Fields, depth: number): void {
    const keys = Object.keys(object)
    this.#countParts(CONTAINER_PARTS + keys.length)
    const values = Object.values(object)
    this.#keyList(keys)
    let index = 0
    try {
      for (; index < keys.length; index++) this.#value(values[index], depth)
    } catch (thrown) {
      throw EncodeError.prependStep(thrown, object, keys[index])
    }
  }

  #keyList(keys: string[]): void {
    this.keyLists ??= new Map()
    const latest = this.keyLists.get(keys[0])
    let keyList = latest
    for (let searched = 0; keyList !== undefined && searched < KEY_LISTS_SEARCHED; searched++) {
      if (sameKeys(keyList.keys, keys)) {
        this.#tag(Tag.object, keyList.index)
        return
      }
      keyList = keyList.previous
    }
    this.#countParts(keys.length)
    this.keyLists.set(keys[0], { keys, index: this.keyListCount++, previous: latest })
    this.#tag(Tag.newObject, keys.length)
    for (const key of keys) this.#string(key)
  }

  #list(tag: number, items: unknown[], depth: number): void {
    const { length } = items
    this.#countParts(CONTAINER_PARTS + length)
    this.#tag(tag, length)
    let index = 0
    try {
      for (; index < length; index++) this.#value(items[index], depth)
    } catch (thrown) {
      throw EncodeError.prependStep(thrown, items, index)
    }
  }

  #map(map: Map<unknown, unknown>, depth: number): void {
    this.#countParts(CONTAINER_PARTS + 2 * map.size)
    this.#tag(Tag.map, map.size)
    for (const [key, value] of map) {
      try {
        this.#value(key, depth)
        this.#value(value, depth)
      } catch (thrown) {
        throw EncodeError.prependStep(thrown, map, key)
      }
    }
  }

  #binary(kind: number, bytes: Uint8Array): void {
    const { length } = bytes
    this.#grow(length < MEASURED_LENGTH ? length + 4 : length)
    this.tokens.push(Tag.binary, kind, length < BATCH_BYTES ? Buffer.from(bytes) : bytes)
  }

  #pid(pid: ProcessId): void {
    const { origin } = pid
    origin.share(pid)
    const index = this.origins.indexOf(origin)
    if (index >= 0) this.#tag(Tag.pid, index)
    else {
      this.origins.push(origin)
      this.#tag(Tag.newPid, origin.name)
      this.#string(origin.incarnation)
    }
    this.tokens.push(pid.id)
  }

  /** Writes the nearest built-in class, a count, and each field's key, value and enumerability. */
  #error(error: Error, depth: number): void {
    const kind = ERROR_CLASSES.findLastIndex((errorClass) => error instanceof errorClass)
    const enumerable = Object.keys(error)
    const nonEnumerable = ERROR_FIELDS.filter((key) => key in error)
    if (error.name !== ERROR_CLASSES[kind]?.prototype.name) nonEnumerable.push('name')
    const keys = new Set([...enumerable, ...nonEnumerable])
    this.#countParts(CONTAINER_PARTS + 3 * keys.size)
    this.#tag(Tag.error, Math.max(kind, 0))
    this.tokens.push(keys.size)
    let index = 0
    for (const key of keys) {
      try {
        this.#string(key)
        this.#value((error as unknown as Fields)[key], depth)
        this.tokens.push(index++ < enumerable.length)
      } catch (thrown) {
        throw EncodeError.prependStep(thrown, error, key)
      }
    }
  }
}

export function isError(value: unknown): value is Error {
  return value instanceof Error || types.isNativeError(value)
}

function sameKeys(known: string[], keys: string[]): boolean {
  if (known.length !== keys.length) return false
  for (let index = 1; index < keys.length; index++) if (known[index] !== keys[index]) return false
  return true
}
