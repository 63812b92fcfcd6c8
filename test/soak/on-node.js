// What runs in each node's OS process: the examples, a singleton, a recorder, and the taking of a sample.

import { readdirSync } from 'node:fs'
import { setImmediate as nextTick } from 'node:timers/promises'
import { getHeapCodeStatistics, queryObjects } from 'node:v8'
import { child, defineProcess, defineSupervisor, groups, registry } from 'rookery'
import { examples } from '../../build/examples/tree.js'
import { Timer } from '../../dist/actor/scheduling/timers.js'
import { hasBroadcasts } from '../../dist/apps/leader/log/keys.js'
import { Store } from '../../dist/store/store.js'

export { nextId } from 'rookery/ids'
export { kvClient } from 'rookery/kv'
export { operationsClient } from 'rookery/operations'

const RECORDER = ['n', 'l', 'recorder']
const SINGLETON = ['n', 'g', 'singleton']
const ACT_EVERY_MS = 100

/** Messages by their type, until the soak fetches them. */
export const recorded = { fired: [], acted: [] }

const Recorder = defineProcess({
  name: 'recorder',
  async run(_arg, self) {
    groups.join(self, 'jobs')
    for await (const message of self) recorded[message.type].push(message)
  },
})

/** All processes of a machine share this clock. A send has effect only while the name is held. */
const Singleton = defineProcess({
  name: 'singleton',
  async run(_arg, self) {
    const token = registry.tokenOf(self, SINGLETON)
    for (;;) {
      self.send(RECORDER, { type: 'acted', token, at: process.hrtime.bigint() })
      await self.sleep(ACT_EVERY_MS)
    }
  },
})

export async function serve(node) {
  const listeners = { chat: { port: 0 }, shop: { port: 0 } }
  const children = [
    child(Recorder, undefined, { name: RECORDER }),
    child(Singleton, undefined, { name: SINGLETON }),
  ]
  await node.start(defineSupervisor({ name: 'soak', children }))
  await node.start(examples(listeners.chat, listeners.shop))
  return { chat: listeners.chat.port, shop: listeners.shop.port }
}

function tally({ entries }) {
  const counts = { storeKeys: 0, leaderKeys: 0, broadcasts: 0 }
  for (const entry of entries) {
    if (entry.key.startsWith('ops/')) continue
    if (!entry.key.startsWith('state/')) counts.storeKeys++
    else if (hasBroadcasts(entry)) counts.broadcasts += entry.value.length
    else counts.leaderKeys++
  }
  return counts
}

export async function sample({ runtime }) {
  const deadline = runtime.env.clock.monotonic() + 30_000
  const stored = await runtime.service(Store).list('', { at: deadline }).then(tally)
  // What a finalizer lets go of takes a second collection.
  globalThis.gc()
  await nextTick()
  globalThis.gc()
  const { heapUsed, external, rss } = process.memoryUsage()
  // V8 goes on compiling for as long as rare paths grow warm, and that is no leak.
  const compiled = getHeapCodeStatistics()
  const code = compiled.code_and_metadata_size + compiled.bytecode_and_metadata_size
  return {
    heap: heapUsed - code,
    code,
    buffers: external,
    rss,
    handles: process.getActiveResourcesInfo().length,
    descriptors: readdirSync('/dev/fd').length,
    processes: runtime.actors.items().length,
    timers: queryObjects(Timer),
    ...stored,
  }
}
