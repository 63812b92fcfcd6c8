// The numbers that a member keeps for each range, as one row of its table. The row has the first
// three fields of every range, and then all watermarks.

import { RANGES } from '../ring/vnodes.js'

/** The highest epoch that the acceptor has promised. It refuses lower ones. */
export const PROMISED = 0
/** An epoch. The member has every write that a quorum accepted below it, or its successor. */
export const FLOOR = 1
/** 1 while the range's records are left over from an earlier placement, and must not be used. */
export const OBSOLETE = 2
/** A time in milliseconds. No tombstone of a later time has been dropped. */
export const WATERMARK = 3

export type MetadataField = typeof PROMISED | typeof FLOOR | typeof OBSOLETE | typeof WATERMARK

export const FIELD_BYTES = 6
export const METADATA_BYTES = RANGES * 4 * FIELD_BYTES

export function offsetOf(range: number, field: MetadataField): number {
  return (field === WATERMARK ? RANGES * 3 + range : range * 3 + field) * FIELD_BYTES
}
