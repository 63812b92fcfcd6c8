import type { Runtime } from '../actor/runtime.js'
import { ignore } from '../actor/wait.js'
import { ATTEMPT_MS, limitIn, pause, recover } from './limits.js'
import type { Change, Listing, Store } from './store.js'

const RESTART_MS = 1000

export interface Follower {
  /** Everything under the prefix: at first, and again whenever changes were missed. */
  listed(listing: Listing): void
  changed(revision: bigint, changes: readonly Change[]): void
  /** The node is in another cluster now, whose revisions have nothing to do with those so far. */
  moved(): void
}

/**
 * Lists a prefix and watches it, for as long as it takes. A follower that throws gets a new listing.
 * Returns the way to end that.
 */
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
  /** Whether the round goes on after `step`. */
  const perform = (own: number, step: () => void): boolean => {
    try {
      if (own === round) step()
    } catch (error) {
      runtime.log.error({ err: error, prefix }, 'a follower of the store failed, and starts again')
      if (own === round) void list(RESTART_MS)
    }
    return own === round
  }
  const list = async (afterMs = 0): Promise<void> => {
    const own = leave()
    // Never at once: `moved` comes before the store has turned to the new cluster.
    await (afterMs > 0 ? pause(runtime, afterMs) : undefined)
    const listing = await listPatiently(runtime, store, prefix, () => own === round)
    if (listing !== undefined && perform(own, () => follower.listed(listing))) {
      watch(own, listing.revision)
    }
  }
  /** Apart from `list`, whose closures would keep the listing for as long as the watch lasts. */
  const watch = (own: number, from: bigint): void => {
    endWatch = store.watch(prefix, from, {
      changed: (revision, changes) => perform(own, () => follower.changed(revision, changes)),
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

/** Tries for as long as the listing is `wanted`. Each try has more time, since it may be large. */
export async function listPatiently(
  runtime: Runtime,
  store: Store,
  prefix: string,
  wanted: () => boolean,
): Promise<Listing | undefined> {
  for (let tries = 1; wanted(); tries++) {
    try {
      return await store.list(prefix, limitIn(runtime, tries * ATTEMPT_MS))
    } catch (error) {
      await recover(runtime, error)
    }
  }
  return undefined
}
