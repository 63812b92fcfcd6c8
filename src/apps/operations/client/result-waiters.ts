// Tells those who wait on this node how an operation ended. One watch serves them all, and lists
// nothing. A waiter reads its operation once; the watch began no later than that read, so it brings
// the end if the read did not. Whenever the watch is lost, every waiter reads again.

import { RookeryError } from '../../../api.js'
import {
  appContext,
  type Change,
  deadlineIn,
  decodeValue,
  type Runtime,
  recover,
  type Timer,
  type Wait,
} from '../../../kit/index.js'
import { ENDED } from '../storage/keys.js'
import { decodeRecord, hasEnded, type OperationRecord } from '../storage/record.js'
import { StoreSession } from './store-session.js'

/** How long the watch outlasts its last waiter. */
const LINGER_MS = 10_000

export class ResultWaiters {
  readonly #runtime: Runtime
  readonly #waits = new Map<string, Set<Wait>>()
  #watch: { readonly from: bigint; readonly end: () => void } | undefined = undefined
  #timer: Timer | undefined = undefined

  constructor(runtime: Runtime) {
    this.#runtime = runtime
  }

  /** Settles `wait` with the operation's data or its error. */
  add(id: string, wait: Wait): void {
    if (this.#waits.size === 0) this.#setTimer(true)
    const waits = this.#waits.get(id) ?? new Set()
    this.#waits.set(id, waits.add(wait))
    wait.onSettled(() => {
      waits.delete(wait)
      if (waits.size === 0) this.#waits.delete(id)
      if (this.#waits.size === 0) this.#setTimer(false)
    })
    if (waits.size === 1) void this.#look(id)
  }

  /** While someone is `waiting`, it keeps the program running. */
  #setTimer(waiting: boolean): void {
    const { timers } = this.#runtime
    const ring = (): void => (waiting ? this.#setTimer(true) : this.#endWatch())
    if (this.#timer !== undefined) timers.cancel(this.#timer)
    this.#timer = timers.after(LINGER_MS, { fire: ring }, waiting)
  }

  async #look(id: string): Promise<void> {
    const runtime = this.#runtime
    while (this.#waits.has(id)) {
      try {
        const { record, data, revision } = await new StoreSession(
          runtime,
          deadlineIn(runtime),
        ).find(id, true)
        if (record === undefined || hasEnded(record)) return this.#settle(id, record, data)
        if (this.#waits.has(id) && this.#isWatchedAfter(revision)) return
      } catch (error) {
        await recover(runtime, error)
      }
    }
  }

  #isWatchedAfter(revision: bigint): boolean {
    this.#watch ??= {
      from: revision,
      end: appContext(this.#runtime).store.watch(ENDED, revision, {
        changed: (_revision, changes) => this.#changed(changes),
        lost: () => {
          this.#watch = undefined
          for (const id of this.#waits.keys()) void this.#look(id)
        },
      }),
    }
    return this.#watch.from <= revision
  }

  #endWatch(): void {
    this.#watch?.end()
    this.#watch = undefined
  }

  #changed(changes: readonly Change[]): void {
    for (const change of changes) {
      if (change.type !== 'put') continue
      const id = change.entry.key.slice(ENDED.length)
      if (!this.#waits.has(id)) continue
      const record = decodeRecord(this.#runtime, change.entry.value)
      if (typeof record.data === 'number') void this.#look(id)
      else this.#settle(id, record, undefined)
    }
  }

  #settle(id: string, record: OperationRecord | undefined, data: Uint8Array | undefined): void {
    const decode = (bytes: unknown): unknown => decodeValue(bytes as Uint8Array, this.#runtime)
    for (const wait of this.#waits.get(id) ?? []) {
      if (record === undefined) wait.reject(noSuchOperation(id))
      else if (record.state === 'succeeded') wait.resolve(decode(data ?? record.data))
      else if (record.state === 'failed') wait.reject(decode(record.error))
      else wait.reject(new RookeryError('refused', `the operation ${id} was cancelled`))
    }
  }
}

export function noSuchOperation(id: string): RookeryError {
  const message = `there is no operation ${id}: it was never submitted, or is no longer kept`
  return new RookeryError('notFound', message)
}
