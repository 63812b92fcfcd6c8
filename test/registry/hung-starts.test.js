import assert from 'node:assert/strict'
import { defineServer, registry } from 'rookery'
import { test } from 'uvu'
import { agents, outcome } from '../support/agents.js'
import { overSeeds } from '../support/on-cluster.js'
import { throughout, until } from '../support/until.js'

const { where, whereOrStart } = registry

/** A server whose first `init` takes `firstMs`, and whose later ones take no time. */
function slowAtFirst(firstMs = Infinity) {
  const starts = []
  const Server = defineServer({
    name: 'slow',
    async init(_arg, self) {
      self.trapExits = true
      if (starts.push(self.pid) === 1) await self.sleep(firstMs)
    },
    handlers: { ping: () => 'pong' },
  })
  return { Server, starts }
}

const scenario = (title, firstMs, body) =>
  test(
    title,
    overSeeds(1, async (sim) => {
      const { Server, starts } = slowAtFirst(firstMs)
      const nodes = await sim.cluster(3, { exposes: [Server], logger: false })
      const [caller] = await agents(nodes[0])
      await body({ sim, nodes, node: nodes[0], caller, Server, starts })
    }),
  )

for (const scope of ['l', 'g']) {
  const name = ['n', scope, 'x']
  const inScope = (title, ...rest) => scenario(`in scope ${scope}, ${title}`, ...rest)

  inScope('a whereOrStart that times out frees the name', Infinity, async (t) => {
    const start = () => whereOrStart(t.caller, name, t.Server, undefined, { timeout: 1000 })
    await assert.rejects(start(), { code: 'timeout', message: /still starting/ })
    assert.deepEqual([where(t.node, name), t.starts.length], [undefined, 1])
    assert.equal(await t.node.call(await start(), 'ping'), 'pong')
  })

  inScope('callers that keep coming do not keep a hung start alive', Infinity, async (t) => {
    const codes = []
    for (let count = 0; count < 6; count++) {
      codes.push(outcome(() => whereOrStart(t.caller, name, t.Server, 0, { timeout: 1000 })))
      await t.sim.advance(300)
    }
    assert.deepEqual(await Promise.all(codes), ['timeout', ...Array(5).fill('ok')])
    assert.equal(t.starts.length, 2)
  })

  for (const timeout of [70_000, Infinity]) {
    inScope(`a slow start goes on for a caller with a timeout of ${timeout}`, 60_000, async (t) => {
      const start = (timeout) =>
        outcome(() => whereOrStart(t.caller, name, t.Server, 0, { timeout }))
      assert.deepEqual(await Promise.all([start(1000), start(timeout)]), ['timeout', 'ok'])
      assert.equal(t.starts.length, 1)
    })
  }

  for (const how of ['aborts', 'ends']) {
    async function startAndLeave({ sim, caller, Server, starts }) {
      const controller = new AbortController()
      const options = { timeout: Infinity, signal: controller.signal }
      const start = outcome(() => whereOrStart(caller, name, Server, undefined, options))
      await until(sim, () => starts.length === 1)
      if (how === 'aborts') controller.abort()
      else caller.exit(caller.pid, 'kill')
      await start
    }

    inScope(`a hung start ends after its only caller ${how}`, Infinity, async (t) => {
      await startAndLeave(t)
      await until(t.sim, () => where(t.node, name) === undefined, { within: 15_000, every: 100 })
    })

    inScope(`a healthy start finishes after its only caller ${how}`, 2000, async (t) => {
      await startAndLeave(t)
      await throughout(t.sim, 20_000, () => where(t.node, name) === t.starts[0], { every: 1000 })
    })
  }

  for (const on of ['n1', 'n2']) {
    const hostOf = ({ nodes }) => nodes.find((node) => node.name === on)
    const isFree = (t) => where(hostOf(t), name) === undefined

    inScope(`a start on ${on} that times out frees the name`, Infinity, async (t) => {
      const start = t.caller.start(t.Server, undefined, { name, on, timeout: 1000 })
      await assert.rejects(start, { code: 'timeout' })
      await until(t.sim, () => isFree(t), { within: 100 })
    })

    for (const link of [false, true]) {
      const title = `a hung start on ${on} ends after its ${link ? 'linked ' : ''}caller has`
      inScope(title, Infinity, async (t) => {
        void t.caller.start(t.Server, undefined, { name, on, link })
        await t.sim.advance(20_000)
        assert.ok(!isFree(t))
        t.caller.exit(t.caller.pid, 'kill')
        await until(t.sim, () => isFree(t), { within: 5100, every: 100 })
      })
    }

    inScope(`a healthy start on ${on} finishes after its caller has ended`, 2000, async (t) => {
      void t.caller.start(t.Server, undefined, { name, on })
      await until(t.sim, () => t.starts.length === 1)
      t.caller.exit(t.caller.pid, 'kill')
      await throughout(t.sim, 20_000, () => !isFree(t), { every: 1000 })
    })
  }

  for (const link of [false, true]) {
    const title = `a hung start ends after the node of its ${link ? 'linked ' : ''}caller has died`
    inScope(title, Infinity, async (t) => {
      void t.caller.start(t.Server, undefined, { name, on: 'n2', link })
      await until(t.sim, () => t.starts.length === 1)
      t.sim.crash(t.node)
      await until(t.sim, () => where(t.nodes[1], name) === undefined, { every: 100 })
    })
  }
}

test.run()
