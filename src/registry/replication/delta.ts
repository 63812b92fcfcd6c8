// The changes that a node sends to its peers about its own processes' global keys and groups.

import type { ProcessId } from '../../actor/pid.js'
import { EncodedValue } from '../table/encoded-value.js'
import type { Registration } from '../table/key-entry.js'
import type { KeyIndexType } from '../table/key-index.js'

export type WireValue = Uint8Array | number | undefined

/** `id` numbers a node's registrations, `pid` is a process's id, and `term` is canonical text. */
export type Delta =
  | [kind: 'add', id: number, type: KeyIndexType, term: string, pid: number, value: WireValue]
  | [kind: 'set', id: number, value: WireValue]
  | [kind: 'drop', id: number]
  /** The holder of a global name has ended. The store frees the name later. */
  | [kind: 'ended', id: number, term: string, pid: number]
  /** `giveAway` to a process of the receiving node. The wire spells it 'gift'. */
  | [kind: 'gift', initial: number, type: KeyIndexType, term: string, pid: number, value: WireValue]

/** How often one process may join one group. `members` repeats the process that often. */
export const MAX_JOINS = 1_000_000

const BYTES_OF_FIXED_FIELDS = 16

export function addition(id: number, { entry, pid, value }: Registration): Delta {
  return ['add', id, entry.index.type, entry.text, (pid as ProcessId).id, toWire(value)]
}

export function toWire(value: unknown): WireValue {
  return value instanceof EncodedValue ? value.bytes : (value as number | undefined)
}

/** An estimate of the delta's encoded size. */
export function bytesOf(delta: Delta): number {
  let bytes = BYTES_OF_FIXED_FIELDS
  for (const field of delta) if (typeof field !== 'number') bytes += field?.length ?? 0
  return bytes
}
