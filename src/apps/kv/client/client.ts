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
import { nameOf, rangeOf } from '../ring/vnodes.js'
import { KvRouter, type RequestOptions } from './router.js'
import { describeReach } from './routing.js'
import { scanPages } from './scan.js'

const LONGEST_KEY_BYTES = 1024
const LARGEST_VALUE_BYTES = 16 * 2 ** 20
/** Allowance for the encoding, so that a string or a buffer of exactly 16 MiB fits. */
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
  /** Resolves with whether the key existed. */
  delete(key: string, options?: KvOptions): Promise<boolean>
  /** In the order of the keys. The timeout is for each page. */
  scan(prefix?: string, options?: KvOptions): AsyncIterable<[key: string, value: V]>
  /** The nodes that keep the key, its coordinator first. */
  replicasOf(key: string): Promise<string[]>
}

const OPTION_CHECKS = { ...CALL_CHECKS, level: oneOf('ONE', 'QUORUM', 'ALL') }
const DEFAULT_OPTIONS = resolveOptions({})

/** Works on any node of the cluster, hidden ones too. */
export function kvClient<V = unknown>(ctx: Context): KvClient<V> {
  const context = contextOf(ctx)
  const { runtime } = context
  const router = new KvRouter(context)
  const { view } = router
  return {
    async get(key, options) {
      const bytes = await router.send('get', checkKey(key), resolveOptions(options))
      return bytes === undefined ? undefined : (decodeValue(bytes as Buffer, runtime) as V)
    },
    async put(key, value, options) {
      await router.send('put', checkKey(key), resolveOptions(options), encode(value))
    },
    async insert(key, value, options) {
      await router.send('insert', checkKey(key), resolveOptions(options), encode(value))
    },
    async update(key, expected, value, options) {
      const resolved = resolveOptions(options)
      checkKey(key)
      await router.send('update', key, resolved, encode(value), encode(expected, 'expected'))
    },
    async delete(key, options) {
      return (await router.send('delete', checkKey(key), resolveOptions(options))) as boolean
    },
    async *scan(prefix = '', options = undefined) {
      checkKey(prefix, 'prefix')
      for await (const rows of scanPages({ router, prefix, ...resolveOptions(options) })) {
        for (const [key, bytes] of rows) {
          if (bytes !== undefined) yield [key, decodeValue(bytes, runtime) as V]
        }
      }
    },
    async replicasOf(key) {
      const range = rangeOf(checkKey(key))
      const hasRing = (): boolean => view.ring !== undefined
      while (view.ring === undefined) {
        if (await view.changed.waitInCall(context, undefined, hasRing, DEFAULT_TIMEOUT_MS)) continue
        throw new RookeryError('noQuorum', describeReach(view, range))
      }
      const isDown = (member: string): number => Number(!view.statuses.has(member))
      return view.ring
        .orderOf(range)
        .toSorted((a, b) => isDown(a) - isDown(b))
        .map(nameOf)
    },
  }
}

/**
 * Returns the bytes to store for an entry of a backup. It throws as `put` does, but does not limit
 * the number of parts: the KV may hold such a value, and a value that was just parsed has no holes
 * or shared objects.
 */
export function encodeBackupEntry(key: string, value: unknown): Buffer {
  checkKey(key)
  return encode(value, 'value', Number.POSITIVE_INFINITY)
}

/** Returns a `put` for the bytes that `encodeBackupEntry` gave. */
export function encodedWriter(
  ctx: Context,
  options: KvOptions,
): (key: string, bytes: Buffer) => Promise<unknown> {
  const router = new KvRouter(contextOf(ctx))
  const resolved = resolveOptions(options)
  return (key, bytes) => router.send('put', key, resolved, bytes)
}

function resolveOptions(options: KvOptions | undefined): RequestOptions {
  if (options === undefined) return DEFAULT_OPTIONS
  checkFields('the options', options, OPTION_CHECKS)
  const { level = 'QUORUM', timeout = DEFAULT_TIMEOUT_MS, signal } = options
  return { level, timeout, signal }
}

function checkKey(key: string, name = 'key'): string {
  if (typeof key !== 'string') throw badArgument(name, 'a string', key)
  if (key.length * 3 <= LONGEST_KEY_BYTES) return key
  // `Buffer.byteLength` would flatten a huge concatenated string, which allocates all of it.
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
  const message = `a value may have 16 MiB, but ${name} has ${bytes.length} bytes`
  throw new RookeryError('tooLarge', message)
}
