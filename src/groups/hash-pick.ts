// Which member a term belongs to. Nodes that see the same members agree, terms spread evenly, and a
// member that comes or goes moves only the terms that it gains or had.
//
// This is rendezvous hashing in two steps. A member's pid hashes to a bucket, and a term hashes to a
// permutation of all buckets. The first bucket in that order that has members is chosen, and then
// its member with the highest weight. The permutation can be inverted, so a small group ranks its
// members' buckets, while a large one walks the order. Either takes about the square root of the
// number of buckets in steps, at most.

import type { ProcessId } from '../actor/pid.js'
import type { KeyEntry, KeyListener, Registration } from '../registry/table/key-entry.js'

const HALF_BITS = 9
const HALF_MASK = (1 << HALF_BITS) - 1
const BUCKET_MASK = (1 << (2 * HALF_BITS)) - 1
const ROUNDS = 4

/** A group gets its picker at the first `pick` by hash, and keeps it until the group is empty. */
const pickers = new WeakMap<KeyEntry, HashPicker>()

export function pickByHash(group: KeyEntry, text: string): ProcessId | undefined {
  if (group.size === 0) return undefined
  return (pickers.get(group) ?? new HashPicker(group)).memberFor(hashText(text))
}

class HashPicker implements KeyListener {
  readonly #buckets = new Map<number, ProcessId[]>()
  readonly #stopListening: () => void

  constructor(entry: KeyEntry) {
    this.#stopListening = entry.index.listen(entry, this)
    pickers.set(entry, this)
    for (const registration of entry.registrations()) this.added(registration)
  }

  added(registration: Registration): void {
    const pid = registration.pid as ProcessId
    const bucket = hashPid(pid) & BUCKET_MASK
    this.#buckets.set(bucket, [...(this.#buckets.get(bucket) ?? []), pid])
  }

  removed({ pid, entry }: Registration): void {
    const bucket = hashPid(pid as ProcessId) & BUCKET_MASK
    const others = this.#buckets.get(bucket)?.filter((other) => other !== pid) ?? []
    if (others.length > 0) this.#buckets.set(bucket, others)
    else this.#buckets.delete(bucket)
    if (entry.size > 0) return
    this.#stopListening()
    pickers.delete(entry)
  }

  memberFor(seed: number): ProcessId {
    const buckets = this.#buckets
    let rank = 0
    if (buckets.size > HALF_MASK) while (!buckets.has(bucketAt(rank, seed))) rank++
    else {
      rank = BUCKET_MASK
      for (const bucket of buckets.keys()) rank = Math.min(rank, rankOf(bucket, seed))
    }
    const weight = (pid: ProcessId): number => mix(hashPid(pid) ^ seed)
    const candidates = buckets.get(bucketAt(rank, seed)) as ProcessId[]
    return candidates.reduce((best, pid) => (weight(pid) > weight(best) ? pid : best))
  }
}

/** A Feistel network, and so a permutation of the buckets. */
function rankOf(bucket: number, seed: number): number {
  let left = bucket >> HALF_BITS
  let right = bucket & HALF_MASK
  for (let round = 0; round < ROUNDS; round += 2) {
    left ^= scramble(right, seed, round)
    right ^= scramble(left, seed, round + 1)
  }
  return (left << HALF_BITS) | right
}

/** The inverse of `rankOf`. */
function bucketAt(rank: number, seed: number): number {
  let left = rank >> HALF_BITS
  let right = rank & HALF_MASK
  for (let round = ROUNDS - 2; round >= 0; round -= 2) {
    right ^= scramble(left, seed, round + 1)
    left ^= scramble(right, seed, round)
  }
  return (left << HALF_BITS) | right
}

function scramble(half: number, seed: number, round: number): number {
  return mix(seed ^ (half | (round << HALF_BITS))) & HALF_MASK
}

function hashPid(pid: ProcessId): number {
  return mix(hashText(pid.node) ^ mix(pid.id))
}

/** The 32-bit FNV-1a hash of `text`, passed through MurmurHash3's finalizer. */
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
