// Seeds whose host name stands for several nodes, as that of a Kubernetes headless Service does.

import assert from 'node:assert/strict'
import { test } from 'uvu'
import { overSeeds, untilLed } from '../../support/embedded-store.js'
import { recordingLogger } from '../../support/on-node.js'
import { throughout, until, untilEqual } from '../../support/until.js'
import { serveName, stopServingName } from '../../support/virtual-dns.js'

const options = { seeds: ['app:7000'], dataDir: '/data', logger: false }
const clusters = (nodes) => new Set(nodes.flatMap((node) => node.status().cluster ?? []))
const start = (sim, names) => Promise.all(names.map((name) => sim.startNode({ ...options, name })))

test.after.each(stopServingName)

test(
  'nodes that enter the name as they start form one cluster, and later ones join it',
  overSeeds(6, async (sim) => {
    const listed = []
    serveName(() => listed)
    const nodes = []
    for (const name of ['c', 'a', 'd', 'b']) {
      nodes.push(...(await start(sim, [name])))
      await sim.advance(sim.random() * 1000)
      listed.push(name)
    }
    await untilLed(sim, nodes, 5000)
    const client = await sim.startNode({ seeds: options.seeds, listen: undefined, hidden: true })
    await untilEqual(sim, () => client.nodes(), ['a', 'b', 'c', 'd'], { within: 500 })
  }),
)

test(
  'a majority of the name founds no second cluster while the first node is cut off',
  overSeeds(3, async (sim) => {
    const listed = ['a']
    serveName((asker) => (asker === 'a' ? ['a'] : listed))
    const [a] = await start(sim, ['a'])
    await a.ready()
    const rest = await start(sim, ['b', 'c'])
    sim.partition([a], rest)
    listed.push('b', 'c')
    await throughout(sim, 20_000, () => clusters(rest).size === 0, { every: 500 })
    sim.heal()
    await untilLed(sim, [a, ...rest], 3000)
  }),
)

test(
  'an address where nobody answers holds up the founding, and is logged, until it leaves the name',
  overSeeds(1, async (sim) => {
    const lines = []
    const listed = ['n1', 'gone']
    serveName(() => listed)
    const node = await sim.startNode({ ...options, logger: recordingLogger(lines) })
    await assert.rejects(node.ready(), { code: 'noQuorum' })
    assert.ok(lines.some(({ message }) => /gone:7000.*of the seed app:7000/.test(message)))
    listed.pop()
    await node.ready({ timeout: 7000 })
  }),
)

test(
  'a name server that gives one address at a time still leads to one cluster',
  overSeeds(3, async (sim) => {
    const names = ['a', 'b', 'c']
    const asked = { a: 0, b: 1, c: 2 }
    serveName((asker) => [names[asked[asker]++ % 3]])
    const nodes = await start(sim, names)
    await throughout(sim, 3000, () => clusters(nodes).size <= 1)
    await untilLed(sim, nodes, 1000)
  }),
)

test(
  'a client follows the name when every node has a new address, and through a failed look-up',
  overSeeds(1, async (sim) => {
    const lines = []
    let listed = ['a']
    serveName(() => listed)
    const [a] = await start(sim, ['a'])
    const logger = recordingLogger(lines)
    const client = await sim.startNode({ seeds: options.seeds, listen: undefined, logger })
    await until(sim, () => client.nodes().length === 1)
    sim.kill(a)
    listed = []
    await sim.advance(10_000)
    assert.equal(lines.filter(({ message }) => /ENOTFOUND/.test(message)).length, 1)
    listed = ['b']
    await start(sim, ['b'])
    await untilEqual(sim, () => client.nodes(), ['b'], { within: 1500 })
  }),
)

test(
  'the IPv6 addresses of a name hold up no node that listens on IPv4',
  overSeeds(1, async (sim) => {
    serveName(() => ['fd00::1', 'fd00::2', 'a', 'b'])
    await untilLed(sim, await start(sim, ['a', 'b']), 2000)
  }),
)

test.run()
