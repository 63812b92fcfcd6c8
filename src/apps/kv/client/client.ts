import { type CallOptions, type Context, RookeryError } from '../../../api.js'
import {
  badArgument,
  CALL_CHECKS,
  checkFields,
  contextOf,
  DEFAULT_TIMEOUT_MS,
  decodeValue,
  encodeValue,
  isTooLargeToPrint,
  oneOf,
} from '../../../kit/index.js'
import type { Level } from '../requests.js'
import { View } from '../ring/membership.js'
import { nameOf, rangeOf } from '../ring/vnodes.js'
import { Courier, type Terms } from './router.js'
import { describeReach } from './routing.js'
import { scanPages } from './scan.js'

const LONGEST_KEY_BYTES = 1024
const LARGEST_VALUE_BYTES = 16 * 2 ** 20
/** So that a string or a buffer of just that size fits with its encoding. */
const ENCODING_BYTES = 64

export interface KvOptions extends CallOptions {
  /** Default 'QUORUM'. */
  level?: Level
}

export interface KvClient<V> {
  get(key: string, options?: KvOptions): Promise<V | undefined>
  put(key: string, value: V, options?: KvOptions): Promise<void>
  /** Rejects with 'taken' if the key exists. */
  insert(key: string, value: V, options?: KvOptions): Promise<void>
  /** Compare (by structure, ignoring key order) and set. Rejects with 'notFound' or 'mismatch'. */
  update(key: string, expected: V, value: V, options?: KvOptions): Promise<void>
  /** Whether the key existed. */
  delete(key: string, options?: KvOptions): Promise<boolean>
  /** In the order of the keys. The timeout is for each page. */
  scan(prefix?: string, options?: KvOptions): AsyncIterable<[key: string, value: V]>
  /** The nodes that keep the key, its coordinator first. */
  replicasOf(key: string): Promise<string[]>
}

const OPTION_CHECKS = { ...CALL_CHECKS, level: oneOf('ONE', 'QUORUM', 'ALL') }
const USUAL_TERMS: Terms = { level: 'QUORUM', timeout: DEFAULT_TIMEOUT_MS, signal: undefined }

/** Works on any node of the cluster, hidden ones too. */
export function kvClient<V = unknown>(ctx: Context): KvClient<V> {
  const context = contextOf(ctx)
  const { runtime } = context
  const view = runtime.demand(View)
  const courier = new Courier(context, view)
  return {
    async get(key, options) {
      const bytes = await courier.carry('get', checkKey(key), termsOf(options))
      return bytes === undefined ? undefined : (decodeValue(bytes as Buffer, runtime) as V)
    },
    async put(key, value, options) {
      await courier.carry('put', checkKey(key), termsOf(options), encode(value))
    },
    async insert(key, value, options) {
      await courier.carry('insert', checkKey(key), termsOf(options), encode(value))
    },
    async update(key, expected, value, options) {
      const terms = termsOf(options)
      await courier.carry(
        'update',
        checkKey(key),
        terms,
        encode(value),
        encode(expected, 'expected'),
      )
    },
    async delete(key, options) {
      return (await courier.carry('delete', checkKey(key), termsOf(options))) as boolean
    },
    async *scan(prefix = '', options = undefined) {
      checkKey(prefix, 'prefix')
      const terms = termsOf(options)
      const get = (key: string): Promise<Buffer | undefined> =>
        courier.carry('get', key, terms) as Promise<Buffer | undefined>
      for await (const rows of scanPages({ context, view, prefix, get, ...terms })) {
        for (const [key, bytes] of rows) {
          if (bytes !== undefined) yield [key, decodeValue(bytes, runtime) as V]
        }
      }
    },
    async replicasOf(key) {
      const range = rangeOf(checkKey(key))
      const { clock } = runtime.env
      const deadline = clock.monotonic() + DEFAULT_TIMEOUT_MS
      while (view.ring === undefined) {
        const left = deadline - clock.monotonic()
        if (left <= 0) throw new RookeryError('noQuorum', describeReach(view, range))
        await view.bell.waitAsUser(context, view.bell.rings, left)
      }
      const isDown = (member: string): number => Number(!view.cards.has(member))
      return view.ring
        .orderOf(range)
        .toSorted((a, b) => isDown(a) - isDown(b))
        .map(nameOf)
    },
  }
}

/**
 * The bytes to store for an entry of a backup. Throws as `put` does, but takes any number of parts:
 * the store may hold such a value, and one that was just parsed has no holes or shared objects.
 */
export function encodeBackupEntry(key: string, value: unknown): Buffer {
  checkKey(key)
  return encode(value, 'value', Number.POSITIVE_INFINITY)
}

/** `put`, for the bytes that `encodeBackupEntry` gave. */
export function encodedWriter(
  ctx: Context,
  options: KvOptions,
): (key: string, bytes: Buffer) => Promise<unknown> {
  const context = contextOf(ctx)
  const courier = new Courier(context, context.runtime.demand(View))
  const terms = termsOf(options)
  return (key, bytes) => courier.carry('put', key, terms, bytes)
}

function termsOf(options: KvOptions | undefined): Terms {
  if (options === undefined) return USUAL_TERMS
  checkFields('the options', options, OPTION_CHECKS)
  const { level = 'QUORUM', timeout = DEFAULT_TIMEOUT_MS, signal } = options
  return { level, timeout, signal }
}

function checkKey(key: string, name = 'key'): string {
  if (typeof key !== 'string') throw badArgument(name, 'a string', key)
  if (key.length * 3 <= LONGEST_KEY_BYTES) return key
  // Measuring a concatenated string allocates all of it.
  const bytes = isTooLargeToPrint(key) ? Number.POSITIVE_INFINITY : Buffer.byteLength(key)
  if (bytes <= LONGEST_KEY_BYTES) return key
  const size = Number.isFinite(bytes) ? `${bytes} bytes` : `${key.length} characters`
  const message = `a ${name} may have 1 KiB (${LONGEST_KEY_BYTES} bytes) of UTF-8, but has ${size}`
  throw new RookeryError('tooLarge', message)
}

function encode(value: unknown, name = 'value', mostParts?: number): Buffer {
  if (value === undefined) {
    throw new RookeryError('badArgument', `${name} must not be undefined, which stands for no key`)
  }
  const bytes = encodeValue(value, name, mostParts) as Buffer
  if (bytes.length <= LARGEST_VALUE_BYTES + ENCODING_BYTES) return bytes
  throw new RookeryError(
    'tooLarge',
    `a value may have 16 MiB, but ${name} has ${bytes.length} bytes`,
  )
}
