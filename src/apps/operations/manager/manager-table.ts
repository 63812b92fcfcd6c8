// The managers, what each knows, and whose range an operation is in. A manager is on the roster
// while it holds a claim under its node's lease.

import {
  decodeValue,
  type Entry,
  encodeValue,
  type LockRecord,
  quote,
  type Runtime,
} from '../../../kit/index.js'
import type { OperationDefinition } from '../definition.js'
import type { OperationRecord } from '../storage/record.js'
import type { ManagerStatus } from '../types.js'
import { knowsNextStep, stepFor } from './progress.js'

const RANGE_COUNT = 1024
/** Near the golden share of RANGE_COUNT, so that any run of ids spreads evenly. */
const HASH_MULTIPLIER = 633

/** What the primary has decided: each of `managers`, in this order, has an even part. */
export interface RangeAssignment {
  readonly primary: string
  readonly managers: readonly string[]
  readonly capacity?: number
  readonly keep?: number
}

interface Capabilities {
  readonly concurrency: number
  /** The names of their steps, by the names of the operations. */
  readonly operations: ReadonlyMap<string, ReadonlySet<string>>
}

export interface ManagerInfo extends Capabilities {
  readonly key: string
  readonly node: string
}

export function encodeCapabilities(
  definitions: Iterable<OperationDefinition>,
  concurrency: number,
): Uint8Array {
  const known = [...definitions].map(({ name, steps }) => [name, new Set(steps.keys())] as const)
  return encodeValue({ concurrency, operations: new Map(known) } satisfies Capabilities)
}

export class ManagerTable {
  /** In the order of their keys. */
  readonly members: readonly ManagerInfo[]
  readonly split: RangeAssignment | undefined

  constructor(runtime: Runtime, locks: readonly LockRecord[], split: Entry | undefined) {
    // A node that has restarted leaves its old claims behind for a lease.
    const outlived = ({ pid, token }: LockRecord): boolean =>
      locks.some(
        (other) =>
          other.pid.node === pid.node && other.pid.origin !== pid.origin && other.token > token,
      )
    this.members = locks
      .filter((lock) => !outlived(lock))
      .map(({ key, pid, payload }) => ({
        ...(decodeValue(payload, runtime) as Capabilities),
        key,
        node: pid.node,
      }))
      .sort((one, other) => (one.key < other.key ? -1 : 1))
    this.split = split && (decodeValue(split.value, runtime) as RangeAssignment)
  }

  /** The key of the manager that takes the operation first, if any can. */
  preferredFor(id: string, record: OperationRecord): string | undefined {
    const range = (Number(BigInt(id) % BigInt(RANGE_COUNT)) * HASH_MULTIPLIER) % RANGE_COUNT
    const keys = this.split?.managers ?? []
    const owner = keys[Math.floor((range * keys.length) / RANGE_COUNT)]
    if (this.members.some((member) => member.key === owner && canRun(member, record))) return owner
    const able = this.members.filter((member) => canRun(member, record))
    return able[range % able.length]?.key
  }

  /** Why none of the managers can run it, if that is so. */
  whyUnrunnable(record: OperationRecord): string | undefined {
    if (this.members.some((member) => canRun(member, record))) return undefined
    const name = quote(record.name)
    const steps = this.members.map(({ operations }) => operations.get(record.name)).find(Boolean)
    if (steps === undefined) return `no manager knows the operation ${name}`
    return `no manager knows the step ${quote(stepFor(record, steps))} of ${name}`
  }

  /** The payload of a reservation is the key of its manager. */
  describe(reservations: Iterable<LockRecord>): ManagerStatus[] {
    const running = new Map<string, number>()
    for (const { payload } of reservations) {
      const key = Buffer.from(payload).toString()
      running.set(key, (running.get(key) ?? 0) + 1)
    }
    const keys = this.split?.managers ?? []
    const boundary = (index: number): number => Math.ceil((index * RANGE_COUNT) / keys.length)
    return this.members.map(({ key, node, concurrency, operations }) => {
      const index = keys.indexOf(key)
      const range = index < 0 ? undefined : ([boundary(index), boundary(index + 1)] as const)
      return {
        node,
        primary: key === this.split?.primary,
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
