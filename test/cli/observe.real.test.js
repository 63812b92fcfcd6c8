import assert from 'node:assert/strict'
import { once } from 'node:events'
import { request } from 'node:http'
import { text } from 'node:stream/consumers'
import { test } from 'uvu'
import { reaching } from '../support/inspection.js'
import { rookery } from '../support/real/command.js'
import { withObserver } from '../support/real/observer.js'
import { withRealCluster } from '../support/real/real-cluster.js'

test('the server answers only reads, with its token, under a loopback name', () =>
  withRealCluster(async (real) => {
    const [one] = await real.cluster(1)
    await withObserver(reaching(real, one), async (url, program) => {
      const { hostname, port, search } = new URL(url)
      const answerTo = async (path, options) => {
        const [response] = await once(
          request({ hostname, port, path, ...options }).end(),
          'response',
        )
        return { status: response.statusCode, body: await text(response) }
      }
      assert.equal(hostname, '127.0.0.1')
      assert.equal(await one.evaluate(({ node }) => node.runtime.tap === undefined), true)
      assert.match((await answerTo(`/api/cluster${search}`)).body, /"name":"n1"/)
      for (const [status, path, options] of [
        [200, `/${search}`],
        [200, `/${search}`, { headers: { host: 'localhost:8080' } }],
        [403, '/'],
        [403, '/api/cluster'],
        [403, `/api/cluster${search}x`],
        [403, `/api/cluster${search}`, { headers: { host: `localhost.example:${port}` } }],
        [405, `/api/cluster${search}`, { method: 'POST' }],
        [404, `/cli/observe/page/../../main.js${search}`],
        [400, `/api/process${search}&pid=nonsense`],
      ]) {
        assert.equal((await answerTo(path, options)).status, status, path)
      }
      const second = await rookery(['observe', '--port', port], '', reaching(real, one))
      assert.match(second.stderr, /it is in use; pick another port/)
      program.child.kill('SIGINT')
      assert.deepEqual(await program.closed, [0, null])
    })
  }))

test.run()
