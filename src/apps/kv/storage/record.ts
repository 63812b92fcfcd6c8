// A record is what a replica keeps for a key. It is the same bytes on disk, on the wire and in
// memory:
//
//    0  epoch        the epoch under which it was last written; 0 in a hint
//    6  first epoch  the epoch under which it was first written
//   12  time         the hybrid logical clock when it was first written, in microseconds
//   20  the encoded value; a tombstone has none
//
// The higher (epoch, time) wins. Only one coordinator ever writes under an epoch, so (first epoch,
// time) identifies a write, however often it is rewritten.

const HEADER = 20

export const NO_VALUE = Buffer.alloc(0)

export function makeRecord(epoch: number, time: number, value: Uint8Array): Buffer {
  const record = Buffer.allocUnsafe(HEADER + value.length)
  record.writeUIntLE(epoch, 0, 6)
  record.writeUIntLE(epoch, 6, 6)
  record.writeDoubleLE(time, 12)
  record.set(value, HEADER)
  return record
}

/** The same write under another epoch. A missing record becomes a tombstone of time 0. */
export function rewritten(record: Buffer | undefined, epoch: number): Buffer {
  if (record === undefined) return makeRecord(epoch, 0, NO_VALUE)
  const copy = Buffer.from(record)
  copy.writeUIntLE(epoch, 0, 6)
  return copy
}

export function epochOf(record: Buffer): number {
  return record.readUIntLE(0, 6)
}

export function timeOf(record: Buffer): number {
  return record.readDoubleLE(12)
}

export function isTombstone(record: Buffer): boolean {
  return record.length === HEADER
}

export function contentOf(record: Buffer): Buffer {
  return record.subarray(HEADER)
}

export function valueIn(record: Buffer | undefined): Buffer | undefined {
  return record === undefined || isTombstone(record) ? undefined : contentOf(record)
}

export function outranks(record: Buffer, epoch: number, time: number): boolean {
  const own = epochOf(record)
  return own > epoch || (own === epoch && timeOf(record) > time)
}

export function supersedes(record: Buffer, other: Buffer | undefined): boolean {
  return other === undefined || outranks(record, epochOf(other), timeOf(other))
}

export function isSameWrite(record: Buffer, other: Buffer): boolean {
  return record.compare(other, 6, HEADER, 6, HEADER) === 0
}

/** A hint has no epoch, so it wins over a record by its time alone. */
export function hintWins(hint: Buffer, record: Buffer | undefined): boolean {
  return record === undefined || timeOf(hint) > timeOf(record)
}
