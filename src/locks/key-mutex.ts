import type { Runtime } from '../actor/runtime.js'
import type { Deadline } from '../actor/scheduling/deadline.js'
import { within } from '../actor/scheduling/deadline.js'
import { blockedBy } from '../store/errors.js'

/** Runs the jobs of one key one after another, in the order in which they were asked for. */
export class KeyMutex {
  readonly #runtime: Runtime
  readonly #idle: (key: string) => void
  /** For each key with a running job, what starts those that wait. */
  readonly #waiting = new Map<string, Set<() => void> | undefined>()

  /** `idle` is called whenever a key's last job has finished. */
  constructor(runtime: Runtime, idle: (key: string) => void) {
    this.#runtime = runtime
    this.#idle = idle
  }

  busy(key: string): boolean {
    return this.#waiting.has(key)
  }

  /** Rejects, without running the job, if the job's turn has not come by the limit. */
  async run<T>(key: string, limit: Deadline, job: () => T | Promise<T>): Promise<T> {
    if (this.busy(key)) await this.#awaitTurn(key, limit)
    else this.#waiting.set(key, undefined)
    try {
      return await job()
    } finally {
      this.#pass(key)
    }
  }

  async #awaitTurn(key: string, limit: Deadline): Promise<void> {
    const waiting = this.#waiting.get(key) ?? new Set()
    this.#waiting.set(key, waiting)
    let start!: () => void
    const turn = new Promise<void>((resolve) => {
      start = resolve
    })
    waiting.add(start)
    try {
      await within(this.#runtime, limit, turn, () =>
        blockedBy(this.#runtime, 'earlier writes of this node to the same key are still under way'),
      )
    } catch (error) {
      // The turn may have come in the same instant as the limit.
      if (!waiting.delete(start)) this.#pass(key)
      throw error
    }
  }

  #pass(key: string): void {
    const waiting = this.#waiting.get(key)
    for (const start of waiting ?? []) {
      waiting?.delete(start)
      start()
      return
    }
    this.#waiting.delete(key)
    this.#idle(key)
  }
}
