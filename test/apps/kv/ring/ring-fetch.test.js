import assert from 'node:assert/strict'
import { setImmediate as nextTick } from 'node:timers/promises'
import { defineServer, fail } from 'rookery'
import { kvClient } from 'rookery/kv'
import { simulate } from 'rookery/testing'
import { test } from 'uvu'
import { joinAsReplica } from '../../../support/apps/kv.js'
import { until } from '../../../support/until.js'

/** A KV member that announces a ring, and answers every request for it with an error. */
const Withholder = defineServer({
  init(asked, self) {
    joinAsReplica(self)
    return asked
  },
  handlers: {
    subscribe(_, view, self) {
      const status = { member: 'm', pid: self.pid, ringId: 'r', version: 1, reaches: [] }
      self.send(view, { type: 'card', ...status })
    },
    ring(asked) {
      asked.count++
      return fail(new Error('no ring'))
    },
  },
})

for (const how of ['kill', 'stop']) {
  test(`a ${how} of a node that waits to fetch a KV ring again leaves no unhandled rejection`, async () => {
    const unhandled = []
    const note = (reason) => unhandled.push(reason)
    process.on('unhandledRejection', note)
    await simulate({ seed: 1 }, async (sim) => {
      const node = await sim.startNode({ logger: false })
      const asked = { count: 0 }
      await node.start(Withholder, asked)
      kvClient(node)
        .get('key')
        .catch(() => {})
      await until(sim, () => asked.count > 1, { every: 1 })
      if (how === 'stop') await node.stop()
      else sim.kill(node)
    })
    await nextTick()
    process.off('unhandledRejection', note)
    assert.deepEqual(unhandled, [])
  })
}

test.run()
