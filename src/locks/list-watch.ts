import { Queue } from '../actor/collections/queue.js'
import type { Runtime } from '../actor/runtime.js'
import { deadlineIn, pause } from '../actor/scheduling/deadline.js'
import { inSlices, type Steps } from '../actor/scheduling/slices.js'
import { DEFAULT_TIMEOUT_MS, ignore } from '../actor/scheduling/wait.js'
import { recover } from '../store/retry.js'
import type { Change, Listing, Store } from '../store/store.js'

const RESTART_MS = 1000

/**
 * Work that may be too long for one turn is returned as steps. They run in slices, and what the
 * store says next waits for them. When the node moves, the steps that are left never run.
 */
export interface ListWatcher {
  /** Everything under the prefix: at first, and again whenever changes were missed. */
  listed(listing: Listing): Steps | void
  changed(revision: bigint, changes: readonly Change[]): Steps | void
  /** The node is in another cluster now, whose revisions have nothing to do with those so far. */
  reset(): void
}

type Job = () => Steps | void

/**
 * Lists a prefix and watches it, for as long as it takes. A follower that throws gets a new listing.
 * Returns the way to end that.
 */
export function listWatch(
  runtime: Runtime,
  store: Store,
  prefix: string,
  follower: ListWatcher,
): () => void {
  let round = 0
  let endWatch = ignore
  /** Present while a job's steps run, with the jobs that wait for them. */
  let backlog: { readonly jobs: Queue<Job>; readonly done: Promise<void> } | undefined
  const leave = (): number => {
    endWatch()
    endWatch = ignore
    backlog = undefined
    return ++round
  }
  const fail = (own: number, error: unknown): void => {
    runtime.log.error({ err: error, prefix }, 'a follower of the store failed, and starts again')
    if (own === round) void list(RESTART_MS)
  }
  const perform = (own: number, job: Job): void => {
    if (own !== round) return
    if (backlog !== undefined) {
      backlog.jobs.push(job)
      return
    }
    try {
      const steps = job()
      if (steps === undefined || own !== round) return
      const jobs = new Queue<Job>()
      const done = inSlices(runtime, workOff(own, steps, jobs)).catch((error) => fail(own, error))
      backlog = { jobs, done }
    } catch (error) {
      fail(own, error)
    }
  }
  function* workOff(own: number, first: Steps, jobs: Queue<Job>): Steps {
    for (let steps: Steps | void = first; own === round; yield) {
      if (steps !== undefined && !steps.next().done) continue
      if (own !== round) return
      const job = jobs.shift()
      if (job === undefined) {
        backlog = undefined
        return
      }
      steps = job()
    }
  }
  const list = async (afterMs = 0): Promise<void> => {
    const own = leave()
    // Never at once: `moved` comes before the store has turned to the new cluster.
    await (afterMs > 0 ? pause(runtime, afterMs) : undefined)
    const listing = await listWithRetry(runtime, store, prefix, () => own === round)
    if (listing === undefined) return
    perform(own, () => follower.listed(listing))
    if (own === round) watch(own, listing.revision)
  }
  /** Apart from `list`, whose closures would keep the listing for as long as the watch lasts. */
  const watch = (own: number, from: bigint): void => {
    endWatch = store.watch(prefix, from, {
      changed: (revision, changes) => perform(own, () => follower.changed(revision, changes)),
      lost: async () => {
        if (backlog !== undefined) await backlog.done
        if (own === round) void list()
      },
    })
  }
  const endObserving = store.observe({
    replaced() {
      follower.reset()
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
export async function listWithRetry(
  runtime: Runtime,
  store: Store,
  prefix: string,
  wanted: () => boolean,
): Promise<Listing | undefined> {
  for (let tries = 1; wanted(); tries++) {
    try {
      return await store.list(prefix, deadlineIn(runtime, tries * DEFAULT_TIMEOUT_MS))
    } catch (error) {
      await recover(runtime, error)
    }
  }
  return undefined
}
