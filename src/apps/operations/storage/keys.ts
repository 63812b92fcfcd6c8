// The store keys of operations. They and their values are a released format, which
// docs/internals/operations.md describes. The 1 is its version: another format takes another prefix,
// so that an older release never finds a value that it cannot read.

import { bookkeepingKey } from '../../../kit/index.js'

const ROOT = 'ops/1/'

/** Nodes with a manager cache the keys under this prefix. Everything else is read on demand. */
export const LIVE = `${ROOT}live/`
export const OPEN = `${LIVE}open/`
export const ENDED = `${LIVE}ended/`
export const SUMMARY = `${LIVE}summary/`
export const RANGES = bookkeepingKey(`${LIVE}ranges`)
/** While this key exists, submissions are refused. Its value says why. */
export const FULL = bookkeepingKey(`${LIVE}full`)

export const PAGE = `${ROOT}page/`
export const DATA = `${ROOT}data/`
/** The highest id that the sweeper has deleted, or is about to delete. */
export const SWEPT = `${ROOT}swept`
export const ONCE_BUCKET = `${ROOT}onces/`
/** Idempotency keys that are not packed into a bucket. They are read and expire, but never written. */
export const ONCE = `${ROOT}once/`

/** Prefixes of locks. The entry of a lock that is held is under the prefix plus HELD. */
export const MANAGERS = `${ROOT}managers/`
export const RESERVATIONS = `${ROOT}reserved/`
export const HELD = 'held/'

/** Operations have an id partition to themselves, so their ids are consecutive and pages are full. */
export const ID_PARTITION = 4095
/** What a key costs a node in memory, apart from its value. */
export const KEY_BYTES = 400

/** Reads the value of SWEPT. */
export function highestSwept(value: Uint8Array | undefined): bigint {
  return value === undefined ? -1n : BigInt(Buffer.from(value).toString())
}

/** A page holds the hundred ids that differ only in their last two digits. */
export function pageOf(id: string): string {
  return id.slice(0, -2)
}

/** The keys under which an operation's record may be, in the order in which it moves. */
export function recordKeys(id: string): [open: string, ended: string, page: string] {
  return [OPEN + id, ENDED + id, PAGE + pageOf(id)]
}
