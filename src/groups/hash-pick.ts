// Which member a term belongs to. Nodes that see the same members agree, terms spread evenly, and a
// member that comes or goes moves only the terms that it gains or had.
//
// This is rendezvous hashing in two steps. A member's pid hashes to a cell, and a term to an order
// of all cells; the first cell in that order that has members wins, and they draw lots. The order
// is a permutation that can be run both ways, so a small group ranks its members' cells and a large
// one walks the order: either takes at most the square root of the number of cells in steps.

import type { ProcessId } from '../actor/pid.js'
import type { KeyEntry, Listener, Registration } from '../registry/table/entry.js'

const HALF_BITS = 9
const HALF_MASK = (1 << HALF_BITS) - 1
const CELL_MASK = (1 << (2 * HALF_BITS)) - 1
const ROUNDS = 4

/** Made at a group's first `pick` by hash, and kept until the group is empty. */
class Placement implements Listener {
  readonly #cells = new Map<number, ProcessId[]>()
  readonly #close: () => void

  constructor(slot: KeyEntry, closed: () => void) {
    const stopListening = slot.shelf.listen(slot, this)
    this.#close = () => {
      stopListening()
      closed()
    }
    for (const holding of slot.holdings()) this.added(holding)
  }

  added(holding: Registration): void {
    const pid = holding.pid as ProcessId
    const cell = hashPid(pid) & CELL_MASK
    this.#cells.set(cell, [...(this.#cells.get(cell) ?? []), pid])
  }

  removed({ pid, slot }: Registration): void {
    const cell = hashPid(pid as ProcessId) & CELL_MASK
    const others = this.#cells.get(cell)?.filter((other) => other !== pid) ?? []
    if (others.length > 0) this.#cells.set(cell, others)
    else this.#cells.delete(cell)
    if (slot.size > 0) return
    this.#close()
  }

  memberFor(seed: number): ProcessId {
    const cells = this.#cells
    let rank = 0
    if (cells.size > HALF_MASK) while (!cells.has(cellAt(rank, seed))) rank++
    else {
      rank = CELL_MASK
      for (const cell of cells.keys()) rank = Math.min(rank, rankOf(cell, seed))
    }
    const lot = (pid: ProcessId): number => mix(hashPid(pid) ^ seed)
    const rivals = cells.get(cellAt(rank, seed)) as ProcessId[]
    return rivals.reduce((best, pid) => (lot(pid) > lot(best) ? pid : best))
  }
}

export class Placements {
  readonly #groups = new Map<KeyEntry, Placement>()

  memberFor(slot: KeyEntry, text: string): ProcessId | undefined {
    if (slot.size === 0) return undefined
    const placement = this.#groups.get(slot) ?? new Placement(slot, () => this.#groups.delete(slot))
    this.#groups.set(slot, placement)
    return placement.memberFor(hashText(text))
  }
}

/** A Feistel network, and so a permutation of the cells. */
function rankOf(cell: number, seed: number): number {
  let left = cell >> HALF_BITS
  let right = cell & HALF_MASK
  for (let round = 0; round < ROUNDS; round++) {
    const mixed = left ^ scramble(right, seed, round)
    left = right
    right = mixed
  }
  return (left << HALF_BITS) | right
}

/** The inverse of `rankOf`. */
function cellAt(rank: number, seed: number): number {
  let left = rank >> HALF_BITS
  let right = rank & HALF_MASK
  for (let round = ROUNDS - 1; round >= 0; round--) {
    const mixed = right ^ scramble(left, seed, round)
    right = left
    left = mixed
  }
  return (left << HALF_BITS) | right
}

function scramble(half: number, seed: number, round: number): number {
  return mix(seed ^ (half | (round << HALF_BITS))) & HALF_MASK
}

function hashPid(pid: ProcessId): number {
  return mix(hashText(pid.node) ^ mix(pid.id))
}

/** FNV-1a, mixed. */
function hashText(text: string): number {
  let hash = 0x811c9dc5
  for (let index = 0; index < text.length; index++) {
    hash = Math.imul(hash ^ text.charCodeAt(index), 0x01000193)
  }
  return mix(hash)
}

/** MurmurHash3's finalizer: each bit of the result depends on every bit of `value`. */
function mix(value: number): number {
  const once = Math.imul(value ^ (value >>> 16), 0x85ebca6b)
  const twice = Math.imul(once ^ (once >>> 13), 0xc2b2ae35)
  return twice ^ (twice >>> 16)
}
