// A node notes its lease in its `dataDir`. Whoever holds that folder's lock later knows that the
// run which had the lease is over, and so can free its names without waiting for it to expire.
// The lock of a copy proves nothing of the original, so the note says where it was made.

import type { Runtime } from '../actor/runtime.js'
import { deadlineIn } from '../actor/scheduling/deadline.js'
import { ignore } from '../actor/scheduling/wait.js'
import type { Folder } from '../env/env.js'
import { readTextFrame, textFrame } from '../store/embedded/wal/frame.js'
import { recover } from '../store/retry.js'
import type { LeaseId, Store } from '../store/store.js'

const FILE = 'lease'

/** A note that fails costs the next run only time. */
export function noteLease(runtime: Runtime, store: Store, folder: Folder, lease: LeaseId): void {
  folder.replace(FILE, textFrame(ownerOf(runtime, store, folder) + lease)).catch(ignore)
}

export async function readLeaseNote(folder: Folder): Promise<string | undefined> {
  return readTextFrame(await folder.read(FILE))
}

export async function revokeNotedLease(
  runtime: Runtime,
  store: Store,
  folder: Folder,
  noted: string,
): Promise<void> {
  for (;;) {
    try {
      await store.ready(deadlineIn(runtime))
      const owner = ownerOf(runtime, store, folder)
      if (!noted.startsWith(owner)) return
      return await store.revoke(BigInt(noted.slice(owner.length)), deadlineIn(runtime))
    } catch (error) {
      await recover(runtime, error)
    }
  }
}

/** In another cluster the lease's number may be anyone's. */
function ownerOf(runtime: Runtime, store: Store, { identity: place }: Folder): string {
  return `${runtime.origin.name} ${place} ${store.status().cluster} `
}
