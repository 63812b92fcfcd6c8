import assert from 'node:assert/strict'
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { existsSync } from 'node:fs'
import { connect, createServer } from 'node:net'
import { test } from 'uvu'
import { LinkProxy } from '../support/real/link-proxy.js'
import { withRealCluster } from '../support/real/real-cluster.js'
import { withTemporaryFolder } from '../support/real/temporary-folder.js'
import { realTime, throughout, until, untilEqual } from '../support/until.js'

/** A process that has ended and that nobody has collected yet does not count. */
async function isRunning(pid) {
  const ps = spawn('ps', ['-o', 'stat=', '-p', `${pid}`])
  return /^\s*[^Z\s]/.test((await ps.stdout.toArray()).join(''))
}

function record(socket) {
  const end = { socket, heard: '' }
  socket.on('data', (bytes) => {
    end.heard += bytes
  })
  socket.on('end', () => {
    end.heard += '(end)'
  })
  return end
}

test('the proxy holds data and the end of a connection, in one direction, until the heal', async () => {
  const proxy = new LinkProxy()
  const server = createServer().listen(0, '127.0.0.1')
  await once(server, 'listening')
  proxy.ports.set('b', server.address().port)
  const a = record(connect(await proxy.entrance('a', 'b'), '127.0.0.1'))
  const b = record((await once(server, 'connection'))[0])
  try {
    proxy.cut('a', 'b')
    const long = 'x'.repeat(3_000_000)
    a.socket.end(long)
    b.socket.write('back')
    await until(realTime, () => a.heard === 'back')
    await throughout(realTime, 100, () => b.heard === '')
    proxy.cutOnly([])
    await until(realTime, () => b.heard === `${long}(end)` && a.heard === 'back(end)')
  } finally {
    server.close()
    await proxy.close()
  }
})

test('nodes are cut off, suspended, killed and restarted, and find each other again', () =>
  withRealCluster(async (real) => {
    const [a, b, c] = await real.cluster(3)
    const reachedBy = (member) => () => member.evaluate(({ node }) => node.nodes().sort())
    real.partition([a, b], [b, c])
    await untilEqual(real, reachedBy(a), ['n2'])
    assert.deepEqual(await reachedBy(b)(), ['n1', 'n3'])
    real.heal()

    b.suspend()
    let answered = false
    reachedBy(b)().then(() => {
      answered = true
    })
    await throughout(real, 200, () => !answered)
    b.resume()
    await until(real, () => answered)

    await b.kill()
    await untilEqual(real, reachedBy(a), ['n3'])
    await assert.rejects(reachedBy(b), { code: 'stopped' })
    await b.restart()
    await untilEqual(real, reachedBy(a), ['n2', 'n3'])
    await assert.rejects(
      a.evaluate(({ node }, ms) => node.sleep(ms), -1),
      { code: 'badArgument' },
    )
    await a.stop()
  }))

test('no process or folder is left, not even of a suspended node', async () => {
  const node = await withRealCluster(async (real) => {
    const node = await real.startNode({ dataDir: true })
    node.suspend()
    return { pid: node.pid, dataDir: node.dataDir }
  })
  assert.deepEqual([await isRunning(node.pid), existsSync(node.dataDir)], [false, false])
})

test('a suspended node ends when the test itself is killed', () =>
  withTemporaryFolder(async (folder) => {
    const program = `import { withRealCluster } from '${new URL('../support/real/real-cluster.js', import.meta.url)}'
      await withRealCluster(async (real) => {
        const node = await real.startNode()
        node.suspend()
        console.log(String(node.pid))
        await new Promise(() => {})
      })`
    const env = { ...process.env, TMPDIR: folder }
    const tester = spawn(process.execPath, ['--input-type=module', '-e', program], { env })
    const pid = Number(await once(tester.stdout, 'data'))
    assert.ok(await isRunning(pid))
    tester.kill('SIGKILL')
    await until(realTime, async () => !(await isRunning(pid)))
  }))

test.run()
