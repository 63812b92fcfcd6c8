// The changes of a draft that Immer's patches leave out, so that copies would differ from the
// leader's state. A Date is locked, as Immer locks a Map. A binary array cannot be, so a change in
// one is found by comparison, taken back and refused. A key of a Map or a member of a Set that has
// moved to the end gets its patches. A state without such values costs next to nothing here.

import { types } from 'node:util'
import { ProcessId } from '../actor/pid.js'
import { RookeryError } from '../env/errors.js'
import type { Patch } from './drafts.js'

/** To compare this many bytes takes about as long as to visit one value. */
const BYTES_PER_VISIT = 1024

const DATE_UNITS = ['FullYear', 'Month', 'Date', 'Hours', 'Minutes', 'Seconds', 'Milliseconds']
const DATE_LOCK = Object.fromEntries(
  ['Time', 'Year', ...DATE_UNITS, ...DATE_UNITS.map((unit) => `UTC${unit}`)].map((unit) => [
    `set${unit}`,
    { value: (): never => refuseChange('Date') },
  ]),
)

type Collection = Map<unknown, unknown> | Set<unknown>

export class BlindSpots {
  readonly #binaries = new Map<object, readonly [live: Uint8Array, copy: Uint8Array]>()
  #hasCollections = false
  /** How many values the last survey visited, and how many binary arrays it found. */
  #surveyed = { values: 0, binaries: 0 }
  /** The work spent since then on the newer ones, which may have replaced others. */
  #extraWork = 0

  constructor(state: object) {
    this.#survey(state)
  }

  /** For a change that the codec has accepted. */
  noteChange(state: object, patches: readonly Patch[]): void {
    if (this.#extraWork > this.#surveyed.values) this.#survey(state)
    else for (const { value } of patches) this.#visit(value)
  }

  /** Throws if a binary array has been changed in place, having changed it back. */
  checkUnchanged(): void {
    let changed: object | undefined
    let count = 0
    for (const [binary, [live, copy]] of this.#binaries) {
      if (++count > this.#surveyed.binaries) this.#extraWork += 1 + copy.length / BYTES_PER_VISIT
      if (Buffer.compare(live, copy) === 0) continue
      live.set(copy)
      changed = binary
    }
    if (changed !== undefined) refuseChange(changed.constructor.name)
  }

  /** The patches that are still needed once a copy of `before` has all the values of `after`. */
  movesBetween(before: object, after: object): Patch[] {
    const patches: Patch[] = []
    if (this.#hasCollections) addMoves(before, after, [], patches)
    return patches
  }

  #survey(state: object): void {
    this.#binaries.clear()
    this.#extraWork = 0
    this.#surveyed = { values: this.#visit(state), binaries: this.#binaries.size }
  }

  /** Returns how many values it visited. */
  #visit(value: unknown): number {
    let visited = 1
    if (typeof value !== 'object' || value === null || value instanceof ProcessId) return visited
    if (types.isDate(value)) {
      if (Object.isExtensible(value)) Object.freeze(Object.defineProperties(value, DATE_LOCK))
    } else if (ArrayBuffer.isView(value) || types.isArrayBuffer(value)) {
      const live = ArrayBuffer.isView(value)
        ? new Uint8Array(value.buffer, value.byteOffset, value.byteLength)
        : new Uint8Array(value)
      this.#binaries.set(value, [live, live.slice()])
    } else {
      this.#hasCollections ||= isCollection(value)
      for (const item of isCollection(value) ? value.values() : Object.values(value)) {
        visited += this.#visit(item)
      }
    }
    return visited
  }
}

function refuseChange(kind: string): never {
  const message = `a ${kind} in a leader's state cannot be changed in place; assign a new one`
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
    for (let index = 0; index < after.length; index++) descend(index, before[index], after[index])
  } else if (Object.isFrozen(after)) {
    for (const key of Object.keys(after))
      descend(key, Reflect.get(before, key), Reflect.get(after, key))
  }
}

/** The end of `after`, from the first key that is out of the old order, unless all of it is new. */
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
