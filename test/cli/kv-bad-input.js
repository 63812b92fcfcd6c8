// Properties of the KV commands' readers. kv-bad-input.real.test.js runs each under caps.

import assert from 'node:assert/strict'
import { writeFileSync } from 'node:fs'
import fc from 'fast-check'
import { startNode } from 'rookery'
import { UsageError } from '../../dist/cli/command.js'
import { formatRecord, readBackup } from '../../dist/cli/kv/backup-format.js'
import { readConfig } from '../../dist/cli/kv/config.js'
import { parseRequest } from '../../dist/cli/kv/requests.js'
import { splitWords } from '../../dist/cli/kv/words.js'
import { holdsFor } from '../support/real/capped.js'

const MIB = 2 ** 20
const PIECES = ['"', "'", '\\', '\\"', ' ', 'a ', '“', '=', '0', '\n', '\u2028', '#', '.', '[', 'A']

/** The text with a part cut out, and bytes or a long run of one piece in its place. */
function damaged(text) {
  const bytes = Buffer.from(text)
  const run = fc
    .tuple(
      fc.constantFrom(...PIECES),
      fc.constantFrom(1, 1000, 300_000),
      fc.constantFrom('', ...PIECES),
    )
    .map(([piece, count, end]) => Buffer.from(piece.repeat(count) + end))
  return fc
    .tuple(fc.nat(bytes.length), fc.nat(bytes.length), fc.oneof(fc.uint8Array(), run))
    .map(([at, cut, insert]) =>
      Buffer.concat([bytes.subarray(0, at), insert, bytes.subarray(at + (cut % 2 ? 0 : cut))]),
    )
}

const isBrief = ({ message }) => message.length < 1500

export async function words() {
  await holdsFor(damaged(`update 5 'U S' "United \\"States" ALL`), 300, (bytes) => {
    try {
      parseRequest(splitWords(String(bytes)))
    } catch (error) {
      assert.ok(error instanceof UsageError && isBrief(error), error)
    }
  })
  assert.equal(splitWords(`put k "${'x'.repeat(16 * MIB)}"`)[2].length, 16 * MIB)
  assert.throws(() => splitWords('a '.repeat(8 * MIB)), /over 100 words/)
}

export async function config() {
  const clean =
    'node_count = 2\nnode.1.ip = ::1\nnode.2.ip = "db.example" # b\nnode.2.port = 9000\n'
  await holdsFor(damaged(clean), 300, (bytes) => {
    writeFileSync('conf', bytes)
    try {
      for (const address of readConfig('conf')) assert.match(address, /^[\w.:[\]-]{1,260}:\d+$/)
    } catch (error) {
      assert.ok(
        error.code === 'badArgument' && /^conf/.test(error.message) && isBrief(error),
        error,
      )
    }
  })
  assert.throws(() => readConfig('/dev/zero'), /over 1 MiB/)
  assert.throws(() => readConfig('missing'), /cluster file 'missing': no such file/)
  assert.throws(() => readConfig('.'), /cluster file '.': .*directory/)
}

export async function backup() {
  const { runtime } = await startNode()
  const read = async (chunks) => {
    const entries = []
    for await (const entry of readBackup(chunks, runtime)) entries.push(entry)
    return entries
  }
  const values = ['é😀', { a: [1, null] }, new Map([[1n, new Date(5)]]), Buffer.from('bytes')]
  const clean = values.map((value, index) => `${formatRecord(`k${index}`, value)}\n`).join('')
  await holdsFor(fc.tuple(damaged(clean), fc.nat(200)), 300, ([bytes, at]) =>
    read([bytes.subarray(0, at), bytes.subarray(at)]).then(
      (entries) => assert.ok(entries.length <= values.length),
      (error) => assert.ok(/^line \d+/.test(error.message) && isBrief(error), error),
    ),
  )
  await holdsFor(fc.uint8Array({ maxLength: 40 }), 300, (bytes) =>
    read([Buffer.from(`{"key":"k","encoded":"${Buffer.from(bytes).toString('base64')}"}`)]).catch(
      (error) => assert.match(error.message, /^line 1: /),
    ),
  )
  const chunk = Buffer.alloc(MIB, '[')
  await assert.rejects(read(Array(1000).fill(chunk)), /line 1 is longer than/)
  await assert.rejects(read([Buffer.from(clean), Buffer.of(0xe9, 0x0a)]), /line 5 is not UTF-8/)
  await assert.rejects(read([Buffer.from(clean.replace('ded":"', 'ded":"!'))]), /line 3: .*base64/)
}
