// What every Disk must do. `withDisk(body)` runs `body(disk, path)`, where nothing is at `path` yet.

import assert from 'node:assert/strict'

const bytes = (text) => Buffer.from(text)
const textOf = async (folder, name) => (await folder.read(name))?.toString()

export function diskContract(test, withDisk) {
  const withFolder = (body) =>
    withDisk(async (disk, path) => {
      let folder = await disk.open(path)
      const reopen = async () => {
        await folder.close()
        folder = await disk.open(path)
        return folder
      }
      try {
        await body(folder, reopen, disk)
      } finally {
        await folder.close()
      }
    })

  test('a new folder is empty, and a missing file reads as undefined', () =>
    withFolder(async (folder) => {
      assert.deepEqual(await folder.list(), [])
      assert.equal(await folder.read('missing'), undefined)
      await folder.remove('missing')
    }))

  test('a folder has the same identity after a reopening, and another folder has another', () =>
    withFolder(async (folder, reopen, disk) => {
      await folder.replace('a', bytes('a'))
      const other = await disk.open(`${folder.path}/other`)
      await other.close()
      assert.equal((await reopen()).identity, folder.identity)
      assert.notEqual(other.identity, folder.identity)
    }))

  test('what overwrite wrote last is there after a reopening, also in a file that was removed before', () =>
    withFolder(async (folder, reopen) => {
      await folder.overwrite('a', bytes('gone'))
      await folder.remove('a')
      for (const text of ['9', '10']) await folder.overwrite('a', bytes(text))
      assert.equal(await textOf(await reopen(), 'a'), '10')
    }))

  test('files are replaced whole, listed in order, removed, and there after a reopening', () =>
    withFolder(async (folder, reopen) => {
      await Promise.all(['c', 'b', 'a'].map((name) => folder.replace(name, bytes('a long text'))))
      await folder.replace('b', bytes('short'))
      await folder.replace('a', bytes(''))
      await folder.remove('c')
      const again = await reopen()
      assert.deepEqual(await again.list(), ['a', 'b'])
      assert.deepEqual([await textOf(again, 'a'), await textOf(again, 'b')], ['', 'short'])
    }))

  test('changing the bytes that were written or read leaves the file alone', () =>
    withFolder(async (folder) => {
      const written = bytes('same')
      await folder.replace('file', written)
      written.fill(0)
      const read = await folder.read('file')
      read.fill(0)
      assert.equal(await textOf(folder, 'file'), 'same')
    }))

  test('a log grows by its appends, and is cut to the length it is opened with', () =>
    withFolder(async (folder, reopen) => {
      const log = await folder.openLog('log', 0)
      assert.equal(await textOf(folder, 'log'), '')
      await log.append(bytes('one '))
      await log.append(bytes('-two torn-').subarray(1, 9))
      await log.close()
      const again = await reopen()
      assert.equal(await textOf(again, 'log'), 'one two torn')
      const cut = await again.openLog('log', 8)
      assert.equal(await textOf(again, 'log'), 'one two ')
      await cut.append(bytes('three'))
      assert.equal(await textOf(again, 'log'), 'one two three')
    }))

  test('a log is never opened beyond its end', () =>
    withFolder(async (folder) => {
      await folder.replace('log', bytes('four'))
      await assert.rejects(folder.openLog('log', 5), { code: 'badArgument' })
      assert.equal(await textOf(folder, 'log'), 'four')
    }))

  test('a closed log or folder takes no more writes', () =>
    withFolder(async (folder, reopen) => {
      const [closed, left] = [await folder.openLog('closed', 0), await folder.openLog('left', 0)]
      await closed.close()
      await assert.rejects(closed.append(bytes('x')), { code: 'stopped' })
      const again = await reopen()
      await assert.rejects(left.append(bytes('x')), { code: 'stopped' })
      await assert.rejects(folder.replace('left', bytes('x')), { code: 'stopped' })
      assert.equal(await textOf(again, 'left'), '')
    }))

  test('a folder in use is refused, however its path is spelt', () =>
    withFolder(async (folder, _reopen, disk) => {
      await assert.rejects(disk.open(`${folder.path}/./`), { code: 'taken', message: /in use/ })
    }))

  test('of many who open a folder at once, exactly one gets it', () =>
    withDisk(async (disk, path) => {
      const outcomes = await Promise.allSettled(Array.from({ length: 8 }, () => disk.open(path)))
      await Promise.all(outcomes.map(({ value }) => value?.close()))
      const codes = outcomes.map(({ reason }) => reason?.code ?? 'opened').sort()
      assert.deepEqual(codes, ['opened', ...Array(7).fill('taken')])
    }))

  test('a table keeps what was committed, all of it, when it is opened again', () =>
    withFolder(async (folder, reopen) => {
      const table = await folder.openTable('table')
      const large = Buffer.alloc(5_000_000, 'large')
      await table.commit(new Map(Object.entries({ a: bytes('1'), b: bytes('2'), large })))
      const read = table.get('a')
      await table.commit(new Map(Object.entries({ a: bytes('3'), b: undefined, c: undefined })))
      const again = await (await reopen()).openTable('table')
      assert.deepEqual([read, again.get('a'), again.get('b')], [bytes('1'), bytes('3'), undefined])
      assert.ok(again.get('large').equals(large))
      assert.throws(() => table.get('a'), { code: 'stopped' })
    }))

  test('a table keeps keys of any characters apart, and in the order of JavaScript', () =>
    withFolder(async (folder) => {
      const table = await folder.openTable('table')
      const short = ['', '\0', '\0\0', '\x01', 'a', 'a\0', 'é', '\ud800', '\udc00', '\ufffd', '😀']
      const rests = [...short, ...['x'.repeat(1024), '😀'.repeat(256)].flatMap((l) => [l, `${l}!`])]
      const rows = ['j', 'k', 'l'].flatMap((prefix) => rests.map((rest) => prefix + rest))
      await table.commit(new Map(rows.map((key, index) => [key, bytes(`${index}`)])))
      assert.deepEqual(table.keys('k', '', 100), rests.sort())
      for (const [index, key] of rows.entries()) assert.equal(String(table.get(key)), `${index}`)
      for (const [index, from] of rests.entries()) {
        assert.deepEqual(table.keys('k', from, 2), rests.slice(index, index + 2))
      }
    }))

  test('a table is opened again only after its last commit and its close', () =>
    withFolder(async (folder) => {
      const first = await folder.openTable('table')
      const second = folder.openTable('table')
      void first.commit(new Map([['last', bytes('words')]]))
      void first.close()
      assert.deepEqual((await second).get('last'), bytes('words'))
    }))
}
