// A leader that keeps a list, called through every node. No answered call is lost or applied twice,
// and none that got 'noQuorum' is applied. Terms follow one another, and their tokens rise. No
// instance misses a broadcast.

import assert from 'node:assert/strict'
import { child, defineLeader, defineSupervisor, leaderOf, registry } from 'rookery'
import { until, untilEqual } from '../../support/until.js'

const LOCAL_NAME = ['n', 'l', 'chaos leader']
const FAILURES = ['noQuorum', 'unknownOutcome', 'exited', 'noproc']

export default {
  create(chaos) {
    const { sim } = chaos
    const leading = new Map()
    /** By cluster. */
    const tokens = new Map()
    /** Each answered call, with the place in the list that it was told. */
    const answered = new Map()
    const refused = new Set()
    const announced = new Set()
    /** The last broadcast, by instance. */
    const heard = new Map()
    let calls = 0
    let highestPlace = 0

    const List = defineLeader({
      name: 'chaos',
      initial: { items: [] },
      leaderHandlers: {
        async add(draft, { item, slow }, self) {
          if (slow) await self.sleep(20)
          const { token, cluster } = leading.get(self.pid)
          if (!self.term.signal.aborted && token < tokens.get(cluster)) {
            chaos.fail(`${self.pid} handled a call after a later leader was elected`)
          }
          self.broadcast(item)
          return draft.items.push(item) - 1
        },
        count: (draft) => draft.items.length,
      },
      handlers: { items: (state) => state.items },
      elected(_draft, self) {
        const { token } = self.term
        const { cluster } = self.node.status()
        if (leading.has(self.pid)) chaos.fail(`${self.pid} was elected twice in a row`)
        if (token <= (tokens.get(cluster) ?? 0n)) chaos.fail(`the token ${token} has not risen`)
        leading.set(self.pid, { token, cluster })
        tokens.set(cluster, token)
        chaos.count('leader: elections')
      },
      surrendered(_state, self) {
        if (!leading.delete(self.pid)) chaos.fail(`${self.pid} surrendered without being elected`)
        chaos.count('leader: surrenders')
      },
      fromLeader({ items }, item, self) {
        const last = heard.get(self.pid)
        const place = items.lastIndexOf(item)
        const { cluster } = self.node.status()
        if (chaos.disks && last && last.cluster === cluster && place !== last.place + 1) {
          chaos.fail(`${self.pid} heard broadcast ${place} after ${last.place}`)
        }
        heard.set(self.pid, { place, cluster })
        announced.add(item)
      },
    })

    async function call(self) {
      const item = ++calls
      const least = highestPlace
      const options = { timeout: chaos.pick([300, 3000, undefined]) }
      const add = self.call(LOCAL_NAME, 'add', { item, slow: chaos.chance(0.1) }, options)
      const { value: place, code } = await chaos.outcome(add, ...FAILURES)
      chaos.count(`leader: calls ${code ?? 'answered'}`)
      if (code === 'noQuorum' || code === 'noproc') refused.add(item)
      if (code !== undefined) return
      answered.set(item, place)
      highestPlace = Math.max(highestPlace, place)
      if (chaos.disks) assert.ok(place >= least, 'an answered call was lost')
    }

    return {
      async started(node) {
        const children = [child(List, undefined, { name: LOCAL_NAME })]
        const start = node.start(defineSupervisor({ maxRestarts: 1000, children }))
        await chaos.outcome(start, 'stopped', 'exited')
        for (const label of ['caller', 'other caller']) chaos.loop(node, label, 150, call)
        chaos.loop(node, 'restarter', 15_000, async (self) => {
          const pid = registry.where(self, LOCAL_NAME)
          if (pid && chaos.chance(0.5)) self.exit(pid, chaos.pick(['kill', 'shutdown']))
        })
      },
      async settle() {
        const nodes = chaos.nodes()
        const options = { timeout: 6 * chaos.longestLease }
        for (const node of nodes) await node.call(LOCAL_NAME, 'add', { item: ++calls }, options)
        const count = await nodes[0].call(LOCAL_NAME, 'count')
        const items = await nodes[0].call(LOCAL_NAME, 'items')
        assert.equal(items.length, count)
        for (const node of nodes) await untilEqual(sim, () => node.call(LOCAL_NAME, 'items'), items)
        await until(sim, () => new Set(nodes.map((node) => leaderOf(node, 'chaos'))).size === 1)

        const kept = new Set(items)
        assert.equal(kept.size, items.length, 'a call was applied twice')
        for (const item of refused)
          assert.ok(!kept.has(item), `the refused call ${item} was applied`)
        if (!chaos.disks) return
        for (const [item, place] of answered) assert.equal(items[place], item, 'a call was lost')
        for (const item of announced) assert.ok(kept.has(item), 'a broadcast had no commit')
      },
    }
  },
}
