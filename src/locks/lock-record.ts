// How a claim is kept in the store: a line of text, and then its payload.
//
//   <node> <incarnation> <process> <token> [<node> <incarnation> <process> of an heir]

import type { ProcessId } from '../actor/pid.js'
import type { Runtime } from '../actor/runtime.js'
import { RookeryError } from '../env/errors.js'
import type { Entry } from '../store/store.js'

const LARGEST_PAYLOAD = 1024 * 1024
const NEWLINE = 10

export const NO_PAYLOAD = new Uint8Array(0)

export interface LockRecord {
  readonly key: string
  readonly pid: ProcessId
  /** The revision at which this holder acquired the key. */
  readonly token: bigint
  readonly payload: Uint8Array
  /** The process on another node that the holder is giving it to. */
  readonly successor?: ProcessId
}

export function checkPayload({ length }: Uint8Array): void {
  if (length <= LARGEST_PAYLOAD) return
  const message = `the value of a global key may have ${LARGEST_PAYLOAD} bytes, but has ${length}`
  throw new RookeryError('tooLarge', message)
}

/** A write that acquires cannot know its own revision. Its token is 0, which stands for that. */
export function encodeLockRecord({
  pid,
  token,
  payload,
  successor: heir,
}: Omit<LockRecord, 'key'>): Uint8Array {
  pid.origin.share(pid)
  const line = `${words(pid)} ${token}${heir === undefined ? '' : ` ${words(heir)}`}`
  return joinLine(line, payload)
}

export function decodeLockRecord(
  runtime: Runtime,
  key: string,
  { value, modified }: Entry,
): LockRecord {
  const [line, payload] = splitLine(value)
  const parts = line.split(' ')
  const pidAt = (at: number): ProcessId =>
    runtime.originOf(parts[at] as string, parts[at + 1] as string).pid(Number(parts[at + 2]))
  const token = parts[3] === '0' ? modified : BigInt(parts[3] as string)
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
  // A view of a small array would first move it off the heap, which costs more than a copy.
  const bare = end + 1 === value.length
  const line = Buffer.from(bare ? value : value.subarray(0, end)).toString('utf8', 0, end)
  return [line, bare ? NO_PAYLOAD : value.subarray(end + 1)]
}

function words({ origin, id }: ProcessId): string {
  return `${origin.name} ${origin.incarnation} ${id}`
}
