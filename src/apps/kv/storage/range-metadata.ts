// The numbers that a member keeps for each range, as one row of its table.

import { RANGES } from '../ring/vnodes.js'

/** The highest epoch that was fenced. Lower ones are refused. */
export const PROMISED = 0
/** The member has every write that a majority took under a lower epoch, or a later one of its key. */
export const FLOOR = 1
/** 1 while the range's rows are left over from an earlier placement, and count for nothing. */
export const OBSOLETE = 2
/** In milliseconds. No tombstone of a later time has been dropped. */
export const HORIZON = 3

export type Mark = typeof PROMISED | typeof FLOOR | typeof OBSOLETE | typeof HORIZON

const MARK_BYTES = 6
export const MARKS_BYTES = RANGES * 4 * MARK_BYTES

export function readMark(marks: Buffer, range: number, mark: Mark): number {
  return marks.readUIntLE(offsetOf(range, mark), MARK_BYTES)
}

export function writeMark(marks: Buffer, range: number, mark: Mark, value: number): void {
  marks.writeUIntLE(value, offsetOf(range, mark), MARK_BYTES)
}

function offsetOf(range: number, mark: Mark): number {
  return (mark === HORIZON ? RANGES * 3 + range : range * 3 + mark) * MARK_BYTES
}
