// Global names, got in every way. Each holder keeps writing to a resource outside the cluster, which
// checks that no holder acts after its successor has, and that each successor has a higher token.
// Once the faults stop, all nodes agree, and every name can be had again.

import assert from 'node:assert/strict'
import { child, defineProcess, defineSupervisor, registry } from 'rookery'
import { until, untilEqual } from '../../support/until.js'

const [CLAIMED, STARTED, SINGLETON] = ['claimed', 'started', 'singleton'].map((term) => ['n', 'g', term])
const NO_MAJORITY = ['noQuorum', 'unknownOutcome']

export default {
  create(chaos) {
    /** The latest holder to act, for each name in each cluster: that is how far the promise goes. */
    const latest = new Map()
    const superseded = new Set()
    const claimers = []

    /** Whether it still holds the name. */
    function act(self, name) {
      if (!self.isAlive(self.pid) || registry.where(self, name) !== self.pid) return false
      const resource = `${name[2]} in ${self.node.status().cluster}`
      const holder = { pid: self.pid, token: registry.tokenOf(self, name) }
      const last = latest.get(resource)
      if (last?.pid === holder.pid) return true
      if (superseded.has(`${resource} ${holder.pid} ${holder.token}`)) {
        chaos.fail(`${holder.pid} acted as ${resource} after its successor ${last.pid}`)
      } else if (last !== undefined && holder.token <= last.token) {
        chaos.fail(`the token of ${resource} went from ${last.token} to ${holder.token}`)
      }
      superseded.add(`${resource} ${last?.pid} ${last?.token}`)
      latest.set(resource, holder)
      chaos.count(`names: holders ${name[2]}`)
      return true
    }

    /** For about `ms`, or without it for good. The name must not go while its holder lives. */
    async function hold(self, name, ms = Infinity) {
      for (let left = ms; left > 0; left -= 100) {
        assert.ok(act(self, name) || self.signal.aborted, `${self.pid} lost ${name[2]} silently`)
        await self.sleep(100)
      }
    }

    const Holder = defineProcess({ run: ([name, ms], self) => hold(self, name, ms) })
    const children = [child(Holder, [SINGLETON], { name: SINGLETON })]

    /** One tenure, in a process of its own, since losing the name ends it. */
    async function claimOnce(self) {
      if (chaos.chance(0.3)) await registry.standby(self, CLAIMED)
      else {
        const { code } = await chaos.outcome(registry.reg(self, CLAIMED), 'taken', ...NO_MAJORITY)
        chaos.count(`names: reg ${code ?? 'ok'}`)
        if (code !== undefined && code !== 'taken' && !self.gifted) {
          assert.notEqual(registry.where(self, CLAIMED), self.pid, 'a rejected reg holds the name')
        }
        if (code !== undefined && !act(self, CLAIMED)) return
      }
      await hold(self, CLAIMED, chaos.pick([100, 500, 8000]))
      const heir = chaos.pick(claimers.slice(-5))
      if (chaos.chance(0.3)) {
        heir.gifted = true
        await chaos.outcome(registry.giveAway(self, CLAIMED, heir.pid), ...NO_MAJORITY)
      } else if (chaos.chance(0.5)) await chaos.outcome(registry.unreg(self, CLAIMED), ...NO_MAJORITY)
    }

    async function claim(self) {
      const ref = self.monitor(
        self.spawn((own) => {
          claimers.push(own)
          return claimOnce(own)
        }),
      )
      let down
      while (chaos.raging && !down) down = await self.receive((message) => message.ref === ref, 500)
      if (typeof down?.reason === 'string') chaos.count(`names: ended with ${down.reason}`)
    }

    async function start(self) {
      const started = registry.whereOrStart(self, STARTED, Holder, [STARTED, 3000])
      const { code } = await chaos.outcome(started, 'timeout', 'exited', ...NO_MAJORITY)
      chaos.count(`names: whereOrStart ${code ?? 'ok'}`)
    }

    return {
      async started(node) {
        chaos.loop(node, 'claimer', 300, claim)
        chaos.loop(node, 'starter', 500, start)
        await chaos.outcome(node.start(defineSupervisor({ children })), 'stopped', 'exited')
      },
      async settle() {
        const nodes = chaos.nodes()
        const patience = { within: 60_000, every: 100 }
        for (const { node, pid } of claimers) node.exit(pid, 'kill')
        const views = (name) => nodes.map((node) => String(registry.where(node, name)))
        const runsEverywhere = () =>
          new Set(views(SINGLETON)).size === 1 &&
          nodes.some((node) => registry.where(node, SINGLETON)?.actor !== undefined)
        await until(chaos.sim, runsEverywhere, patience)
        for (const name of [CLAIMED, STARTED]) {
          await untilEqual(chaos.sim, () => views(name), Array(nodes.length).fill('undefined'), patience)
          const node = chaos.pick(nodes)
          const pid = await registry.whereOrStart(node, name, Holder, [name], { timeout: 60_000 })
          await untilEqual(chaos.sim, () => views(name), Array(nodes.length).fill(String(pid)), patience)
        }
      },
    }
  },
}
