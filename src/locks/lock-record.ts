// The value of a lock's entry in the store: a line of text, and then the payload.
//
//   <node> <incarnation> <process> <token> [<node> <incarnation> <process> of a successor]

import type { ProcessId } from '../actor/pid.js'
import type { Runtime } from '../actor/runtime.js'
import { RookeryError } from '../env/errors.js'
import type { Entry } from '../store/store.js'

const MAX_PAYLOAD_BYTES = 1024 * 1024
const NEWLINE = 10

export const NO_PAYLOAD = new Uint8Array(0)

export interface LockRecord {
  readonly key: string
  readonly pid: ProcessId
  /** The fencing token: the revision at which this holder acquired the lock. */
  readonly token: bigint
  readonly payload: Uint8Array
  /** The process on another node to which the lock is being transferred. */
  readonly successor?: ProcessId
}

export function checkPayload({ length }: Uint8Array): void {
  if (length <= MAX_PAYLOAD_BYTES) return
  const message = `the value of a global key may have ${MAX_PAYLOAD_BYTES} bytes, but has ${length}`
  throw new RookeryError('tooLarge', message)
}

/** The write that acquires a lock cannot know its own revision, so token 0 stands for that. */
export function encodeLockRecord(record: Omit<LockRecord, 'key'>): Uint8Array {
  const { pid, token, payload, successor } = record
  pid.origin.share(pid)
  const line = `${formatPid(pid)} ${token}${successor === undefined ? '' : ` ${formatPid(successor)}`}`
  return joinLine(line, payload)
}

export function decodeLockRecord(runtime: Runtime, key: string, entry: Entry): LockRecord {
  const [line, payload] = splitLine(entry.value)
  const parts = line.split(' ')
  const pidAt = (at: number): ProcessId =>
    runtime.originOf(parts[at] as string, parts[at + 1] as string).pid(Number(parts[at + 2]))
  const token = parts[3] === '0' ? entry.modified : BigInt(parts[3] as string)
  return { key, pid: pidAt(0), token, payload, successor: parts.length > 4 ? pidAt(4) : undefined }
}

export function joinLine(line: string, payload: Uint8Array): Uint8Array {
  const length = Buffer.byteLength(line)
  const bytes = Buffer.allocUnsafe(length + 1 + payload.length)
  bytes.write(line)
  bytes[length] = NEWLINE
  if (payload.length > 0) bytes.set(payload, length + 1)
  return bytes
}

export function splitLine(value: Uint8Array): [line: string, payload: Uint8Array] {
  const end = value.indexOf(NEWLINE)
  // V8 moves a small array off the heap to make a view of it, which costs more than a copy.
  const bare = end + 1 === value.length
  const line = Buffer.from(bare ? value : value.subarray(0, end)).toString('utf8', 0, end)
  return [line, bare ? NO_PAYLOAD : value.subarray(end + 1)]
}

function formatPid({ origin, id }: ProcessId): string {
  return `${origin.name} ${origin.incarnation} ${id}`
}
