// Guards against the changes that Immer's patches leave out, which would make copies of a state
// differ.
//
// - A Date's setters are replaced by ones that throw, as Immer does with a Map's.
// - An object that is a Map's key or an error's field is frozen.
// - A binary cannot be frozen, and pino cannot log a frozen error, so a change in either is found by
//   comparison and undone.
// - A Map's key or a Set's member that has moved to the end gets patches of its own.
//
// A state without such values costs next to nothing here.

import { types } from 'node:util'
import { ProcessId } from '../../actor/pid.js'
import { isError } from '../../codec/value-writer.js'
import { RookeryError } from '../../env/errors.js'
import { frozen, type Patch } from './drafts.js'

/** Comparing this many bytes takes about as long as visiting one value. */
const BYTES_PER_VISIT = 1024

const DATE_UNITS = ['FullYear', 'Month', 'Date', 'Hours', 'Minutes', 'Seconds', 'Milliseconds']
const REFUSING_SETTERS = Object.fromEntries(
  ['Time', 'Year', ...DATE_UNITS, ...DATE_UNITS.map((unit) => `UTC${unit}`)].map((unit) => [
    `set${unit}`,
    { value: (): never => refuseChange('Date') },
  ]),
)

type Collection = Map<unknown, unknown> | Set<unknown>

/** The contents that a binary or an error had when it entered the state. */
interface Original {
  /** Puts the contents back. Returns whether they had been changed. */
  restore(): boolean
  /** The cost of one comparison, in visits. */
  readonly work: number
}

export class StateGuards {
  /** The state's binaries and errors, and perhaps some that it no longer has. */
  readonly #mutables = new Map<object, Original>()
  #hasCollections = false
  /** How many values the last full scan visited, and how many of them were mutable. */
  #scanned = { values: 0, mutables: 0 }
  /**
   * The work spent since that scan on newer mutable values. They may have replaced others, so the
   * state is scanned again once this exceeds the cost of a scan.
   */
  #extraWork = 0

  constructor(state: object) {
    this.#scan(state)
  }

  /** False only if nothing in the state can be changed in place, so that it is safe to share. */
  get hasMutables(): boolean {
    return this.#mutables.size > 0
  }

