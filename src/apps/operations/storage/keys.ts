// Where operations are in the store. These keys and their values are a released format, which
// docs/internals/operations-format.md describes. The 1 is its version: another format takes another prefix,
// so that an older release never meets what it cannot read.

import { bookkeepingKey } from '../../../kit/index.js'

const ROOT = 'ops/1/'

/** Nodes with a manager mirror what is under this prefix. Everything else is read on demand. */
export const LIVE = `${ROOT}live/`
export const OPEN = `${LIVE}open/`
export const ENDED = `${LIVE}ended/`
export const SUMMARY = `${LIVE}summary/`
export const RANGES = bookkeepingKey(`${LIVE}ranges`)
/** While it exists, nothing is submitted. Its value says why. */
export const FULL = bookkeepingKey(`${LIVE}full`)

export const PAGE = `${ROOT}page/`
export const DATA = `${ROOT}data/`
/** The highest id that has been cleared out, or is about to be. */
export const SWEPT = `${ROOT}swept`
export const ONCE_BUCKET = `${ROOT}onces/`
/** One `once` under a key of its own. These are honoured and expire, but none is written. */
export const ONCE = `${ROOT}once/`

/** Prefixes of claims. The entries of their holders are under HELD. */
export const MANAGERS = `${ROOT}managers/`
export const RESERVATIONS = `${ROOT}reserved/`
export const HELD = 'held/'

/** A partition of their own keeps the ids dense, and so the pages full. */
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
