// Global names, registered, awaited, given away and dropped, and a shared counter. Within one cluster,
// one holder at a time acts on a name and tokens rise; no update of the counter counts twice.

import assert from 'node:assert/strict'
import { registry } from 'rookery'
import { until, untilEqual } from '../../support/until.js'

const NAMES = ['x', 'y', 'z'].map((term) => ['n', 'g', ['chaos', term]])
const COUNTER = ['c', 'g', 'chaos shared']
const OUT_OF_TIME = ['noQuorum', 'unknownOutcome', 'timeout']

export default {
  create(chaos) {
    const { sim } = chaos
    const contenders = new Set()
    /** By cluster and name, the act with the highest token. */
    const acts = new Map()
    const counted = new Set()
    let uncounted = 0

    const holds = (self, name) => registry.where(self, name) === self.pid

    /** What a holder does to the world outside, once its `self` has shown that it still can. */
    function act(self, name, clusters) {
      const token = registry.tokenOf(self, name)
      if (!holds(self, name) || !self.isAlive(self.pid)) return false
      // A token belongs to the cluster that gave it, also while its node is moving to another.
      if (!clusters.has(token)) clusters.set(token, self.node.status().cluster)
      const key = `${clusters.get(token)} ${name}`
      const last = acts.get(key)
      if (last && (token < last.token || (token === last.token && last.pid !== self.pid))) {
        chaos.fail(
          `${self.pid} acted on ${name} with ${token}, after ${last.pid} with ${last.token}`,
        )
      }
      acts.set(key, { token, pid: self.pid })
      chaos.count('names: acts')
      return true
    }

    async function contend(self, name) {
      const clusters = new Map()
      const contender = { pid: self.pid, name }
      contenders.add(contender)
      self.signal.addEventListener('abort', () => {
        contenders.delete(contender)
        const { cause } = self.signal.reason
        if (String(cause).startsWith('name')) chaos.count(`names: ${cause}`)
      })
      if (chaos.chance(0.3)) await registry.standby(self, name)
      else {
        const { code } = await chaos.outcome(registry.reg(self, name), 'taken', ...OUT_OF_TIME)
        chaos.count(`names: registrations ${code ?? 'won'}`)
        // It stays a while, and may be given the name.
        if (code !== undefined) await self.sleep(chaos.between(0, 1000))
      }
      let left = chaos.between(1, chaos.chance(0.3) ? 400 : 10)
      while (left-- > 0 && chaos.injectingFaults && act(self, name, clusters)) {
        await self.sleep(chaos.between(10, 200))
      }
      if (!holds(self, name) || chaos.chance(0.4)) return
      const successor = chaos.pick([...contenders].filter((other) => other.name === name))
      const release = chaos.chance(0.5)
        ? registry.giveAway(self, name, successor.pid)
        : registry.unreg(self, name)
      const { code } = await chaos.outcome(release, 'notFound', ...OUT_OF_TIME)
      chaos.count(`names: releases and transfers ${code ?? 'done'}`)
      if (code === undefined && successor.pid !== self.pid) assert.ok(!holds(self, name))
      act(self, name, clusters)
    }

    async function count(self) {
      const update = registry.updateSharedCounter(self, COUNTER, 1)
      uncounted++
      const { value, code } = await chaos.outcome(update, 'notFound', ...OUT_OF_TIME)
      chaos.count(`names: shared updates ${code ?? 'answered'}`)
      if (code !== 'unknownOutcome') uncounted--
      if (code === 'notFound') {
        await chaos.outcome(registry.regShared(self, COUNTER, 0), 'taken', ...OUT_OF_TIME)
      }
      if (code !== undefined || !chaos.disks) return
      assert.ok(!counted.has(value), `two updates of the counter gave ${value}`)
      counted.add(value)
      assert.ok(value <= counted.size + uncounted, `${value} is more than all updates so far`)
    }

    return {
      started(node) {
        chaos.loop(node, 'contenders', 300, async (self) => {
          const name = chaos.pick(NAMES)
          if (contenders.size < 30) self.spawn((contender) => contend(contender, name))
        })
        chaos.loop(node, 'counter', 300, count)
      },
      async settle() {
        const nodes = chaos.nodes()
        const holders = () =>
          nodes.flatMap((node) => NAMES.flatMap((n) => registry.where(node, n) ?? []))
        // Every standby acquires its name, and every name is freed when its last holder has ended.
        const living = () => [...contenders].filter(({ pid }) => nodes.includes(pid.actor?.node))
        await untilEqual(sim, living, [], { within: 60_000, every: 200 })
        await untilEqual(sim, holders, [], { within: 3 * chaos.longestLease })
        for (const node of nodes) {
          await node.run(async (self) => {
            await registry.reg(self, NAMES[0])
            await until(sim, () =>
              nodes.every((each) => `${registry.where(each, NAMES[0])}` === `${self.pid}`),
            )
            await registry.unreg(self, NAMES[0])
          })
        }
      },
    }
  },
}
