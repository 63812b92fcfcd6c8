// What one node tells another about the global keys and groups of its own processes.

import type { ProcessId } from '../../actor/pid.js'
import type { Registration } from '../table/entry.js'
import type { KeyIndexType } from '../table/key-index.js'
import { Packed } from '../table/packed.js'

export type WireValue = Uint8Array | number | undefined

/** An `id` numbers a holding among its node's, and a `pid` a process. A `term` is its text. */
export type Delta =
  | [kind: 'add', id: number, type: KeyIndexType, term: string, pid: number, value: WireValue]
  | [kind: 'set', id: number, value: WireValue]
  | [kind: 'drop', id: number]
  /** The holder of a global name has ended, which the store will say later. */
  | [kind: 'ended', id: number, term: string, pid: number]
  /** For a process of the receiving node. */
  | [kind: 'gift', initial: number, type: KeyIndexType, term: string, pid: number, value: WireValue]

/** Of one process in one group. A list of the members repeats it that often. */
export const MOST_JOINS = 1_000_000

const BYTES_OF_FIXED_FIELDS = 16

export function addition(id: number, { slot, pid, value }: Registration): Delta {
  return ['add', id, slot.shelf.type, slot.text, (pid as ProcessId).id, toWire(value)]
}

export function toWire(value: unknown): WireValue {
  return value instanceof Packed ? value.bytes : (value as number | undefined)
}

/** Roughly. */
export function bytesOf(news: Delta): number {
  let bytes = BYTES_OF_FIXED_FIELDS
  for (const field of news) if (typeof field !== 'number') bytes += field?.length ?? 0
  return bytes
}
