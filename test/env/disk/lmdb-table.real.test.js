import assert from 'node:assert/strict'
import { readFileSync, statSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'uvu'
import { openTable } from '../../../dist/env/disk/lmdb-table.js'
import { withTemporaryFolder } from '../../support/real/temporary-folder.js'

const rows = (byte) =>
  new Map(Array.from({ length: 1000 }, (_, index) => [`k${index}`, Buffer.alloc(200, byte)]))

test('a file that is cut short, has lost a head page or is of another kind is refused; a stub is made anew', () =>
  withTemporaryFolder(async (folder) => {
    const path = join(folder, 'table')
    const table = await openTable(path, () => {})
    await table.commit(rows(1))
    await table.close()
    const whole = readFileSync(path)
    const secondHead = whole.indexOf(whole.subarray(24, 28), 28)
    for (const bytes of [
      whole.subarray(0, whole.length / 2),
      Buffer.from(whole).fill(0, 0, 512),
      Buffer.from(whole).fill(0, secondHead, secondHead + 512),
      Buffer.alloc(100_000, 'text'),
    ]) {
      writeFileSync(path, bytes)
      const opening = openTable(path, () => {})
      await assert.rejects(opening, { code: 'refused', message: /table' is damaged.*move it away/ })
      assert.ok(readFileSync(path).equals(bytes))
    }
    writeFileSync(path, whole.subarray(0, 4096))
    const anew = await openTable(path, () => {})
    assert.deepEqual(anew.keys('', '', 1), [])
    await anew.close()
  }))

test('the file levels off while its rows are read and written again and again', () =>
  withTemporaryFolder(async (folder) => {
    const path = join(folder, 'table')
    const table = await openTable(path, () => {})
    const sizes = []
    for (let round = 0; round < 30; round++) {
      await table.commit(rows(round))
      assert.equal(table.get(table.keys('', '', 10)[0])[0], round)
      assert.equal(table.keys('k1', '', 1000).length, 111)
      sizes.push(statSync(path).size)
    }
    await table.close()
    assert.ok(sizes.at(-1) < 1.2 * sizes[9], `${sizes}`)
  }))

test.run()
