import type { Runtime } from '../actor/runtime.js'
import { type Deadline, within } from '../actor/scheduling/deadline.js'
import { blockedBy } from '../store/errors.js'

/** Runs the jobs of one key one after another, in the order in which they were asked for. */
export class KeyMutex {
  readonly #runtime: Runtime
  readonly #onIdle: (key: string) => void
  /** For each key with a running job, the functions that start the waiting jobs. */
  readonly #waiting = new Map<string, Set<() => void> | undefined>()

  /** `onIdle` is called whenever a key's last job has finished. */
  constructor(runtime: Runtime, onIdle: (key: string) => void) {
    this.#runtime = runtime
    this.#onIdle = onIdle
  }

  busy(key: string): boolean {
    return this.#waiting.has(key)
  }

  /** Rejects, without running the job, if earlier jobs still run at the deadline. */
  async run<T>(key: string, deadline: Deadline, job: () => T | Promise<T>): Promise<T> {
    if (this.busy(key)) await this.#waitForLock(key, deadline)
    else this.#waiting.set(key, undefined)
    try {
      return await job()
    } finally {
      this.#unlock(key)
    }
  }

  async #waitForLock(key: string, deadline: Deadline): Promise<void> {
    const waiting = this.#waiting.get(key) ?? new Set()
    this.#waiting.set(key, waiting)
    let start!: () => void
    const started = new Promise<void>((resolve) => {
      start = resolve
    })
    waiting.add(start)
    const reason = 'earlier writes of this node to the same key are still under way'
    try {
      await within(this.#runtime, deadline, started, () => blockedBy(this.#runtime, reason))
    } catch (error) {
      // The mutex may have been handed to this job in the same tick as its deadline passed.
      if (!waiting.delete(start)) this.#unlock(key)
      throw error
    }
  }

  #unlock(key: string): void {
    const waiting = this.#waiting.get(key)
    for (const start of waiting ?? []) {
      waiting?.delete(start)
      start()
      return
    }
    this.#waiting.delete(key)
    this.#onIdle(key)
  }
}
