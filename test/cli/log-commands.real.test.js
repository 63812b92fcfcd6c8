import { appendFileSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { startNode } from 'rookery'
import { nextId } from 'rookery/ids'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { commandOf, encodeCommands } from '../../dist/store/embedded/state/commands.js'
import { frameOf } from '../../dist/store/embedded/wal/reader.js'
import { put } from '../support/embedded-store.js'
import { rookery, scratchFolder } from '../support/real/command.js'

const log = (command, dataDir, ...flags) => rookery(['log', command, '--data', dataDir, ...flags])
const linesOf = ({ stdout }) =>
  stdout
    .trimEnd()
    .split('\n')
    .map((line) => JSON.parse(line))
const putsOf = (lines) => lines.flatMap(({ entries }) => entries).flatMap(({ apply = [] }) => apply)

/** Two runs of a node, each of which takes a block of ids. */
async function usedFolder() {
  const dataDir = scratchFolder()
  for (let run = 0; run < 2; run++) {
    const node = await startNode({ dataDir })
    await nextId(node)
    await node.stop()
  }
  return dataDir
}

/** Appends one entry, with valid checksums. */
async function doctor(dataDir, transaction, changes) {
  const { index, term } = linesOf(await log('print', dataDir)).at(-1)
  const commands = encodeCommands([commandOf(transaction)])
  const entries = [
    { term: term + (changes?.term ?? 0), type: 'batch', from: 'x', sequence: 1, commands },
  ]
  const record = { term, vote: null, commit: index, after: index + (changes?.index ?? 0), entries }
  const file = join(dataDir, 'raft-1.log')
  appendFileSync(file, frameOf(record, readFileSync(file).length))
}

test('log print gives JSON lines in order, with ids as strings and no raw escapes', async () => {
  const dataDir = await usedFolder()
  const node = await startNode({ dataDir })
  await put(node, 'k', '\u001b[2J\u009b')
  const printed = await log('print', dataDir)
  await node.stop()
  const lines = linesOf(printed)
  assert.equal(
    lines.map(({ index }) => index),
    lines.map((_, at) => at + 1),
  )
  assert.is(lines.at(-1).term, 3)
  assert.is(putsOf(lines).find(({ ids }) => ids).ids.first, '2251799813685249')
  assert.is(putsOf(lines).at(-1).text, '\u001b[2J\u009b')
  assert.not.match(printed.stdout.replaceAll('\n', ''), /\p{Cc}/u)
})

test('log check fails once a block of ids was issued twice, but not for an attempt that lost', async () => {
  const dataDir = await usedFolder()
  const { key, text } = putsOf(linesOf(await log('print', dataDir))).find(({ ids }) => ids)
  const apply = [{ type: 'put', key, value: Buffer.from(text) }]
  await doctor(dataDir, { when: [{ key, revision: 0n }], apply })
  const [sound] = linesOf(await log('check', dataDir, '--json'))
  assert.ok(sound.ok && sound.blocks >= 2)

  await doctor(dataDir, { when: [], apply })
  const { code, stderr } = await log('check', dataDir)
  assert.is(code, 1)
  assert.match(stderr, /ids issued twice: entry \d+ gives out 2251799813685249/)
})

test('log check fails on a gap, a term that falls and a wrong checksum', async () => {
  const nothing = { when: [], apply: [] }
  const flip = (dataDir) => {
    const file = join(dataDir, 'raft-1.log')
    writeFileSync(
      file,
      readFileSync(file).map((byte, at) => (at === 200 ? ~byte : byte)),
    )
  }
  for (const [damage, cause] of [
    [(dataDir) => doctor(dataDir, nothing, { index: 1 }), /index \d+ follows/],
    [(dataDir) => doctor(dataDir, nothing, { term: -1 }), /out of order/],
    [flip, /checksum/],
  ]) {
    const dataDir = await usedFolder()
    await damage(dataDir)
    const { code, stderr } = await log('check', dataDir)
    assert.is(code, 1)
    assert.match(stderr, cause)
  }
})

test('the log commands say so when there is no log to read', async () => {
  const results = await Promise.all([
    rookery(['log', 'check']),
    log('check', scratchFolder()),
    log('print', join(scratchFolder(), 'absent')),
  ])
  assert.equal(
    results.map(({ code }) => code),
    [2, 1, 1],
  )
  assert.match(results[1].stderr, 'holds no consensus log')
  assert.match(results[2].stderr, 'is no folder')
})

test.run()
