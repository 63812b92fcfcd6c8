import type { CallOptions, Context } from '../../api.js'
import { badArgument, contextOf } from '../../kit/index.js'
import { COUNTER_BITS, LAST_PARTITION } from './block.js'
import { partitionOf } from './partition.js'

/** Never the same twice in a cluster: partition * 2^51 + counter. Partitions are 1 to 4095. */
export function nextId(ctx: Context, partition = 1, options?: CallOptions): Promise<bigint> {
  const context = contextOf(ctx)
  if (!Number.isInteger(partition) || partition < 1 || partition > LAST_PARTITION) {
    const expected = `a whole number from 1 to ${LAST_PARTITION}`
    return Promise.reject(badArgument('partition', expected, partition))
  }
  return partitionOf(context.runtime, partition).next(context, options)
}

export function decodeId(id: bigint): { partition: number; counter: bigint } {
  const partition = typeof id === 'bigint' ? Number(id >> COUNTER_BITS) : 0
  if (partition < 1 || partition > LAST_PARTITION) {
    throw badArgument('id', 'a bigint that nextId gave', id)
  }
  return { partition, counter: BigInt.asUintN(Number(COUNTER_BITS), id) }
}
