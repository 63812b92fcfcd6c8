// Settles this node's calls of `result`. One watch of ENDED serves them all. A waiter reads its
// operation once, and makes sure that the watch began no later than that read, so either the read or
// the watch sees the operation end. Whenever the watch is lost, every waiter reads again.

import { RookeryError } from '../../../api.js'
import {
  appContext,
  type Change,
  deadlineIn,
  decodeValue,
  type Runtime,
  retry,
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
    if (waits.size === 1) void this.#read(id)
  }

  /** With `waiting`, the timer repeats to keep the program running. Without, it ends the watch. */
  #setTimer(waiting: boolean): void {
    const { timers } = this.#runtime
    const fire = (): void => (waiting ? this.#setTimer(true) : this.#endWatch())
    if (this.#timer !== undefined) timers.cancel(this.#timer)
    this.#timer = timers.after(LINGER_MS, { fire }, waiting)
  }

  async #read(id: string): Promise<void> {
    const runtime = this.#runtime
    const wanted = (): boolean => this.#waits.has(id)
    await retry(runtime, wanted, async () => {
      while (wanted()) {
        const session = new StoreSession(runtime, deadlineIn(runtime))
        const { record, data, revision } = await session.find(id, true)
        if (record === undefined || hasEnded(record)) return this.#settle(id, record, data)
        if (wanted() && this.#ensureWatch(revision)) return
      }
    })
  }

  /** Starts the watch if there is none. Returns whether it sees every change after `revision`. */
  #ensureWatch(revision: bigint): boolean {
    this.#watch ??= {
      from: revision,
      end: appContext(this.#runtime).store.watch(ENDED, revision, {
        changed: (_revision, changes) => this.#changed(changes),
        lost: () => {
          this.#watch = undefined
          for (const id of this.#waits.keys()) void this.#read(id)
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
      if (typeof record.data === 'number') void this.#read(id)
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
