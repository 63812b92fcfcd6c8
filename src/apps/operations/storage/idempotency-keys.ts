// The index from idempotency keys (the `once` option) to ids. A store key for each would cost twenty
// times the memory, so they are packed into 65,536 buckets by their hashes. A submission adds its
// entry in the transaction that stores its operation, by compare-and-swap on the bucket.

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
// An entry is the next bytes of the key's hash, a hash of the operation's name and data, and the id.
const FINGERPRINT_OFFSET = 11
const ID_OFFSET = 16
export const ONCE_BYTES = 24
/** The length of the hashes in an entry under ONCE. */
const UNPACKED_HASH_BYTES = 16

/** What the store has under an idempotency key's `keys`. */
type Found = readonly (Entry | undefined)[]

export class IdempotencyKey {
  /** The `once` field of the operation's record. */
  readonly bucket: string
  readonly keys: readonly [bucket: string, unpacked: string]
  readonly #text: string
  readonly #hashSuffix: Buffer
  readonly #fingerprint: Buffer

  constructor(text: string, name: string, data: unknown) {
    const hash = hashOf(text)
    this.bucket = hash.toString('hex', 0, BUCKET_BYTES)
    this.keys = [ONCE_BUCKET + this.bucket, ONCE + unpackedForm(hash)]
    this.#text = text
    this.#hashSuffix = hash.subarray(BUCKET_BYTES, BUCKET_BYTES + FINGERPRINT_OFFSET)
    this.#fingerprint = hashOf([name, withSortedKeys(data)])
  }

  /** The id that has this key already. Throws 'mismatch' if its name or data is different. */
  earlierId(runtime: Runtime, [bucket, unpacked]: Found): bigint | undefined {
    if (unpacked !== undefined) {
      const [id, fingerprint] = decodeValue(unpacked.value, runtime) as [string, string]
      return this.#checked(BigInt(id), fingerprint === unpackedForm(this.#fingerprint))
    }
    const entry = entriesOf(bucket).find(
      (entry) => this.#hashSuffix.compare(entry, 0, FINGERPRINT_OFFSET) === 0,
    )
    if (entry === undefined) return undefined
    const stored = entry.subarray(FINGERPRINT_OFFSET, ID_OFFSET)
    const same = stored.equals(this.#fingerprint.subarray(0, stored.length))
    return this.#checked(entry.readBigUInt64BE(ID_OFFSET), same)
  }

  insertion(id: bigint, [bucket]: Found): [Comparison, StoreOperation] {
    const [key] = this.keys
    const entry = Buffer.concat([this.#hashSuffix, this.#fingerprint], ONCE_BYTES)
    entry.writeBigUInt64BE(id, ID_OFFSET)
    const value = bucket ? Buffer.concat([bucket.value, entry]) : entry
    return [unchanged(key, bucket?.modified), { type: 'put', key, value }]
  }

  #checked(id: bigint, sameFingerprint: boolean): bigint {
    if (sameFingerprint) return id
    const message = `once ${quote(this.#text)} belongs to ${id}, which is another operation or has other data`
    throw new RookeryError('mismatch', message)
  }
}

/** Removes operations from the index. `onceById` has the `once` fields of at most one page. */
export async function removeIdempotencyKeys(
  runtime: Runtime,
  onceById: ReadonlyMap<string, string | undefined>,
): Promise<void> {
  const store = appContext(runtime).store
  const swaps = new CasBatcher(runtime, store, ignore)
  const remove = async (key: string, found: Entry | undefined): Promise<boolean> => {
    if (found === undefined) return true
    const left = (key.startsWith(ONCE) ? [] : entriesOf(found)).filter(
      (entry) => !onceById.has(String(entry.readBigUInt64BE(ID_OFFSET))),
    )
    const content = left.length > 0 ? { value: Buffer.concat(left) } : undefined
    return (await swaps.add(key, found, content, deadlineIn(runtime))) === 'applied'
  }
  let keys = [...new Set(onceById.values())].flatMap((once) =>
    once ? (once.length > 2 * BUCKET_BYTES ? ONCE : ONCE_BUCKET) + once : [],
  )
  while (keys.length > 0) {
    const apply = keys.map((key): StoreOperation => ({ type: 'get', key }))
    const { found } = await store.transact({ when: [], apply }, deadlineIn(runtime))
    const done = await Promise.all(keys.map((key, index) => remove(key, found[index])))
    keys = keys.filter((_key, index) => !done[index])
  }
}

function entriesOf(bucket: Entry | undefined): Buffer[] {
  const bytes = Buffer.from(bucket?.value ?? [])
  return Array.from({ length: bytes.length / ONCE_BYTES }, (_, index) =>
    bytes.subarray(index * ONCE_BYTES, (index + 1) * ONCE_BYTES),
  )
}

function hashOf(value: unknown): Buffer {
  return createHash('sha256').update(encodeValue(value)).digest()
}

function unpackedForm(hash: Buffer): string {
  return hash.toString('base64url', 0, UNPACKED_HASH_BYTES)
}

/** Canonicalizes `value` by sorting each object's keys, so their order cannot change the hash. */
function withSortedKeys(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withSortedKeys)
  if (types.isSet(value)) return new Set([...value].map(withSortedKeys))
  if (types.isMap(value)) return new Map(withSortedKeys([...value]) as [unknown, unknown][])
  if (!isPlainObject(value)) return value
  const fields = Object.entries(value).sort(([one], [other]) => (one < other ? -1 : 1))
  return Object.fromEntries(fields.map(([key, field]) => [key, withSortedKeys(field)]))
}
