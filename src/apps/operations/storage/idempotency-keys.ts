// The index from `once` strings to ids. A key of its own would cost each twenty times as much, so
// they are packed into 65,536 buckets by their digests. A submission adds its entry in the
// transaction that stores its operation, on condition that the bucket is as it was read.

import { createHash } from 'node:crypto'
import { types } from 'node:util'
import { RookeryError } from '../../../api.js'
import {
  appContext,
  CasBatcher,
  type Comparison,
  deadlineIn,
  decodeValue,
  type Entry,
  encodeValue,
  ignore,
  isPlainObject,
  quote,
  type Runtime,
  type StoreOperation,
  unchanged,
} from '../../../kit/index.js'
import { ONCE, ONCE_BUCKET } from './keys.js'

const BUCKET_BYTES = 2
// An entry has the next bytes of the string's digest, a digest of the job, and the id.
const JOB_OFFSET = 11
const ID_OFFSET = 16
export const ONCE_BYTES = 24
/** Of the digests in a key under ONCE. */
const LOOSE_DIGEST_BYTES = 16

export class IdempotencyKey {
  /** What the record keeps of it. */
  readonly bucket: string
  /** To be read for `earlierId` and `addition`. */
  readonly keys: readonly [bucket: string, loose: string]
  readonly #text: string
  readonly #mark: Buffer
  readonly #job: Buffer

  constructor(text: string, name: string, data: unknown) {
    const digest = digestOf(text)
    this.bucket = digest.toString('hex', 0, BUCKET_BYTES)
    this.keys = [ONCE_BUCKET + this.bucket, ONCE + looseForm(digest)]
    this.#text = text
    this.#mark = digest.subarray(BUCKET_BYTES, BUCKET_BYTES + JOB_OFFSET)
    this.#job = digestOf([name, withSortedKeys(data)])
  }

  /** Throws 'mismatch' if the string belongs to another job. */
  earlierId(runtime: Runtime, [bucket, loose]: readonly (Entry | undefined)[]): bigint | undefined {
    if (loose !== undefined) {
      const [id, job] = decodeValue(loose.value, runtime) as [string, string]
      return this.#checked(BigInt(id), job === looseForm(this.#job))
    }
    const entry = entriesOf(bucket).find((entry) => this.#mark.compare(entry, 0, JOB_OFFSET) === 0)
    if (entry === undefined) return undefined
    const same = this.#job.compare(entry, JOB_OFFSET, ID_OFFSET, 0, ID_OFFSET - JOB_OFFSET) === 0
    return this.#checked(entry.readBigUInt64BE(ID_OFFSET), same)
  }

  addition(id: bigint, [bucket]: readonly (Entry | undefined)[]): [Comparison, StoreOperation] {
    const [key] = this.keys
    const entry = Buffer.concat([this.#mark, this.#job], ONCE_BYTES)
    entry.writeBigUInt64BE(id, ID_OFFSET)
    return [
      unchanged(key, bucket?.modified),
      { type: 'put', key, value: bucket ? Buffer.concat([bucket.value, entry]) : entry },
    ]
  }

  #checked(id: bigint, sameJob: boolean): bigint {
    if (sameJob) return id
    const message = `once ${quote(this.#text)} belongs to ${id}, which is another operation or has other data`
    throw new RookeryError('mismatch', message)
  }
}

/** Takes operations out of the index. `onces` has the `once` field of at most a page of ids. */
export async function removeIdempotencyKeys(
  runtime: Runtime,
  onces: Map<string, string>,
): Promise<void> {
  const store = appContext(runtime).store
  const swaps = new CasBatcher(runtime, store, ignore)
  const forget = async (key: string, found: Entry | undefined): Promise<boolean> => {
    if (found === undefined) return true
    const left = (key.startsWith(ONCE) ? [] : entriesOf(found)).filter(
      (entry) => !onces.has(String(entry.readBigUInt64BE(ID_OFFSET))),
    )
    const content = left.length > 0 ? { value: Buffer.concat(left) } : undefined
    return (await swaps.add(key, found, content, deadlineIn(runtime))) === 'applied'
  }
  let keys = [...new Set(onces.values())].map(
    (once) => (once.length > 2 * BUCKET_BYTES ? ONCE : ONCE_BUCKET) + once,
  )
  while (keys.length > 0) {
    const apply = keys.map((key): StoreOperation => ({ type: 'get', key }))
    const { found } = await store.transact({ when: [], apply }, deadlineIn(runtime))
    const done = await Promise.all(keys.map((key, index) => forget(key, found[index])))
    keys = keys.filter((_key, index) => !done[index])
  }
}

function entriesOf(bucket: Entry | undefined): Buffer[] {
  const bytes = Buffer.from(bucket?.value ?? [])
  return Array.from({ length: bytes.length / ONCE_BYTES }, (_, index) =>
    bytes.subarray(index * ONCE_BYTES, (index + 1) * ONCE_BYTES),
  )
}

function digestOf(value: unknown): Buffer {
  return createHash('sha256').update(encodeValue(value)).digest()
}

function looseForm(digest: Buffer): string {
  return digest.toString('base64url', 0, LOOSE_DIGEST_BYTES)
}

/** Data is the same whatever the order of its objects' keys. */
function withSortedKeys(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withSortedKeys)
  if (types.isSet(value)) return new Set([...value].map(withSortedKeys))
  if (types.isMap(value)) return new Map(withSortedKeys([...value]) as [unknown, unknown][])
  if (!isPlainObject(value)) return value
  const fields = Object.entries(value).sort(([one], [other]) => (one < other ? -1 : 1))
  return Object.fromEntries(fields.map(([key, field]) => [key, withSortedKeys(field)]))
}
