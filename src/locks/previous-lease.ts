// A node saves its lease's id in its `dataDir`. The next run to lock that folder knows that the
// previous run is over, so it revokes that lease and need not wait for it to expire. Locking a copy
// of the folder proves nothing about the original, so the file also has the folder's identity.

import type { Runtime } from '../actor/runtime.js'
import { deadlineIn } from '../actor/scheduling/deadline.js'
import { ignore } from '../actor/scheduling/wait.js'
import type { Folder } from '../env/env.js'
import { readTextFrame, textFrame } from '../store/embedded/wal/frame.js'
import { retry } from '../store/retry.js'
import type { LeaseId, Store } from '../store/store.js'

const FILE = 'lease'

/** Saves the lease's id. If the write fails, the next run waits for the lease to expire. */
export function saveLease(runtime: Runtime, store: Store, folder: Folder, lease: LeaseId): void {
  folder.replace(FILE, textFrame(ownerOf(runtime, store, folder) + lease)).catch(ignore)
}

export async function readSavedLease(folder: Folder): Promise<string | undefined> {
  return readTextFrame(await folder.read(FILE))
}

export async function revokeSavedLease(
  runtime: Runtime,
  store: Store,
  folder: Folder,
  saved: string,
): Promise<void> {
  const revoke = async (): Promise<void> => {
    await store.ready(deadlineIn(runtime))
    const owner = ownerOf(runtime, store, folder)
    if (!saved.startsWith(owner)) return
    await store.revoke(BigInt(saved.slice(owner.length)), deadlineIn(runtime))
  }
  await retry(runtime, () => true, revoke)
}

/** The saved lease id's prefix. It names the cluster, as lease ids are unique only within one. */
function ownerOf(runtime: Runtime, store: Store, { identity }: Folder): string {
  return `${runtime.origin.name} ${identity} ${store.status().cluster} `
}
