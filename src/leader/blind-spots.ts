// The changes of a draft that Immer's patches leave out, so that copies would differ from the
// leader's state: a change within a Date or a binary array, and a key of a Map or a member of a Set
// that has moved to the end. The first is taken back and refused, and the second gets its patches.
// A state that has never held such a value costs nothing here.

import { types } from 'node:util'
import { ProcessId } from '../actor/pid.js'
import { RookeryError } from '../env/errors.js'
import type { Patch } from './drafts.js'

/** What is needed of a Date. */
interface Moment {
  getTime(): number
  setTime(time: number): void
}

type Collection = Map<unknown, unknown> | Set<unknown>

export class BlindSpots {
  readonly #times = new Map<Moment, number>()
  readonly #binaries = new Map<object, readonly [live: Uint8Array, copy: Uint8Array]>()
  #hasCollections = false

  /** Forgets the values that are no longer in `state`. */
  reset(state: object): void {
    this.#times.clear()
    this.#binaries.clear()
    this.note(state)
  }

  /** For a value that has come into the state, and that the codec has accepted. */
  note(value: unknown): void {
    if (typeof value !== 'object' || value === null || value instanceof ProcessId) return
    if (types.isDate(value)) this.#times.set(value, value.getTime())
    else if (ArrayBuffer.isView(value) || types.isArrayBuffer(value)) {
      const live = ArrayBuffer.isView(value)
        ? new Uint8Array(value.buffer, value.byteOffset, value.byteLength)
        : new Uint8Array(value)
      this.#binaries.set(value, [live, live.slice()])
    } else if (isCollection(value)) {
      this.#hasCollections = true
      for (const item of value.values()) this.note(item)
    } else for (const field of Object.values(value)) this.note(field)
  }

  /** Throws if a Date or a binary array has been changed in place, having changed it back. */
  checkUnchanged(): void {
    let changed: object | undefined
    for (const [date, time] of this.#times) {
      if (Object.is(date.getTime(), time)) continue
      date.setTime(time)
      changed = date
    }
    for (const [binary, [live, copy]] of this.#binaries) {
      if (Buffer.compare(live, copy) === 0) continue
      live.set(copy)
      changed = binary
    }
    if (changed === undefined) return
    const message = `a ${changed.constructor.name} in the leader's state was changed in place, which cannot be replicated; assign a new one`
    throw new RookeryError('badArgument', message)
  }

  /** The patches that are still needed once a copy of `before` has all the values of `after`. */
  movesBetween(before: object, after: object): Patch[] {
    const patches: Patch[] = []
    if (this.#hasCollections) addMoves(before, after, [], patches)
    return patches
  }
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
  } else if (Object.isFrozen(after)) {
    const keys = Array.isArray(after) ? after.keys() : Object.keys(after)
    for (const key of keys) descend(key, Reflect.get(before, key), Reflect.get(after, key))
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
