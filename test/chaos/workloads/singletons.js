// A supervised singleton, and a process that `whereOrStart` keeps starting. Each instance writes to
// a resource outside the cluster, which checks that none acts after its successor has, and that each
// successor has a higher token. Once the faults stop, one of each runs, and all nodes know it.

import assert from 'node:assert/strict'
import { child, defineProcess, defineSupervisor, registry } from 'rookery'
import { until } from '../../support/until.js'

const STARTED = ['n', 'g', 'started']
const SUPERVISED = ['n', 'g', 'supervised']
const ACT_EVERY_MS = 100

export default {
  create(chaos) {
    /** The latest instance to act, for each name in each cluster. */
    const latest = new Map()

    function act(self, name, instance) {
      const resource = `${name[2]} in ${instance.cluster}`
      const last = latest.get(resource)
      if (last === instance) return
      if (instance.acted) chaos.fail(`${self.pid} acted as ${resource} after ${last.pid} had`)
      else if (last !== undefined && instance.token <= last.token) {
        chaos.fail(`the token of ${resource} went from ${last.token} to ${instance.token}`)
      }
      instance.acted = true
      latest.set(resource, instance)
      chaos.count(`singletons: ${name[2]}`)
    }

    const Instance = defineProcess({
      name: 'instance',
      async run(name, self) {
        let instance
        while (self.isAlive(self.pid)) {
          assert.equal(registry.where(self, name), self.pid, 'a living instance lost its name')
          // A merge gives a holder a new token, which belongs to the new cluster.
          const token = registry.tokenOf(self, name)
          if (token !== instance?.token) {
            instance = { pid: self.pid, token, cluster: self.node.status().cluster }
          }
          act(self, name, instance)
          if (chaos.injectingFaults && chaos.chance(0.01)) return
          await self.sleep(ACT_EVERY_MS)
        }
      },
    })
    const children = [child(Instance, SUPERVISED, { name: SUPERVISED })]
    const Supervisor = defineSupervisor({ children, maxRestarts: 100 })

    async function start(self) {
      const started = registry.whereOrStart(self, STARTED, Instance, STARTED)
      const { code } = await chaos.outcome(started, 'timeout', 'exited', 'noQuorum')
      chaos.count(`singletons: whereOrStart ${code ?? 'answered'}`)
    }

    function runs(name) {
      const pids = chaos.nodes().map((node) => registry.where(node, name))
      return new Set(pids.map(String)).size === 1 && pids.some((pid) => pid?.actor !== undefined)
    }

    return {
      async started(node) {
        chaos.loop(node, 'starter', 500, start)
        await chaos.outcome(node.start(Supervisor), 'stopped', 'exited')
      },
      async settle() {
        const timeLimit = { within: 60_000, every: 100 }
        await until(chaos.sim, () => runs(SUPERVISED), timeLimit)
        await until(
          chaos.sim,
          () => start(chaos.pick(chaos.nodes())).then(() => runs(STARTED)),
          timeLimit,
        )
      },
    }
  },
}
