// Resolves a difference between the ring on a member's disk and the ring in the store.
//
// A member that has never stored a user's write switches to the ring in the store. While the store
// may have another ring, such a member is suspended, so that its first write is not made under a
// ring that it must give up. That is the case after the store has been reset, and at a start, until
// the store's cluster id proves to be the one that was saved with the ring.
//
// A member with data keeps its ring and its data untouched. If other members have data under the
// ring in the store, only its view switches to that ring, and its node is a mere client of it.

import { appContext, GENERATION_KEY, listWatch } from '../../../kit/index.js'
import type { ReplicaWorker } from '../replica.js'
import { askLeader } from './controller.js'
import { Ring } from './ring.js'

const RETRY_MS = 100
const OTHER_RING_RETRY_MS = 1000

export async function adoptStoredRing({ self, replica }: ReplicaWorker): Promise<never> {
  const { storage, view, runtime } = replica
  const store = appContext(runtime).store
  const seesOtherRing = (): boolean => view.onOtherRings.length > 0
  let resets = 0
  const release = listWatch(runtime, store, GENERATION_KEY, {
    listed() {},
    changed() {},
    reset() {
      resets++
      storage.suspended = !storage.used && storage.ring !== undefined
      view.notify()
    },
  })
  self.addExitHook({ onExit: release })
  for (;;) {
    const seen = view.changeCount
    const resetsBefore = resets
    const { cluster } = store.status()
    const sameCluster = resets === 0 && cluster !== undefined && cluster === storage.cluster
    if (sameCluster) storage.suspended = false
    const clusterUnknown = storage.ring !== undefined && storage.cluster === undefined
    let inDoubt =
      !storage.used &&
      (clusterUnknown || storage.suspended || replica.hasOtherRing || seesOtherRing())
    const ring = inDoubt ? await askLeader(self, 'settle') : undefined
    if (ring && resets === resetsBefore && cluster !== undefined) {
      inDoubt = false
      storage.suspended = false
      if (!storage.used) {
        replica.switchToRing(ring as string)
        storage.noteCluster(cluster)
      }
    }
    if (seesOtherRing()) await followStoredRingAsClient({ self, replica })
    const recheckMs = seesOtherRing() ? OTHER_RING_RETRY_MS : undefined
    await view.waitForChange(self, seen, inDoubt ? RETRY_MS : recheckMs)
  }
}

async function followStoredRingAsClient({ self, replica }: ReplicaWorker): Promise<void> {
  const { storage, view } = replica
  replica.announce()
  const usedIds = (): unknown[] => view.onOtherRings.flatMap((one) => (one.used ? one.ringId : []))
  if (!storage.used || replica.hasOtherRing || usedIds().length === 0) return
  const text = await askLeader(self, 'settle')
  const ring = text ? new Ring(text as string, view.vnodes) : undefined
  if (ring !== undefined && usedIds().includes(ring.state.id)) view.replaceRing(ring)
}
