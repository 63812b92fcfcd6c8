// One line of a backup. A value that JSON holds exactly is written as {"key", "value"}. Any other
// is {"key", "encoded"}: the bytes that the store itself would keep, in base64.

import { isDeepStrictEqual } from 'node:util'
import type { Runtime } from '../../actor/runtime.js'
import { decodeValue, encodeValue } from '../../cluster/codec.js'
import { printable } from '../../env/errors.js'

export function formatRecord(key: string, value: unknown): string {
  const record = survivesJson(value)
    ? { key, value }
    : { key, encoded: Buffer.from(encodeValue(value)).toString('base64') }
  // What `printable` puts in is valid in a JSON string too.
  return printable(JSON.stringify(record))
}

export function parseRecord(line: string, runtime: Runtime): [key: string, value: unknown] {
  const { key, ...rest } = JSON.parse(line) ?? {}
  const fields = Object.keys(rest).join()
  if (typeof key === 'string' && fields === 'value') return [key, rest.value]
  if (typeof key === 'string' && fields === 'encoded' && typeof rest.encoded === 'string') {
    return [key, decodeValue(Buffer.from(rest.encoded, 'base64'), runtime)]
  }
  throw new Error('expected {"key": a string, "value": any JSON}, as `rookery kv export` writes')
}

function survivesJson(value: unknown): boolean {
  if (typeof value === 'string') return true
  try {
    return isDeepStrictEqual(JSON.parse(JSON.stringify(value)), value)
  } catch {
    return false
  }
}
