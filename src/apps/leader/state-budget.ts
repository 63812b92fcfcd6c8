// A leader's state in the memory budget. Measuring a state takes time in proportion to its size, so
// a change is first taken to add all that its patches hold, and the state is measured only when
// that estimate is not good enough.

import {
  type Actor,
  after,
  appContext,
  type Budget,
  coalesce,
  heapBytesOf,
  type Patch,
} from '../../kit/index.js'
import type { LogWriter } from './log/writer.js'

const MEASURE_AFTER_MS = 1000
/** Beyond the size of the state, how much may be charged for patches before it is measured. */
const UNMEASURED_BYTES = 16 * 1024

/** A leading instance holds the state twice: as it is committed, and as its handlers have left it. */
export function bytesOfCopies(value: unknown): number {
  return 2 * heapBytesOf(value)
}

/** Charges one instance's copy of the state, until the instance ends. */
export class StateCharge {
  readonly #instance: Actor
  readonly #budget: Budget
  readonly #copy: { readonly state: object }
  #charged = 0
  #measured = 0
  readonly #measureLater = coalesce(
    (task) => after(this.#instance, MEASURE_AFTER_MS, task),
    () => this.measure(),
  )

  constructor(instance: Actor, copy: { readonly state: object }) {
    this.#instance = instance
    this.#budget = appContext(instance.runtime).budget
    this.#copy = copy
    instance.addExitHook({ onExit: () => this.#budget.charge(-this.#charged) })
  }

  measure(): void {
    this.#measured = bytesOfCopies(this.#copy.state)
    this.#setCharge(this.#measured)
  }

  /** Call it once the patches are applied to the copy. */
  notePatches(patches: readonly Patch[]): void {
    if (patches.length === 0) return
    const estimate = this.#charged + bytesOfCopies(patches)
    if (estimate > 2 * this.#measured + UNMEASURED_BYTES) this.measure()
    else this.#setCharge(estimate)
    this.#measureLater()
  }

  #setCharge(bytes: number): void {
    if (this.#instance.ending !== undefined) return
    this.#budget.charge(bytes - this.#charged)
    this.#charged = bytes
  }
}

/** Admits the changes of one term, and counts their growth as pending until it is committed. */
export class StateAdmission {
  readonly #budget: Budget
  readonly #writer: LogWriter
  readonly #sizes = new WeakMap<object, number>()
  #pending = 0

  constructor(holder: Actor, writer: LogWriter) {
    this.#budget = appContext(holder.runtime).budget
    this.#writer = writer
    holder.addExitHook({ onExit: () => this.#addPending(-this.#pending) })
  }

  /** Returns the state's growth, or throws 'overloaded' if the budget has no room for it. */
  admit(previous: object, next: object, patches: readonly Patch[]): number {
    if (patches.length === 0) return 0
    const estimate = bytesOfCopies(patches)
    if (this.#budget.fits(estimate)) return estimate
    const growth = this.#sizeOf(next) - this.#sizeOf(previous)
    this.#budget.admit(growth)
    return growth
  }

  /** For a change that has just been appended to the log. */
  appended(growth: number): void {
    if (growth <= 0) return
    this.#addPending(growth)
    this.#writer.whenCommitted(() => this.#addPending(-growth))
  }

  #addPending(bytes: number): void {
    this.#pending += bytes
    this.#budget.addPending(bytes)
  }

  #sizeOf(state: object): number {
    const bytes = this.#sizes.get(state) ?? bytesOfCopies(state)
    this.#sizes.set(state, bytes)
    return bytes
  }
}
