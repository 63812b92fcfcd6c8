import { contextOf } from '../actor/context.js'
import type { Runtime } from '../actor/runtime.js'
import type { CallOptions, Context } from '../actor/types.js'
import { badArgument } from '../env/errors.js'
import { COUNTER_BITS, LAST_PARTITION } from './block.js'
import { Partition } from './partition.js'

class Partitions {
  readonly #runtime: Runtime
  readonly #used = new Map<number, Partition>()

  constructor(runtime: Runtime) {
    this.#runtime = runtime
  }

  get(number: number): Partition {
    const partition = this.#used.get(number)
    if (partition !== undefined) return partition
    this.#used.set(number, new Partition(this.#runtime, number))
    return this.get(number)
  }
}

/** Never the same twice in a cluster: partition * 2^51 + counter. Partitions are 1 to 4095. */
export function nextId(ctx: Context, partition = 1, options?: CallOptions): Promise<bigint> {
  const context = contextOf(ctx)
  if (!Number.isInteger(partition) || partition < 1 || partition > LAST_PARTITION) {
    const expected = `a whole number from 1 to ${LAST_PARTITION}`
    return Promise.reject(badArgument('partition', expected, partition))
  }
  return context.runtime.demand(Partitions).get(partition).next(context, options)
}

export function decodeId(id: bigint): { partition: number; counter: bigint } {
  const partition = typeof id === 'bigint' ? Number(id >> COUNTER_BITS) : 0
  if (partition < 1 || partition > LAST_PARTITION) {
    throw badArgument('id', 'a bigint that nextId gave', id)
  }
  return { partition, counter: BigInt.asUintN(Number(COUNTER_BITS), id) }
}
