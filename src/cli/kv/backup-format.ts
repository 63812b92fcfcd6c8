// The lines of a backup. A value that JSON holds exactly is written as {"key", "value"}. Any other
// is {"key", "encoded"}: the bytes that the store itself would keep, in base64.

import { isDeepStrictEqual } from 'node:util'
import type { Runtime } from '../../actor/runtime.js'
import { encodeBackupEntry } from '../../apps/kv/client/client.js'
import { decodeValue, encodeValue } from '../../codec/codec.js'
import { printable } from '../../env/errors.js'
import { linesOf } from '../lines.js'

/** The largest value fits in this as base64. A value whose JSON would not fit is written that way. */
const LONGEST_LINE = 32 * 2 ** 20

interface BackupEntry {
  readonly key: string
  /** The value, encoded as the KV stores it. */
  readonly bytes: Buffer
  /** The length of the entry's line. */
  readonly length: number
}

export function formatRecord(key: string, value: unknown): string {
  // The escapes that `printable` adds are valid in a JSON string too.
  const line = survivesJson(value) ? printable(JSON.stringify({ key, value })) : undefined
  if (line !== undefined && line.length < LONGEST_LINE) return line
  const bytes = Buffer.from(encodeValue(value, 'value', Number.POSITIVE_INFINITY))
  return printable(JSON.stringify({ key, encoded: bytes.toString('base64') }))
}

/** Yields only entries that the KV accepts. An error names its line. */
export async function* readBackup(
  input: AsyncIterable<Uint8Array>,
  runtime: Runtime,
): AsyncGenerator<BackupEntry> {
  let number = 0
  for await (const line of linesOf(input, LONGEST_LINE, { fatal: true })) {
    number++
    const text = line.trim()
    if (text === '') continue
    try {
      const [key, value] = parseRecord(text, runtime)
      yield { key, bytes: encodeBackupEntry(key, value), length: text.length }
    } catch (cause) {
      throw new Error(`line ${number}: ${(cause as Error).message}`, { cause })
    }
  }
}

function parseRecord(line: string, runtime: Runtime): [key: string, value: unknown] {
  const record = line.startsWith('{') ? JSON.parse(line) : {}
  const { key, value, encoded } = record
  const known = typeof key === 'string' && Object.keys(record).length === 2
  if (known && value !== undefined) return [key, value]
  if (!known || typeof encoded !== 'string') {
    throw new Error('expected {"key": a string, "value": any JSON}, as `rookery kv export` writes')
  }
  const bytes = Buffer.from(encoded, 'base64')
  // `Buffer.from` skips invalid characters silently.
  if (bytes.toString('base64') !== encoded) throw new Error('"encoded" is not base64')
  return [key, decodeValue(bytes, runtime)]
}

function survivesJson(value: unknown): boolean {
  if (typeof value === 'string') return true
  try {
    return isDeepStrictEqual(JSON.parse(JSON.stringify(value)), value)
  } catch {
    return false
  }
}
