import assert from 'node:assert/strict'
import { simulate } from 'rookery/testing'
import { test } from 'uvu'
import { diskContract } from '../support/suites/disk-contract.js'

const diskOf = (node) => node.runtime.env.disk
const bytes = (text) => Buffer.from(text)

diskContract(test, (body) =>
  simulate({}, async (sim) => body(diskOf(await sim.startNode()), '/not/yet')),
)

/** What a file that holds 'old' holds after a crash in the middle of `write`, for many seeds. */
async function afterCrashes(write) {
  const contents = new Set()
  for (let seed = 1; seed <= 60; seed++) {
    await simulate({ seed }, async (sim) => {
      const node = await sim.startNode()
      const folder = await diskOf(node).open('/files')
      const log = await folder.openLog('file', 0)
      await log.append(bytes('old'))
      write(folder, log).then(() => contents.add('(answered after the crash)'))
      sim.crash(node)
      const again = await diskOf(await sim.restart(node)).open('/files')
      contents.add((await again.read('file')).toString('latin1'))
    })
  }
  return [...contents].sort()
}

test('a crash keeps what was synced, and loses, keeps, cuts or garbles an append', async () => {
  const contents = await afterCrashes((_folder, log) => log.append(bytes('+appended')))
  assert.ok(contents.every((content) => content.startsWith('old')))
  assert.ok(contents.includes('old') && contents.includes('old+appended'))
  assert.ok(contents.some((content) => content.length > 3 && content.length < 12))
  assert.ok(contents.some((content) => !'old+appended'.startsWith(content)))
})

test('a crash leaves a replaced file old or new, and whole', async () => {
  const contents = await afterCrashes((folder) => folder.replace('file', bytes('new')))
  assert.deepEqual(contents, ['new', 'old'])
})

test('each machine has its own disk, which a wipe empties', () =>
  simulate({}, async (sim) => {
    const filesOn = async (node) => (await diskOf(node).open('/files')).list()
    const [a, b] = [await sim.startNode(), await sim.startNode()]
    await (await diskOf(a).open('/files')).replace('file', bytes('x'))
    assert.deepEqual(await filesOn(b), [])
    assert.deepEqual(await filesOn(await sim.restart(a)), ['file'])
    assert.deepEqual(await filesOn(await sim.restart(a, { wipe: true })), [])
  }))

test('a full disk refuses what does not fit, until there is room again', () =>
  simulate({}, async (sim) => {
    const node = await sim.startNode()
    const folder = await diskOf(node).open('/files')
    const log = await folder.openLog('log', 0)
    sim.disk(node, { free: 6 })
    await folder.replace('file', bytes('four'))
    await assert.rejects(log.append(bytes('four')), { code: 'refused', message: /disk is full/ })
    await assert.rejects(folder.replace('file', bytes('more')), { code: 'refused' })
    await folder.remove('file')
    await log.append(bytes('fits'))
    assert.equal(String(await folder.read('log')), 'fits')
  }))

test.run()
