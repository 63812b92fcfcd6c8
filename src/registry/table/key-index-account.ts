// What the keys of one global shelf, or the groups, are charged to the memory budget.

import type { Budget } from '../../store/budget.js'
import { heapBytesOf } from '../../store/heap-size.js'
import type { KeyEntry, Registration } from './entry.js'
import { Packed } from './packed.js'
import type { Path } from './term.js'

const SLOT_BYTES = 160
/** For each element of a tuple: its atom, and its share of the Maps of the trie. */
const ATOM_BYTES = 100
/** The rosters that a group gets once it is read. */
const GROUP_BYTES = 800
/** With its pid, and its places in the rosters and in the replication. */
const HOLDING_BYTES = 300

export class KeyIndexAccount {
  readonly #budget: Budget
  /** Of the holdings of this node's processes, each as if it had a slot of its own. */
  #ownBytes = 0

  constructor(budget: Budget) {
    this.#budget = budget
  }

  /** Throws 'overloaded' unless a process of this node may take this key. */
  admitHolding(path: Path, text: string, value: unknown): void {
    this.#budget.admitWithReserve(keyBytesOf(path, text) + valueBytesOf(value), this.#ownBytes)
  }

  /** Throws 'overloaded' unless a holding of this node may have this value. */
  admitValue(holding: Registration, value: unknown): void {
    this.#budget.admitWithReserve(valueBytesOf(value) - valueBytesOf(holding.value), this.#ownBytes)
  }

  chargeSlot({ shelf, path, text }: KeyEntry, sign: 1 | -1): void {
    this.#budget.charge(
      sign * (slotBytesOf(path, text) + (shelf.type === 'group' ? GROUP_BYTES : 0)),
    )
  }

  chargeHolding(holding: Registration, sign: 1 | -1): void {
    const bytes = HOLDING_BYTES + valueBytesOf(holding.value)
    this.#budget.charge(sign * bytes)
    if (holding.tie === undefined) return
    this.#ownBytes += sign * (bytes + slotBytesOf(holding.slot.path, holding.slot.text))
  }
}

/** What the table takes for a key with one holder, apart from its value. */
export function keyBytesOf(path: Path, text: string): number {
  return slotBytesOf(path, text) + HOLDING_BYTES
}

export function valueBytesOf(value: unknown): number {
  return heapBytesOf(value instanceof Packed ? value.bytes : value)
}

/** The term is held as its text and as its atoms, at up to two bytes a character. */
function slotBytesOf(path: Path, text: string): number {
  return SLOT_BYTES + ATOM_BYTES * (Array.isArray(path) ? path.length : 1) + 4 * text.length
}
