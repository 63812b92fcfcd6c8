import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { encodeCommands } from '../../../dist/store/embedded/state/commands.js'
import {
  contents,
  limitOn,
  overSeeds,
  put,
  storeOf,
  untilLed,
} from '../../support/embedded-store.js'
import { peersOf, systemProcess } from '../../support/internals.js'
import { recordingLogger, rejection } from '../../support/on-node.js'

const driverOf = (node) => systemProcess(node, 'store')

test(
  'a driver that crashes is restarted, and the node is back in its cluster',
  overSeeds(6, async (sim) => {
    const nodes = await sim.cluster(3, {
      logger: false,
      ...(sim.seed % 2 && { dataDir: undefined }),
    })
    const node = nodes[sim.seed % 3]
    await put(node, 'k/before', 'v')
    driverOf(node).crash(new Error('a broken invariant'))
    await put(node, 'k/after', 'v')
    await untilLed(sim, nodes, 2000)
    assert.equal(await contents(node, 'k/'), { 'k/after': 'v', 'k/before': 'v' })
  }),
)

test(
  'a malformed message costs its sender the connection, and harms nobody',
  overSeeds(1, async (sim) => {
    const lines = []
    const [leader] = await sim.cluster(1, { logger: recordingLogger(lines) })
    const batch = (commands) => ({ type: 'batch', from: 'x', sequence: 1, commands })
    const messages = [
      null,
      { type: 'card', status: {} },
      { type: 'propose', term: 1, batch: batch(Uint8Array.of(0xc1)) },
      { type: 'propose', term: 1, batch: batch(encodeCommands([[0, [], [[0, 7]], []]])) },
      { type: 'ask', term: 1 },
      { type: 'forget', names: 3 },
      { type: 'append', term: 'high' },
    ]
    for (const message of messages) {
      const sender = await sim.startNode({ hidden: true, logger: false })
      const peers = peersOf(sender)
      const { open } = peers
      const channels = []
      peers.open = (...args) => channels[channels.push(open.apply(peers, args)) - 1]
      driverOf(sender).crash(new Error('to get hold of the next channel'))
      await sender.connect(leader.address)
      await sender.ready()
      const [peer] = peers.list()
      channels[0].send(peer, message)
      await sim.advance(100)
      assert.not.ok(peers.list().includes(peer))
      await sender.stop()
    }
    await put(leader, 'k', 'v')
    assert.equal(
      lines.filter(({ message }) => /crashed/.test(message)),
      [],
    )
  }),
)

test(
  'writes that wait for a majority are bounded, and their room comes back',
  overSeeds(1, async (sim) => {
    const node = await sim.startNode({ seeds: ['nobody:7000'] })
    const apply = [{ type: 'put', key: 'k', value: new Uint8Array(2 ** 20) }]
    const attempt = () => rejection(storeOf(node).transact({ when: [], apply }, limitOn(node)))
    const errors = await Promise.all(Array.from({ length: 300 }, attempt))
    assert.equal([errors[0].code, errors.at(-1).code], ['noQuorum', 'overloaded'])
    assert.is((await attempt()).code, 'noQuorum')
  }),
)

test(
  'a watch from a revision that is no longer kept is lost',
  overSeeds(1, async (sim) => {
    const node = await sim.startNode({ listen: undefined })
    const { revision } = await put(node, 'k', '')
    for (let count = 0; count < 5; count++) await put(node, 'k', new Uint8Array(1_000_000))
    const seen = await new Promise((resolve) => {
      storeOf(node).watch('k', revision, { changed: resolve, lost: () => resolve('lost') })
    })
    assert.is(seen, 'lost')
  }),
)

test.run()
