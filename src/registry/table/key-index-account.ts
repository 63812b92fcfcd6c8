// Charges the keys of one global key index, or the groups, to the memory budget.

import type { Budget } from '../../store/budget.js'
import { heapBytesOf } from '../../store/heap-size.js'
import { EncodedValue } from './encoded-value.js'
import type { KeyEntry, Registration } from './key-entry.js'
import type { Path } from './term.js'

const KEY_ENTRY_BYTES = 160
/** For each element of a tuple: its atom, and its share of the Maps of the trie. */
const ATOM_BYTES = 100
/** The pid lists that a group gets when it is first read. */
const GROUP_BYTES = 800
/** A registration with its pid, and its items in the pid lists and in the replication's maps. */
const REGISTRATION_BYTES = 300

export class KeyIndexAccount {
  readonly #budget: Budget
  /** The bytes of this node's own registrations, each counted with a whole key entry. */
  #ownBytes = 0

  constructor(budget: Budget) {
    this.#budget = budget
  }

  /** Throws 'overloaded' unless a process of this node may take this key. */
  admitKey(path: Path, text: string, value: unknown): void {
    this.#budget.admitWithReserve(keyBytesOf(path, text) + valueBytesOf(value), this.#ownBytes)
  }

  /** Throws 'overloaded' unless a registration of this node may have this value. */
  admitValue(registration: Registration, value: unknown): void {
    const growth = valueBytesOf(value) - valueBytesOf(registration.value)
    this.#budget.admitWithReserve(growth, this.#ownBytes)
  }

  chargeEntry({ index, path, text }: KeyEntry, sign: 1 | -1): void {
    const groupBytes = index.type === 'group' ? GROUP_BYTES : 0
    this.#budget.charge(sign * (entryBytesOf(path, text) + groupBytes))
  }

  chargeRegistration({ entry, value, exitHook }: Registration, sign: 1 | -1): void {
    const bytes = REGISTRATION_BYTES + valueBytesOf(value)
    this.#budget.charge(sign * bytes)
    const isOwn = exitHook !== undefined
    if (isOwn) this.#ownBytes += sign * (bytes + entryBytesOf(entry.path, entry.text))
  }
}

/** The memory that a key with one holder takes in the table, without its value. */
export function keyBytesOf(path: Path, text: string): number {
  return entryBytesOf(path, text) + REGISTRATION_BYTES
}

export function valueBytesOf(value: unknown): number {
  return heapBytesOf(value instanceof EncodedValue ? value.bytes : value)
}

/** The term is held as its text and as its atoms, at up to two bytes a character. */
function entryBytesOf(path: Path, text: string): number {
  return KEY_ENTRY_BYTES + ATOM_BYTES * (Array.isArray(path) ? path.length : 1) + 4 * text.length
}
