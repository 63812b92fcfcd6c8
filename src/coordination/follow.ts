import type { Runtime } from '../actor/runtime.js'
import { ignore } from '../actor/wait.js'
import { limitIn, recover } from './limits.js'
import type { Change, Listing, Store } from './store.js'

export interface Follower {
  /** Everything under the prefix: at first, and again whenever changes were missed. */
  listed(listing: Listing): void
  changed(revision: bigint, changes: readonly Change[]): void
  /** The node is in another cluster now, whose revisions have nothing to do with those so far. */
  moved(): void
}

/** Lists a prefix and watches it, for as long as it takes. Returns the way to end that. */
export function follow(
  runtime: Runtime,
  store: Store,
  prefix: string,
  follower: Follower,
): () => void {
  let round = 0
  let endWatch = ignore
  const leave = (): number => {
    endWatch()
    endWatch = ignore
    return ++round
  }
  const list = async (): Promise<void> => {
    const own = leave()
    // `moved` comes before the store has turned to the new cluster.
    await undefined
    const listing = await listPatiently(runtime, store, prefix, () => own === round)
    if (listing === undefined || own !== round) return
    follower.listed(listing)
    if (own !== round) return
    endWatch = store.watch(prefix, listing.revision, {
      changed: (revision, changes) => own === round && follower.changed(revision, changes),
      lost: () => own === round && void list(),
    })
  }
  const endObserving = store.observe({
    moved() {
      follower.moved()
      void list()
    },
    expiring: ignore,
  })
  void list()
  return () => {
    leave()
    endObserving()
  }
}

/** Tries for as long as the listing is `wanted`. */
export async function listPatiently(
  runtime: Runtime,
  store: Store,
  prefix: string,
  wanted: () => boolean,
): Promise<Listing | undefined> {
  while (wanted()) {
    try {
      return await store.list(prefix, limitIn(runtime))
    } catch (error) {
      await recover(runtime, error)
    }
  }
  return undefined
}
