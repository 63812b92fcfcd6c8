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
    instance.addExitHook({
      onExit: () => this.#budget.charge(-this.#charged),
    })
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