  /** `patches` led to `state`, and their values are decoded or satisfy `isImmutable`. */
  noteChange(state: object, patches: readonly Patch[]): void {
    if (this.#extraWork > this.#scanned.values) this.#scan(state)
    else for (const { value } of patches) this.#visit(value)
  }

  /** Undoes every change in place. Returns one of the values that had been changed. */
  restore(): object | undefined {
    if (this.#mutables.size === 0) return undefined
    let changed: object | undefined
    let count = 0
    for (const [value, original] of this.#mutables) {
      if (++count > this.#scanned.mutables) this.#extraWork += original.work
      if (original.restore()) changed = value
    }
    return changed
  }

  /** Throws if a binary or an error has been changed in place, having changed it back. */
  checkUnchanged(): void {
    const changed = this.restore()
    if (changed !== undefined) refuseChange(changed.constructor.name)
  }

  /** The patches that put Maps and Sets into the order of `after`, once Immer's have been applied. */
  movesBetween(before: object, after: object): Patch[] {
    const patches: Patch[] = []
    if (this.#hasCollections) addMoves(before, after, [], patches)
    return patches
  }

  #scan(state: object): void {
    this.restore()
    this.#mutables.clear()
    this.#scanned = { values: this.#visit(state), mutables: this.#mutables.size }
    this.#extraWork = 0
  }

  /** Returns how many values it visited. */
  #visit(value: unknown): number {
    let visited = 1
    if (typeof value !== 'object' || value === null || value instanceof ProcessId) return visited
    if (types.isDate(value)) {
      if (Object.isExtensible(value))
        Object.freeze(Object.defineProperties(value, REFUSING_SETTERS))
    } else if (ArrayBuffer.isView(value) || types.isArrayBuffer(value)) {
      this.#track(value, originalBinary(value))
    } else if (isError(value)) {
      this.#track(value, originalError(value))
      for (const field of fieldsOf(value)) visited += this.#visit(frozen(field))
    } else {
      this.#hasCollections ||= isCollection(value)
      if (value instanceof Map) for (const key of value.keys()) visited += this.#visit(frozen(key))
      for (const item of isCollection(value) ? value.values() : Object.values(value)) {
        visited += this.#visit(item)
      }
    }
    return visited
  }

  #track(value: object, original: Original): void {
    this.#mutables.set(value, original)
    this.#extraWork += original.work
  }
}

/** Whether a value is frozen throughout, and has nothing that a decoded copy of it would lack. */
export function isImmutable(value: unknown): boolean {
  if (typeof value !== 'object' || value === null || value instanceof ProcessId) return true
  const isArray = Array.isArray(value)
  const prototype = isArray ? Array.prototype : Object.prototype
  if (Object.getPrototypeOf(value) !== prototype || !Object.isFrozen(value)) return false
  const keys = Reflect.ownKeys(value)
  // An array's own keys are its indices, then `length`, then any others.
  if (isArray && (keys.pop() !== 'length' || keys.length !== value.length)) return false
  return keys.every((key) => {
    const field = Object.getOwnPropertyDescriptor(value, key) as PropertyDescriptor
    return typeof key === 'string' && field.enumerable && !field.get && isImmutable(field.value)
  })
}

function originalBinary(binary: ArrayBufferView | ArrayBuffer): Original {
  const live = ArrayBuffer.isView(binary)
    ? new Uint8Array(binary.buffer, binary.byteOffset, binary.byteLength)
    : new Uint8Array(binary)
  const copy = live.slice()
  return {
    work: 1 + copy.length / BYTES_PER_VISIT,
    restore() {
      if (Buffer.compare(live, copy) === 0) return false
      live.set(copy)
      return true
    },
  }
}

function originalError(error: Error): Original {
  const descriptors = Object.getOwnPropertyDescriptors(error)
  const names = Object.getOwnPropertyNames(error)
  const fields = fieldsOf(error)
  const enumerable = Object.keys(error).length
  const isIntact = (name: string, index: number): boolean =>
    name === names[index] && Object.is(Reflect.get(error, name), fields[index])
  return {
    work: 1 + names.length,
    restore() {
      const now = Object.getOwnPropertyNames(error)
      const sameCounts = now.length === names.length && Object.keys(error).length === enumerable
      if (sameCounts && now.every(isIntact)) return false
      for (const name of now) Reflect.deleteProperty(error, name)
      Object.defineProperties(error, descriptors)
      return true
    },
  }
}

function fieldsOf(error: Error): unknown[] {
  return Object.getOwnPropertyNames(error).map((name) => Reflect.get(error, name))
}

function refuseChange(kind: string): never {
  const message = `the ${kind} in the state cannot be changed in place; assign a new one`
  throw new RookeryError('badArgument', message)
}

function isCollection(value: object): value is Collection {
  return value instanceof Map || value instanceof Set
}

function addMoves(before: unknown, after: unknown, path: Patch['path'], patches: Patch[]): void {
  if (typeof before !== 'object' || typeof after !== 'object' || !before || !after) return
  const descend = (key: unknown, was: unknown, is: unknown): void => {
    if (was !== is) addMoves(was, is, [...path, key as string], patches)
  }
  if (before instanceof Map && after instanceof Map) {
    for (const [key, value] of after) {
      if (typeof value === 'object') descend(key, before.get(key), value)
    }
    for (const key of movedKeys(before, after)) {
      const place = [...path, key as string]
      patches.push({ op: 'remove', path: place }, { op: 'add', path: place, value: after.get(key) })
    }
  } else if (before instanceof Set && after instanceof Set) {
    const place = [...path, 0]
    for (const value of movedKeys(before, after)) {
      patches.push({ op: 'remove', path: place, value }, { op: 'add', path: place, value })
    }
  } else if (Array.isArray(before) && Array.isArray(after)) {
    const length = Math.min(before.length, after.length)
    for (let index = 0; index < length; index++) descend(index, before[index], after[index])
  } else if (Object.isFrozen(after)) {
    for (const key of Object.keys(after))
      descend(key, Reflect.get(before, key), Reflect.get(after, key))
  }
}

/** The keys of `after` from the first that breaks the order of `before`. None if those are all new. */
function movedKeys(before: Collection, after: Collection): unknown[] {
  const old = before.keys()
  const end: unknown[] = []
  for (const key of after.keys()) {
    let next = old.next()
    while (!next.done && !Object.is(next.value, key)) next = old.next()
    if (next.done) end.push(key)
  }
  return end.some((key) => before.has(key)) ? end : []
}
