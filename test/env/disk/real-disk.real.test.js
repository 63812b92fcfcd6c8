import assert from 'node:assert/strict'
import { execFile } from 'node:child_process'
import { chmod, mkdir, readdir, stat, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { test } from 'uvu'
import { realEnv } from '../../../dist/env/real-env.js'
import { withRealCluster } from '../../support/real/real-cluster.js'
import { withTemporaryFolder } from '../../support/real/temporary-folder.js'
import { diskContract } from '../../support/suites/disk-contract.js'

const { disk } = realEnv
const run = promisify(execFile)
const IMPORT = `import { realEnv } from '${new URL('../../../dist/env/real-env.js', import.meta.url)}'`

/** Runs `program` in another OS process, with `disk` and `path` at hand, and gives what it printed. */
async function elsewhere(program, path, shellSetUp = ':') {
  const source = `${IMPORT}; const { disk } = realEnv; const path = process.argv[1]; ${program}`
  const command = [process.execPath, '--input-type=module', '-e', source, path]
  return (await run('sh', ['-c', `${shellSetUp}; exec "$@"`, 'sh', ...command])).stdout.trim()
}

async function stateOf(path) {
  return { names: await readdir(path), changed: (await stat(path, { bigint: true })).mtimeNs }
}

diskContract(test, (body) => withTemporaryFolder((path) => body(disk, join(path, 'not/yet'))))

test('another OS process holds the lock while it runs or is stopped, and not once it is killed', () =>
  withRealCluster(async (real) => {
    const holder = await real.startNode({ dataDir: true, listen: undefined, advertise: undefined })
    await holder.evaluate(({ node }) => node.ready())
    holder.suspend()
    const before = await stateOf(holder.dataDir)
    await assert.rejects(disk.open(holder.dataDir), { code: 'taken' })
    assert.deepEqual(await stateOf(holder.dataDir), before)
    await holder.kill()
    const folder = await disk.open(holder.dataDir)
    await folder.close()
  }))

test('what a kill left behind stays until the first write, and then goes', () =>
  withTemporaryFolder(async (path) => {
    const killed = elsewhere("await disk.open(path); process.kill(process.pid, 'SIGKILL')", path)
    await assert.rejects(killed, { signal: 'SIGKILL' })
    await writeFile(join(path, '.draft-7'), 'half')
    const left = await readdir(path)
    assert.equal(left.length, 2)

    const reader = await disk.open(path)
    assert.deepEqual(await reader.list(), [])
    await reader.close()
    assert.deepEqual(await readdir(path), left)

    const writer = await disk.open(path)
    await writer.replace('file', Buffer.from('x'))
    await writer.close()
    assert.deepEqual(await readdir(path), ['file'])
  }))

test('folders with long paths that differ only at their ends have a lock each', () =>
  withTemporaryFolder(async (path) => {
    const [one, other] = ['1', '2'].map((end) => join(path, `${'long '.repeat(40)}${end}`))
    const folders = [await disk.open(one), await disk.open(other)]
    await assert.rejects(disk.open(one), { code: 'taken' })
    await Promise.all(folders.map((folder) => folder.close()))
    assert.deepEqual(await readdir(one), [])
  }))

test('a path that is a file, or lies within one, is refused by name', () =>
  withTemporaryFolder(async (path) => {
    await writeFile(join(path, 'file'), '')
    for (const bad of [join(path, 'file'), join(path, 'file/below')]) {
      await assert.rejects(disk.open(bad), {
        code: 'badArgument',
        message: /file.*must be a folder/,
      })
    }
  }))

test('a folder that the user may not write is refused by name', () =>
  withTemporaryFolder(async (path) => {
    await chmod(path, 0o755)
    await mkdir(join(path, 'closed'), { mode: 0o555 })
    // Root may write anywhere, so the program gives that up once it has loaded the disk's code.
    const program = `await (await disk.open(path + '/open')).close()
      if (process.getuid() === 0) process.setuid(65534)
      await disk.open(path + '/closed').catch((error) => console.log(error.code, error.message))`
    assert.match(await elsewhere(program, path), /^refused .*closed.*not readable and writable/)
  }))

test('a write that does not fit is refused, and leaves the file as it was and usable', () =>
  withTemporaryFolder(async (path) => {
    const program = `const folder = await disk.open(path)
      const log = await folder.openLog('log', 0)
      const show = (error) => console.log(error.code, /disk is full/.test(error.message))
      await log.append(Buffer.from('before '))
      await folder.replace('file', Buffer.from('old'))
      await log.append(Buffer.alloc(100_000)).catch(show)
      await folder.replace('file', Buffer.alloc(100_000)).catch(show)
      await log.append(Buffer.from('after'))
      console.log(String(await folder.read('log')), String(await folder.read('file')))
      await folder.close()`
    const printed = await elsewhere(program, path, 'ulimit -f 8')
    assert.equal(printed, 'refused true\nrefused true\nbefore after old')
    assert.deepEqual(await readdir(path), ['file', 'log'])
  }))

test('a log that fails to open keeps no file open, however often that is tried', () =>
  withTemporaryFolder(async (path) => {
    const folder = await disk.open(path)
    try {
      const before = (await readdir('/dev/fd')).length
      for (let count = 0; count < 20; count++) await assert.rejects(folder.openLog('short', 100))
      assert.ok((await readdir('/dev/fd')).length <= before)
    } finally {
      await folder.close()
    }
  }))

test.run()
