// Consistent hashing: the positions of keys and vnodes on the ring. They are part of the disk
// format, so nothing here may change.

import { hash } from 'node:crypto'

/** The ring is cut into this many equal ranges. The keys of one range have the same replicas. */
export const RANGES = 256
export const EVERY_RANGE: readonly number[] = Array.from({ length: RANGES }, (_, range) => range)

const RANGE_WIDTH = 2 ** 32 / RANGES
/** Each hash gives a node sixteen vnodes. */
const HASHES_PER_NODE = 64

export function rangeOf(key: string): number {
  return hash('sha512', key, 'binary').charCodeAt(0)
}

/** A member is one disk of one node, `name/random`. A node that has lost its disk is a new member. */
export function nameOf(member: string): string {
  return member.slice(0, member.lastIndexOf('/'))
}

/** The virtual nodes of the members. Their positions depend only on the node's name. */
export class Vnodes {
  readonly #distances = new Map<string, Float64Array>()

  /** Sorts the members by their first vnode clockwise from the start of the range. */
  clockwise(range: number, members: readonly string[]): string[] {
    const distance = (member: string): number => this.#distancesOf(member)[range] as number
    return members.toSorted((a, b) => distance(a) - distance(b) || (a < b ? -1 : 1))
  }

  /** The distance from the start of each range to the member's next vnode. */
  #distancesOf(member: string): Float64Array {
    const known = this.#distances.get(member)
    if (known !== undefined) return known
    const distances = new Float64Array(RANGES).fill(Number.POSITIVE_INFINITY)
    for (let round = 0; round < HASHES_PER_NODE; round++) {
      const points = hash('sha512', `${nameOf(member)}/${round}`, 'buffer')
      for (let offset = 0; offset < points.length; offset += 4) {
        const range = points[offset] as number
        const distance = points.readUInt32BE(offset) % RANGE_WIDTH
        distances[range] = Math.min(distances[range] as number, distance)
      }
    }
    for (let step = 2 * RANGES - 1; step >= 0; step--) {
      const beyond = RANGE_WIDTH + (distances[(step + 1) % RANGES] as number)
      distances[step % RANGES] = Math.min(distances[step % RANGES] as number, beyond)
    }
    this.#distances.set(member, distances)
    return distances
  }
}
