// The WAL and snapshot files are sequences of checksummed frames. A WAL frame is synced before the
// next is written, so a power cut can tear only the last frame.
//
//   0  "RKF1"
//   4  the payload's length
//   8  the payload's CRC-32
//   12 the CRC-32 of those 12 bytes, seeded with the frame's offset in its file
//   16 the payload
//
// Numbers are 32 bits, little-endian. Because of the seed, a frame inside a stored value, or one
// that was written at the wrong offset, fails its checksum.

import { crc32 } from 'node:zlib'
import { atOnce, type Steps } from '../../../actor/scheduling/slices.js'

const MAGIC = Buffer.from('RKF1')
const HEADER_BYTES = 16

export function frame(payload: Uint8Array, offset: number): Uint8Array {
  const bytes = Buffer.allocUnsafe(HEADER_BYTES + payload.length)
  bytes.set(MAGIC)
  bytes.writeUInt32LE(payload.length, 4)
  bytes.writeUInt32LE(crc32(payload), 8)
  bytes.writeUInt32LE(crc32(bytes.subarray(0, 12), offset >>> 0), 12)
  bytes.set(payload, HEADER_BYTES)
  return bytes
}

interface Frames {
  readonly payloads: Uint8Array[]
  /** The offset at which the valid frames end. */
  readonly length: number
  /** After the valid frames: nothing, a bad last frame, or a bad frame with more after it. */
  readonly rest: 'nothing' | 'torn' | 'damaged'
}

/** Reads a file's frames up to the first torn or damaged one, yielding after each CRC check. */
export function* scanFrames(file: Uint8Array): Steps<Frames> {
  const bytes = Buffer.from(file.buffer, file.byteOffset, file.length)
  const payloads: Uint8Array[] = []
  let offset = 0
  while (offset < bytes.length) {
    const end = endOfFrame(bytes, offset)
    const payload = bytes.subarray(offset + HEADER_BYTES, end)
    const whole = end !== undefined && end <= bytes.length
    if (!whole || crc32(payload) !== bytes.readUInt32LE(offset + 8)) {
      const followed = end === undefined ? hasFrameAfter(bytes, offset) : end < bytes.length
      return { payloads, length: offset, rest: followed ? 'damaged' : 'torn' }
    }
    payloads.push(payload)
    offset = end
    yield
  }
  return { payloads, length: offset, rest: 'nothing' }
}

/** The bytes of a file that holds `text` in one frame. */
export function textFrame(text: string): Uint8Array {
  return frame(Buffer.from(text), 0)
}

/** Undefined if the file is missing or damaged. */
export function readTextFrame(file: Uint8Array | undefined): string | undefined {
  const payload = file && atOnce(scanFrames(file)).payloads[0]
  return payload && Buffer.from(payload).toString()
}

/** Undefined unless a valid header lies at `offset`. */
function endOfFrame(bytes: Buffer, offset: number): number | undefined {
  if (offset + HEADER_BYTES > bytes.length) return undefined
  const checksum = crc32(bytes.subarray(offset, offset + 12), offset >>> 0)
  if (checksum !== bytes.readUInt32LE(offset + 12)) return undefined
  return offset + HEADER_BYTES + bytes.readUInt32LE(offset + 4)
}

function hasFrameAfter(bytes: Buffer, offset: number): boolean {
  for (let at = bytes.indexOf(MAGIC, offset + 1); at >= 0; at = bytes.indexOf(MAGIC, at + 1)) {
    if (endOfFrame(bytes, at) !== undefined) return true
  }
  return false
}
