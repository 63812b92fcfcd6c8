import assert from 'node:assert/strict'
import { setImmediate as nextTick } from 'node:timers/promises'
import { startNode } from 'rookery'
import { test } from 'uvu'
import { listWatch } from '../../dist/locks/list-watch.js'
import { Store } from '../../dist/store/store.js'

test('a list-watch does not keep its listing for as long as it watches', async () => {
  const node = await startNode()
  const { runtime } = node
  await node.ready()
  const listing = await new Promise((resolve) => {
    const listed = (listing) => resolve(new WeakRef(listing))
    listWatch(runtime, runtime.service(Store), 'any/', { listed, changed() {}, reset() {} })
  })
  await nextTick()
  globalThis.gc()
  assert.equal(listing.deref(), undefined)
  await node.stop()
})

test.run()
