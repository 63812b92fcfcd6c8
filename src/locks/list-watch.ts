// List-watch: lists a prefix, watches it from the listing's revision, and lists again whenever the
// watch is lost or the store is replaced. The watcher gets listings and changes strictly in order.

import { Queue } from '../actor/collections/queue.js'
import type { Runtime } from '../actor/runtime.js'
import { deadlineIn, pause } from '../actor/scheduling/deadline.js'
import { inSlices, type Steps } from '../actor/scheduling/slices.js'
import { DEFAULT_TIMEOUT_MS, ignore } from '../actor/scheduling/wait.js'
import { retry } from '../store/retry.js'
import type { Change, Listing, Store } from '../store/store.js'

const RESTART_MS = 1000

/**
 * A method returns work that may be too long for one tick as steps. They run in slices, and later
 * changes wait for them. After a `reset`, the remaining steps never run.
 */
export interface ListWatcher {
  /** Everything under the prefix: at first, and again whenever changes were missed. */
  listed(listing: Listing): Steps | void
  changed(revision: bigint, changes: readonly Change[]): Steps | void
  /** The list-watch starts over: a listing follows, with revisions unrelated to the earlier ones. */
  reset(): void
}

type Job = () => Steps | void

/** A watcher that throws gets a new listing. Returns the function that ends the list-watch. */
export function listWatch(
  runtime: Runtime,
  store: Store,
  prefix: string,
  watcher: ListWatcher,
): () => void {
  /** A round is one listing and the watch after it. Callbacks of earlier rounds do nothing. */
  let currentRound = 0
  let endWatch = ignore
  /** Present while a job's steps run, with the jobs that wait for them. */
  let backlog: { readonly jobs: Queue<Job>; readonly done: Promise<void> } | undefined
  const nextRound = (): number => {
    endWatch()
    endWatch = ignore
    backlog = undefined
    return ++currentRound
  }
  const fail = (round: number, error: unknown): void => {
    runtime.log.error({ err: error, prefix }, 'a watcher of the store failed, and starts again')
    if (round === currentRound) void list(RESTART_MS)
  }
  const perform = (round: number, job: Job): void => {
    if (round !== currentRound) return
    if (backlog !== undefined) {
      backlog.jobs.push(job)
      return
    }
    try {
      const steps = job()
      if (steps === undefined || round !== currentRound) return
      const jobs = new Queue<Job>()
      const done = inSlices(runtime, drain(round, steps, jobs)).catch((error) => fail(round, error))
      backlog = { jobs, done }
    } catch (error) {
      fail(round, error)
    }
  }
  function* drain(round: number, first: Steps, jobs: Queue<Job>): Steps {
    for (let steps: Steps | void = first; round === currentRound; yield) {
      if (steps !== undefined && !steps.next().done) continue
      if (round !== currentRound) return
      const job = jobs.shift()
      if (job === undefined) {
        backlog = undefined
        return
      }
      steps = job()
    }
  }
  const list = async (afterMs = 0): Promise<void> => {
    const round = nextRound()
    // Always asynchronous: requests reach a new store only after `replaced` has returned.
    await (afterMs > 0 ? pause(runtime, afterMs) : undefined)
    const listing = await listWithRetry(runtime, store, prefix, () => round === currentRound)
    if (listing === undefined) return
    perform(round, () => watcher.listed(listing))
    if (round === currentRound) watch(round, listing.revision)
  }
  /** Separate from `list`, whose closures would keep the listing for as long as the watch lasts. */
  const watch = (round: number, from: bigint): void => {
    endWatch = store.watch(prefix, from, {
      changed: (revision, changes) => perform(round, () => watcher.changed(revision, changes)),
      lost: async () => {
        if (backlog !== undefined) await backlog.done
        if (round === currentRound) void list()
      },
    })
  }
  const endObserving = store.observe({
    replaced() {
      watcher.reset()
      void list()
    },
    expiring: ignore,
  })
  void list()
  return () => {
    nextRound()
    endObserving()
  }
}

/** Each try has more time than the last, since the listing may be large. */
export function listWithRetry(
  runtime: Runtime,
  store: Store,
  prefix: string,
  wanted: () => boolean,
): Promise<Listing | undefined> {
  return retry(runtime, wanted, (number) =>
    store.list(prefix, deadlineIn(runtime, number * DEFAULT_TIMEOUT_MS)),
  )
}
