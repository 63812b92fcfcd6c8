import assert from 'node:assert/strict'
import { test } from 'uvu'
import { withRealCluster } from '../support/real/real-cluster.js'
import { throughout, until, untilEqual } from '../support/until.js'

const ONLINE = ['p', 'g', 'online']
const NAME = ['n', 'g', 'x']

function hold({ node, registry }, key) {
  return new Promise((resolve, reject) => {
    node.spawn(async (self) => {
      await registry.reg(self, key).then(() => resolve(String(self.pid)), reject)
      await self.receive()
    })
  })
}

const holders = ({ node, registry }, key) => registry.lookupPids(node, key).map(String).sort()
const views = (nodes, key) => () => Promise.all(nodes.map((node) => node.evaluate(holders, key)))

test('two nodes that met late lose properties in a cut and regain them, and the name stays', () =>
  withRealCluster(async (real) => {
    const start = () => real.startNode({ lease: 2000, dataDir: true })
    const nodes = [await start(), await start()]
    const [a, b] = nodes
    const pids = [await a.evaluate(hold, ONLINE), await b.evaluate(hold, ONLINE)]
    await a.evaluate(({ node }, address) => node.connect(address), b.address)
    await untilEqual(real, views(nodes, ONLINE), [pids, pids])
    const voters = ({ node }) => node.status().members.filter(({ voter }) => voter).length
    for (const node of nodes) await untilEqual(real, () => node.evaluate(voters), 2)
    const holder = await a.evaluate(hold, NAME)
    const holds = async () => String(await a.evaluate(holders, NAME)) === holder

    real.partition([a], [b])
    await Promise.all([
      untilEqual(real, views(nodes, ONLINE), [[pids[0]], [pids[1]]], { within: 5000 }),
      throughout(real, 6000, holds),
    ])
    real.heal()
    await Promise.all([
      untilEqual(real, views(nodes, ONLINE), [pids, pids]),
      throughout(real, 2500, holds),
    ])
    await untilEqual(real, views(nodes, NAME), [[holder], [holder]])
  }))

test("callers of whereOrStart get one new holder after SIGKILL of the holder's node", () =>
  withRealCluster(async (real) => {
    const nodes = await real.cluster(3, { lease: 2000 })
    const loop = ({ node, state, registry, defineServer }, name) => {
      const handlers = { who: (_state, _arg, self) => node.name + self.pid }
      const Service = defineServer({ name: 'service', init() {}, handlers })
      node.spawn(async (self) => {
        for (; ; await self.sleep(20)) {
          const pid = await registry.whereOrStart(self, name, Service)
          state.answer = await self.call(pid, 'who').catch(() => undefined)
        }
      })
    }
    const agreed = async (some) => {
      const answers = await Promise.all(
        some.map((node) => node.evaluate(({ state }) => state.answer)),
      )
      return new Set(answers).size === 1 && some.find(({ name }) => answers[0]?.startsWith(name))
    }
    await Promise.all(nodes.map((node) => node.evaluate(loop, NAME)))
    const victim = await until(real, () => agreed(nodes))
    await victim.kill()
    const survivors = nodes.filter((node) => node !== victim)
    await until(real, () => agreed(survivors))
    const services = ({ node }) =>
      node.processes().filter(({ label }) => label === 'service').length
    const counts = async () =>
      (await Promise.all(survivors.map((n) => n.evaluate(services)))).sort()
    await untilEqual(real, counts, [0, 1])
  }))

test("memory levels off while a member's node does not read, and the others keep receiving", () =>
  withRealCluster(async (real) => {
    const [publisher, reader, stuck] = await real.cluster(3)
    const subscribe = ({ node, state, groups }) => {
      state.heard = 0
      node.spawn(async (self) => {
        groups.join(self, 'news')
        for await (const _ of self) state.heard++
      })
    }
    for (const node of [reader, stuck]) await node.evaluate(subscribe)
    const size = ({ node, groups }) => groups.members(node, 'news').length
    await untilEqual(real, () => publisher.evaluate(size), 2)
    stuck.suspend()
    // More than twice what a node queues for a peer.
    const peak = await publisher.evaluate(async ({ node, groups }, name) => {
      const reading = groups.members(node, 'news').find((pid) => pid.node === name)
      let most = 0
      for (let sent = 1; sent <= 60_000; sent++) {
        groups.publish(node, 'news', new Uint8Array(10_000))
        await node.drain(reading)
        if (sent % 1000 === 0) most = Math.max(most, process.memoryUsage().arrayBuffers)
      }
      return most
    }, reader.name)
    assert.ok(peak < 450e6, `${peak} bytes were held`)
    await untilEqual(real, () => reader.evaluate(({ state }) => state.heard), 60_000)
    await stuck.kill()
  }))

test('200,000 holders end at once with no suspicion, no election and no late call', () =>
  withRealCluster(async (real) => {
    const nodes = await real.cluster(3)
    const [busy, other] = nodes
    const count = ({ node, registry }, key) => registry.lookupPids(node, key).length
    const everywhere = async (expected) => {
      for (const node of nodes) {
        await untilEqual(real, () => node.evaluate(count, ONLINE), expected, { every: 100 })
      }
    }
    await busy.evaluate(({ node, state, registry, defineServer }, key) => {
      state.parent = node.spawn(async (parent) => {
        const body = (self) => registry.reg(self, key).then(() => self.receive())
        for (let made = 1; made <= 200_000; made++) {
          parent.spawn(body, { link: true })
          if (made % 5000 === 0) await parent.sleep(0)
        }
        await parent.receive()
      })
      const Echo = defineServer({ init() {}, handlers: { ping() {} } })
      return node.start(Echo, undefined, { name: ['n', 'g', 'echo'] }).then(String)
    }, ONLINE)
    await everywhere(200_000)
    const status = () => other.evaluate(({ node }) => node.status())
    const before = await status()
    await busy.evaluate(({ node, state }) => node.exit(state.parent, 'kill'))
    const ping = ({ node }) => node.call(['n', 'g', 'echo'], 'ping', null, { timeout: 2000 })
    await until(real, async () => {
      await other.evaluate(ping)
      assert.deepEqual(await status(), before)
      return (await other.evaluate(count, ONLINE)) === 0
    })
    await everywhere(0)
    assert.deepEqual(await status(), before)
  }))

test.run()
