import assert from 'node:assert/strict'
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import fc from 'fast-check'
import { test } from 'uvu'
import { formatRecord, readBackup } from '../../dist/cli/kv/backup-format.js'
import { readConfig } from '../../dist/cli/kv/config.js'
import { splitWords } from '../../dist/cli/kv/words.js'
import { decodeValue } from '../../dist/codec/codec.js'
import { all } from '../support/apps/kv.js'
import { scratchFolder } from '../support/real/command.js'

const path = join(scratchFolder(), 'cluster.conf')

function read(text) {
  writeFileSync(path, text)
  return readConfig(path)
}

const CLEAN = 'node_count = 2\nnode.1.ip = 127.0.0.1\nnode.2.ip = db.example\nnode.2.port = 9000\n'

test('a cluster file reads the same however it was typed or saved', () => {
  for (const text of [
    CLEAN,
    `\ufeff${CLEAN.replaceAll('\n', '\r\n')}`,
    CLEAN.replaceAll('\n', '\r').trim(),
    CLEAN.toUpperCase(),
    CLEAN.replaceAll(' = ', '='),
    CLEAN.replaceAll(' = ', '\t =\u00a0 ').replaceAll('\n', ' \n\n  '),
    `# nodes\n; of the\n// cluster\n${CLEAN.replaceAll('\n', ' # a note\n')}`,
    CLEAN.replace('db.example', '"db.example"').split('\n').reverse().join('\n'),
  ]) {
    assert.deepEqual(read(text), ['127.0.0.1:7001', 'db.example:9000'])
  }
  assert.deepEqual(read('node_count=1\nnode.1.ip=::1'), ['[::1]:7001'])
})

test('what is wrong in a cluster file is named with its line', () => {
  for (const [text, message] of [
    [CLEAN.replace('= 2', '= 3'), /line 1: node_count is 3, but node\.3\.ip is missing/],
    [`${CLEAN}NODE.01.ip = 127.0.0.2`, /line 5: node\.1\.ip is already set on line 2/],
    [`${CLEAN}node.3.ip = 127.0.0.3`, /line 5: there is no node 3/],
    [`${CLEAN}node.0.ip = 127.0.0.3`, /line 5: there is no node 0/],
    [`${CLEAN}node.1.port = 70000`, /line 5: node\.1\.port must be a whole number from 1 to 65535/],
    [`${CLEAN}node.1.host = a`, /line 5: expected node_count = N/],
    [CLEAN.replace('127.0.0.1', '127.0.0.1:7000'), /line 2: .*without a port/],
    [CLEAN.replace('127.0.0.1', '127.0.0.256'), /line 2: node\.1\.ip must be an IP address/],
    [
      `${CLEAN.replace('127.0.0.1', 'db.example')}node.1.port=9000`,
      /line 4: .*same address as node 1/,
    ],
    ['', /node_count is missing/],
    [Buffer.from(`\ufeff${CLEAN}`, 'utf16le'), /not UTF-8/],
  ]) {
    assert.throws(() => read(text), { code: 'badArgument', message })
  }
})

test('a line of the prompt is split at spaces, except within quotes', () => {
  const words = splitWords(` put  O'Brien "United States" 'a "b"' “c d” "" C:\\x\r`)
  assert.deepEqual(words, ['put', "O'Brien", 'United States', 'a "b"', 'c d', '', 'C:\\x'])
  for (const line of ['put "open', 'put "a"b']) assert.throws(() => splitWords(line), /a quote/)
  const quoted = (word) => `"${word.replace(/["\\]/g, '\\$&')}"`
  const roundTrip = fc.property(fc.array(fc.string({ unit: 'binary' })), (all) =>
    assert.deepEqual(splitWords(all.map(quoted).join(' ')), all),
  )
  fc.assert(roundTrip, { seed: 1 })
})

test('the largest value fits in a line of a backup, whatever JSON would make of it', async () => {
  const value = '\x01'.repeat(16 * 2 ** 20)
  const [entry] = await all(readBackup([Buffer.from(formatRecord('key', value))]))
  assert.ok(decodeValue(entry.bytes) === value)
})

test.run()
