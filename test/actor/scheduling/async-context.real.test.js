import assert from 'node:assert/strict'
import { AsyncLocalStorage } from 'node:async_hooks'
import { once } from 'node:events'
import { createServer } from 'node:http'
import { defineServer, registry, startNode } from 'rookery'
import { kvClient } from 'rookery/kv'
import { test } from 'uvu'
import { idle } from '../../support/on-node.js'
import { realTime, untilEqual } from '../../support/until.js'

const storage = new AsyncLocalStorage()
const OPTIONS = { listen: 0, secret: 'the secret of a test cluster', logger: false }

const Tenant = defineServer({
  name: 'tenant',
  init: () => ({}),
  handlers: {
    now: () => storage.getStore(),
    async later(_state, _arg, self) {
      await self.sleep(0)
      return storage.getStore()
    },
  },
})

test("no handler sees an HTTP request's store, and each request keeps its own", async () => {
  const node = await storage.run('node', () => startNode({ logger: false }))
  const tenant = await node.start(Tenant)
  const server = createServer((request, response) =>
    storage.run(request.url, async () => {
      const seen = [await node.call(tenant, 'now'), await node.call(tenant, 'later')]
      response.setHeader('connection', 'close')
      response.end(JSON.stringify([...seen, storage.getStore()]))
    }),
  )
  try {
    await once(server.listen(0, '127.0.0.1'), 'listening')
    const ask = async (path) =>
      (await fetch(`http://127.0.0.1:${server.address().port}${path}`)).json()
    const paths = Array.from({ length: 100 }, (_, index) => `/${index}`)
    assert.deepEqual(
      await Promise.all(paths.map(ask)),
      paths.map((path) => ['node', 'node', path]),
    )
  } finally {
    server.close()
    await node.stop()
  }
})

test("nothing that a request sets off retains the request's store", async () => {
  const a = await startNode({ ...OPTIONS, name: 'a' })
  const b = await startNode({ ...OPTIONS, name: 'b', exposes: [Tenant] })
  const holder = async (self) => {
    await registry.reg(self, ['n', 'g', 'holder'])
    self.sendAfter(60_000, self.pid, 'tick')
    await idle(self)
  }
  const requests = {
    connect: () => a.connect(b.address),
    spawn: () => a.spawn(holder),
    waitFor: () => registry.waitFor(b, ['n', 'g', 'holder']),
    start: () => a.start(Tenant, undefined, { name: ['n', 'g', 'near'] }),
    remoteStart: () => a.start(Tenant, undefined, { on: 'b', name: ['n', 'g', 'far'] }),
    call: async () => a.call(await registry.waitFor(a, ['n', 'g', 'far']), 'later'),
    whereOrStart: () => registry.whereOrStart(a, ['n', 'g', 'lazy'], Tenant),
    kvClient: () => void kvClient(a),
  }
  const stores = []
  async function request(name) {
    const store = { name }
    stores.push(new WeakRef(store))
    await storage.run(store, requests[name])
  }
  try {
    for (const name of Object.keys(requests)) await request(name)
    const retained = () => {
      globalThis.gc()
      return stores.flatMap((store) => store.deref()?.name ?? [])
    }
    await untilEqual(realTime, retained, [], { within: 5000, every: 50 })
  } finally {
    await Promise.all([a.stop(), b.stop()])
  }
})

test.run()
