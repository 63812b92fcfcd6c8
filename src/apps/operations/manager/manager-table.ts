// The live managers, the steps that each knows, and the ranges that each is assigned. A manager is
// in the table while it holds a lock under its node's lease.

import {
  decodeValue,
  type Entry,
  encodeValue,
  type LockRecord,
  quote,
  type Runtime,
} from '../../../kit/index.js'
import type { Definitions } from '../definition.js'
import type { OperationRecord } from '../storage/record.js'
import type { ManagerStatus } from '../types.js'
import { knowsNextStep, stepFor } from './progress.js'

const RANGE_COUNT = 1024
/** Fibonacci hashing: RANGE_COUNT over the golden ratio, so consecutive ids spread evenly. */
const HASH_MULTIPLIER = 633

/** What the primary stores under RANGES. The ranges are split evenly among `managers`, in order. */
interface RangeAssignment {
  readonly primary: string
  readonly managers: readonly string[]
  readonly capacity?: number
  readonly keep?: number
}

interface Capabilities {
  readonly concurrency: number
  /** The step names of each operation that the manager knows, by the operation's name. */
  readonly operations: ReadonlyMap<string, ReadonlySet<string>>
}

interface ManagerInfo extends Capabilities {
  readonly key: string
  readonly node: string
}

export function encodeCapabilities(definitions: Definitions, concurrency: number): Uint8Array {
  const known = [...definitions].map(([name, { steps }]) => [name, new Set(steps.keys())] as const)
  return encodeValue({ concurrency, operations: new Map(known) } satisfies Capabilities)
}

export class ManagerTable {
  /** In the order of their keys. */
  readonly managers: readonly ManagerInfo[]
  readonly assignment: RangeAssignment | undefined

  constructor(runtime: Runtime, locks: readonly LockRecord[], ranges: Entry | undefined) {
    // The locks of a node's earlier run stay in the store until that run's lease expires.
    const supersedes = (later: LockRecord, { pid, token }: LockRecord): boolean =>
      later.pid.node === pid.node && later.pid.origin !== pid.origin && later.token > token
    this.managers = locks
      .filter((lock) => !locks.some((other) => supersedes(other, lock)))
      .map(({ key, pid, payload }) => ({
        ...(decodeValue(payload, runtime) as Capabilities),
        key,
        node: pid.node,
      }))
      .sort((one, other) => (one.key < other.key ? -1 : 1))
    this.assignment = ranges && (decodeValue(ranges.value, runtime) as RangeAssignment)
  }

  /** The key of the range's manager or, if that cannot run the operation, of another that can. */
  preferredFor(id: string, record: OperationRecord): string | undefined {
    const range = (Number(BigInt(id) % BigInt(RANGE_COUNT)) * HASH_MULTIPLIER) % RANGE_COUNT
    const keys = this.assignment?.managers ?? []
    const owner = keys[Math.floor((range * keys.length) / RANGE_COUNT)]
    if (this.managers.some((manager) => manager.key === owner && canRun(manager, record)))
      return owner
    const able = this.managers.filter((manager) => canRun(manager, record))
    return able[range % able.length]?.key
  }

  /** Why no manager can run the operation, or `undefined` if one can. */
  whyUnrunnable(record: OperationRecord): string | undefined {
    if (this.managers.some((manager) => canRun(manager, record))) return undefined
    const name = quote(record.name)
    const steps = this.managers.map(({ operations }) => operations.get(record.name)).find(Boolean)
    if (steps === undefined) return `no manager knows the operation ${name}`
    return `no manager knows the step ${quote(stepFor(record, steps))} of ${name}`
  }

  describe(reservations: Iterable<LockRecord>): ManagerStatus[] {
    const running = new Map<string, number>()
    // The payload of a reservation is the key of its manager.
    for (const { payload } of reservations) {
      const key = Buffer.from(payload).toString()
      running.set(key, (running.get(key) ?? 0) + 1)
    }
    const keys = this.assignment?.managers ?? []
    const boundary = (index: number): number => Math.ceil((index * RANGE_COUNT) / keys.length)
    return this.managers.map(({ key, node, concurrency, operations }) => {
      const index = keys.indexOf(key)
      const range = index < 0 ? undefined : ([boundary(index), boundary(index + 1)] as const)
      return {
        node,
        primary: key === this.assignment?.primary,
        share: range === undefined ? 0 : (range[1] - range[0]) / RANGE_COUNT,
        range,
        running: running.get(key) ?? 0,
        concurrency,
        operations: [...operations.keys()],
      }
    })
  }
}

function canRun({ operations }: ManagerInfo, record: OperationRecord): boolean {
  return knowsNextStep(record, operations.get(record.name))
}
