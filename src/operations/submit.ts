// Puts a new operation in the store. The write holds only while its id is nowhere in the store, so
// it can be sent again after a lost answer, even if the operation has ended meanwhile.

import { createHash } from 'node:crypto'
import type { Context } from '../actor/types.js'
import { decodeValue, encodeValue } from '../cluster/codec.js'
import { unknownOutcome } from '../coordination/limits.js'
import { type Comparison, Store } from '../coordination/store.js'
import { hasCode, quote, RookeryError } from '../env/errors.js'
import { nextId } from '../ids/index.js'
import { reviewUnmanaged } from './capacity.js'
import type { Definition } from './definition.js'
import type { Inquiry } from './inquiry.js'
import { ENDED, FULL, ID_PARTITION, ONCE, OPEN, PAGE, pageOf } from './keys.js'
import { encodeData, type OperationRecord, placeData, writesOf } from './record.js'

const DIGEST_BYTES = 16

interface Once {
  readonly text: string
  readonly key: string
  /** Of the operation's name and data. */
  readonly digest: string
}

export async function submit(
  ctx: Context,
  inquiry: Inquiry,
  definition: Definition,
  value: unknown,
  onceText: string | undefined,
): Promise<bigint> {
  const data = encodeData(value)
  const once = onceText === undefined ? undefined : onceOf(onceText, definition, value)
  const newId = await takeId(ctx, inquiry)
  const id = String(newId)
  const record = firstRecord(definition, data, once, ctx.now())
  const apply = writesOf(id, undefined, record, data)
  await reviewUnmanaged(inquiry, apply[0].value)
  const vacant = [OPEN + id, ENDED + id, FULL]
  if (once !== undefined) {
    apply.push({ type: 'put', key: ONCE + once.key, value: encodeValue([id, once.digest]) })
    vacant.push(ONCE + once.key)
  }
  const absent = vacant.map((key): Comparison => ({ key, field: 'modified', revision: 0n }))
  for (let revision = 0n; ; ) {
    const page: Comparison = { key: PAGE + pageOf(id), field: 'modified', revision }
    if ((await inquiry.write({ when: [...absent, page], apply })).applied) return newId
    const [[full, earlier], finding] = await Promise.all([
      inquiry.read(once ? [FULL, ONCE + once.key] : [FULL]).then(({ found }) => found),
      inquiry.find(id),
    ])
    if (once && earlier) return repeated(once, decodeValue(earlier.value, inquiry.runtime))
    if (finding.record !== undefined) return newId
    if (full && inquiry.inDoubt) throw unknownOutcome()
    if (full) throw new RookeryError('overloaded', Buffer.from(full.value).toString())
    revision = finding.page?.modified ?? 0n
  }
}

async function takeId(ctx: Context, { runtime, limit }: Inquiry): Promise<bigint> {
  const timeout = Math.max(0, limit.deadline - runtime.env.clock.monotonic())
  try {
    return await nextId(ctx, ID_PARTITION, { timeout })
  } catch (error) {
    if (!hasCode(error, 'refused') || runtime.service(Store).durable()) throw error
    const message =
      'operations must last, but this cluster keeps nothing on disk: give its nodes a dataDir'
    throw new RookeryError('refused', message)
  }
}

function firstRecord(
  { name, steps }: Definition,
  data: Uint8Array,
  once: Once | undefined,
  now: number,
): OperationRecord {
  const todo = [...steps.keys()]
  return {
    state: 'submitted',
    name,
    todo,
    done: [],
    step: todo[0],
    attempts: 0,
    submittedAt: now,
    changedAt: now,
    wait: 0,
    node: undefined,
    once: once?.key,
    error: undefined,
    failure: undefined,
    data: placeData(data),
  }
}

function repeated(once: Once, earlier: unknown): bigint {
  const [id, digest] = earlier as [string, string]
  if (digest === once.digest) return BigInt(id)
  const message = `once ${quote(once.text)} belongs to ${id}, which is another operation or has other data`
  throw new RookeryError('mismatch', message)
}

function onceOf(text: string, { name }: Definition, data: unknown): Once {
  return { text, key: digestOf(text), digest: digestOf([name, withSortedKeys(data)]) }
}

function digestOf(value: unknown): string {
  const hash = createHash('sha256').update(encodeValue(value)).digest()
  return hash.toString('base64url', 0, DIGEST_BYTES)
}

/** Data is the same whatever the order of its objects' keys. */
function withSortedKeys(value: unknown): unknown {
  if (typeof value !== 'object' || value === null) return value
  if (Array.isArray(value)) return value.map(withSortedKeys)
  if (value instanceof Set) return new Set([...value].map(withSortedKeys))
  if (value instanceof Map) return new Map(withSortedKeys([...value]) as [unknown, unknown][])
  const prototype = Object.getPrototypeOf(value)
  if (prototype !== null && prototype !== Object.prototype) return value
  const fields = Object.entries(value).sort(([one], [other]) => (one < other ? -1 : 1))
  return Object.fromEntries(fields.map(([key, field]) => [key, withSortedKeys(field)]))
}
