// Ids, and the blocks in which they are committed. The store keeps each partition's last block.

import { RookeryError } from '../../api.js'

export const COUNTER_BITS = 51n
export const LAST_PARTITION = 4095
export const BLOCK_IDS = 100_000
/** Skipped for each new generation of the store: eleven million blocks, more than it can have lost. */
const IDS_PER_GENERATION = 1n << 40n

export interface IdBlock {
  readonly partition: number
  readonly first: bigint
  readonly last: bigint
  /** The store's generation when the block was committed. It is stored under this name. */
  readonly rebuilds: number
}

export function blockKey(partition: number): string {
  return `ids/${partition}`
}

export function encodeIdBlock({ first, last, rebuilds }: IdBlock): Uint8Array {
  return Buffer.from(JSON.stringify({ first: String(first), last: String(last), rebuilds }))
}

/** `undefined` if the key is not that of a partition. */
export function parseIdBlock(key: string, value: Uint8Array): IdBlock | undefined {
  const partition = /^ids\/(\d+)$/.exec(key)?.[1]
  if (partition === undefined) return undefined
  const { first, last, rebuilds } = JSON.parse(Buffer.from(value).toString())
  return { partition: Number(partition), first: BigInt(first), last: BigInt(last), rebuilds }
}

export function blockAfter(
  partition: number,
  previous: IdBlock | undefined,
  generation: number,
): IdBlock {
  const skipped = BigInt(Math.max(0, generation - (previous?.rebuilds ?? 0))) * IDS_PER_GENERATION
  const first = (previous?.last ?? BigInt(partition) << COUNTER_BITS) + skipped + 1n
  const last = first + BigInt(BLOCK_IDS - 1)
  if (last >> COUNTER_BITS !== BigInt(partition)) {
    throw new RookeryError('refused', `partition ${partition} has no ids left; use another`)
  }
  return { partition, first, last, rebuilds: generation }
}
