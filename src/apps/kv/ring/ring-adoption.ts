// Two clusters that meet may each have founded a ring. They merge only if at most one has had a write,
// and the ring in the store of the one that stays counts. A member that has never had a write goes
// over to that ring. From the moment that its node changes clusters until then, it takes none.
// That may also have been while the member was not running, so its disk names the ring's cluster.
//
// A dataDir that has KV data and no log, as after `decommission`, can be brought into any cluster.
// If the ring in the store has data too, its member gives way, and keeps its own data untouched.

import { appContext, GENERATION_KEY, listWatch } from '../../../kit/index.js'
import type { ReplicaWorker } from '../replica.js'
import { askLeader } from './controller.js'
import { Ring } from './ring.js'

const RETRY_MS = 100
const DIVIDED_MS = 1000

export async function adoptStoredRing({ self, replica }: ReplicaWorker): Promise<never> {
  const { storage, view, runtime } = replica
  const store = appContext(runtime).store
  let moves = 0
  const release = listWatch(runtime, store, GENERATION_KEY, {
    listed() {},
    changed() {},
    reset() {
      moves++
      storage.suspended = !storage.used && storage.ring !== undefined
      view.notify()
    },
  })
  self.addExitHook({ onExit: release })
  for (;;) {
    const seen = view.changeCount
    const movesBefore = moves
    const { cluster } = store.status()
    const atHome = moves === 0 && cluster !== undefined && cluster === storage.cluster
    if (atHome) storage.suspended = false
    const unproven = storage.ring !== undefined && storage.cluster === undefined
    let inDoubt =
      !storage.used && (unproven || storage.suspended || replica.hasOtherRing || view.seesOtherRing)
    const ring = inDoubt ? await askLeader(self, 'settle') : undefined
    if (ring && moves === movesBefore && cluster !== undefined) {
      inDoubt = false
      storage.suspended = false
      if (!storage.used) {
        replica.switchToRing(ring as string)
        storage.noteCluster(cluster)
      }
    }
    if (view.seesOtherRing) await giveWay({ self, replica })
    await view.waitForChange(
      self,
      seen,
      inDoubt ? RETRY_MS : view.seesOtherRing ? DIVIDED_MS : undefined,
    )
  }
}

async function giveWay({ self, replica }: ReplicaWorker): Promise<void> {
  const { storage, view } = replica
  replica.announce()
  if (!storage.used || replica.hasOtherRing || view.otherUsedRings.length === 0) return
  const text = await askLeader(self, 'settle')
  const ring = text ? new Ring(text as string, view.vnodes) : undefined
  if (ring !== undefined && view.otherUsedRings.includes(ring.state.id)) view.replaceRing(ring)
}
