// Values that belong to no process, changed by read, modify and compare-and-swap.
//
// The edits that wait for one key go out as one write. Each write has a unique id, and a value keeps
// the last write id of each node that wrote it recently. So a node whose answer was lost can tell
// whether its write applied, and no edit is applied twice. A delete removes the ids, so a lost write
// that races with a delete ends with 'unknownOutcome'.
//
// A node far from the store would lose every race against a nearby node. After a few conflicts it
// writes a priority key, and the other nodes hold their writes back until that key is deleted.

import type { Runtime } from '../actor/runtime.js'
import { Condition } from '../actor/scheduling/condition.js'
import {
  type Deadline,
  DeadlineTimer,
  deadlineIn,
  hasPassed,
  pause,
} from '../actor/scheduling/deadline.js'
import { ignore } from '../actor/scheduling/wait.js'
import { hasCode } from '../env/errors.js'
import { bookkeepingKey } from '../store/bookkeeping.js'
import { blockedBy, isTransient, noQuorum, unknownOutcome } from '../store/errors.js'
import type { Entry, Store } from '../store/store.js'
import type { CasResult, CasValue } from './cas-batcher.js'
import { checkPayload, joinLine, splitLine } from './lock-record.js'
import { WatchCache } from './watch-cache.js'

const VALUES = 'shared/value/'
const PRIORITIES = bookkeepingKey('shared/mark/')
const KEPT_WRITE_IDS = 16
const CONFLICTS_BEFORE_PRIORITY = 2
/** A priority key that lasts this long was left by a node that failed. */
const PRIORITY_MS = 500
const BACKOFF_MS = 2

type Value = Uint8Array | undefined
type Listener = (key: string, value: Value) => void
type Failure = { readonly error: unknown } | undefined

interface Edit {
  readonly modify: (value: Value) => Value
  readonly deadline: Deadline
  readonly settle: (failure: Failure) => void
  /** While the edit is part of a write, its timer must not reject it: the write may apply. */
  writing: boolean
  /** What `modify` threw when it ran last. */
  failure: Failure
}

export class SharedValues {
  readonly cache: WatchCache
  readonly #runtime: Runtime
  readonly #listeners = new Set<Listener>()
  readonly #edits = new Map<string, Set<Edit>>()
  readonly #priorityChanged = new Condition<string>()
  #writes = 0

  constructor(runtime: Runtime, store: Store) {
    this.#runtime = runtime
    this.cache = new WatchCache(runtime, store, 'shared/', (storeKey, entry) => {
      if (!storeKey.startsWith(VALUES)) return this.#priorityChanged.notify(storeKey)
      const key = storeKey.slice(VALUES.length)
      for (const listener of this.#listeners) listener(key, payloadOf(entry))
    })
  }

  get(key: string): Value {
    return payloadOf(this.cache.get(VALUES + key))
  }

  /** Calls `listener` with each value now, and from then on with each change. */
  observe(listener: Listener): void {
    this.#listeners.add(listener)
    for (const storeKey of this.cache.keys()) {
      const key = storeKey.slice(VALUES.length)
      if (storeKey.startsWith(VALUES)) listener(key, this.get(key))
    }
  }

  /**
   * `modify` gets the present value, and returns the next; `undefined` stands for none. It may run
   * more than once, and its last run is the one that counts. If that throws, nothing is changed.
   */
  change(key: string, modify: (value: Value) => Value, deadline: Deadline): Promise<void> {
    const running = this.#edits.get(key)
    const edits = running ?? new Set()
    return new Promise((resolve, reject) => {
      const fire = (): void => {
        if (!edit.writing) edit.settle({ error: this.#contended() })
      }
      const timer = new DeadlineTimer(this.#runtime, { at: deadline.at }, { fire })
      const settle = (failure: Failure): void => {
        timer.cancel()
        edits.delete(edit)
        if (failure === undefined) resolve()
        else reject(failure.error)
      }
      const edit: Edit = { modify, deadline, settle, writing: false, failure: undefined }
      this.#edits.set(key, edits.add(edit))
      if (running === undefined) void this.#drain(key, edits)
    })
  }

  async #drain(key: string, edits: Set<Edit>): Promise<void> {
    let conflicts = 0
    while (edits.size > 0) {
      try {
        await this.#awaitPriority(PRIORITIES + key, conflicts >= CONFLICTS_BEFORE_PRIORITY)
        const batch = this.#rejectExpired([...edits], this.#contended)
        if (await this.#commit(VALUES + key, batch)) {
          conflicts = 0
          await this.#releasePriority(PRIORITIES + key)
        } else {
          conflicts++
          this.#rejectExpired(batch, this.#contended)
        }
      } catch (error) {
        if (!isTransient(error)) for (const edit of edits) edit.settle({ error })
        this.#rejectExpired([...edits], noQuorum)
        await pause(this.#runtime, BACKOFF_MS)
      }
    }
    this.#edits.delete(key)
  }

  readonly #contended = (): Error =>
    blockedBy(this.#runtime, 'other writes to the same key kept coming first')

  /** Returns the edits that still have time. */
  #rejectExpired(edits: readonly Edit[], timeoutError: () => Error): Edit[] {
    return edits.filter((edit) => {
      const over = hasPassed(this.#runtime, edit.deadline)
      if (over) edit.settle({ error: timeoutError() })
      return !over
    })
  }

  /** Settles the edits while they still count as `writing`: their timers may fire at any `await`. */
  async #commit(storeKey: string, batch: readonly Edit[]): Promise<boolean> {
    for (const edit of batch) edit.writing = true
    try {
      if (batch.length > 0 && !(await this.#write(storeKey, batch))) return false
      for (const edit of batch) edit.settle(edit.failure)
      return true
    } finally {
      for (const edit of batch) edit.writing = false
    }
  }

  /** False if another node's write came first. */
  async #write(storeKey: string, batch: readonly Edit[]): Promise<boolean> {
    const { cache } = this
    const entry = cache.get(storeKey)
    const before = payloadOf(entry)
    const value = batch.reduce(applyEdit, before)
    if (value === before) {
      await cache.fetch(storeKey, earliestDeadline(batch))
      return cache.get(storeKey) === entry
    }
    const { incarnation } = this.#runtime.origin
    const writeId = `${incarnation}:${++this.#writes}`
    const others = writeIdsOf(entry).filter((other) => !other.startsWith(`${incarnation}:`))
    const line = [writeId, ...others].slice(0, KEPT_WRITE_IDS).join(' ')
    const result = await this.#swap(
      storeKey,
      entry,
      value && { value: joinLine(line, value) },
      batch,
    )
    if (result !== 'unknown') return result === 'applied'
    const now = cache.get(storeKey)
    const writeIds = writeIdsOf(now)
    if (writeIds.includes(writeId)) return true
    const neverDeleted = now !== undefined && now.created === entry?.created
    if (neverDeleted && writeIds.length < KEPT_WRITE_IDS) return false
    for (const edit of batch) edit.settle({ error: unknownOutcome() })
    return false
  }

  /** After a lost answer, tries to learn the result until the deadline of the last edit. */
  async #swap(
    storeKey: string,
    entry: Entry | undefined,
    next: CasValue | undefined,
    batch: readonly Edit[],
  ): Promise<CasResult> {
    let sent = false
    let resend = true
    for (let left = batch; left.length > 0; left = this.#rejectExpired(left, unknownOutcome)) {
      const deadline = earliestDeadline(left)
      try {
        if (resend) {
          const result = await this.cache.compareAndSwap(storeKey, entry, next, deadline)
          if (result === 'applied' || (result === 'refused' && !sent)) return result
        }
        sent = true
        resend = false
        // If the store was replaced, the cache may lack a write that the new store has committed.
        await this.cache.fetch(storeKey, deadline)
        return 'unknown'
      } catch (error) {
        sent ||= hasCode(error, 'unknownOutcome')
        if (!sent || !isTransient(error)) throw error
        resend &&= entry !== undefined
      }
    }
    return 'unknown'
  }

  /** Waits while another node has priority, and then takes priority if this node is `starving`. */
  async #awaitPriority(key: string, starving: boolean): Promise<void> {
    const { cache } = this
    const runtime = this.#runtime
    const entry = cache.get(key)
    if (entry !== undefined && !this.#isOwn(entry)) {
      const changed = (): boolean => cache.get(key) !== entry
      const staleAt = deadlineIn(runtime, PRIORITY_MS)
      if (!(await this.#priorityChanged.until(runtime, key, changed, staleAt))) {
        await cache.compareAndSwap(key, entry, undefined, deadlineIn(runtime))
      }
    }
    if (!starving || cache.get(key) !== undefined) return
    const value = Buffer.from(runtime.origin.incarnation)
    await cache.compareAndSwap(key, undefined, { value }, deadlineIn(runtime))
  }

  async #releasePriority(key: string): Promise<void> {
    const entry = this.cache.get(key)
    if (entry === undefined || !this.#isOwn(entry)) return
    await this.cache.compareAndSwap(key, entry, undefined, deadlineIn(this.#runtime)).catch(ignore)
  }

  #isOwn(priority: Entry): boolean {
    return Buffer.from(priority.value).toString() === this.#runtime.origin.incarnation
  }
}

function earliestDeadline(batch: readonly Edit[]): Deadline {
  return { at: batch.reduce((at, { deadline }) => Math.min(at, deadline.at), Infinity) }
}

function applyEdit(value: Value, edit: Edit): Value {
  try {
    const next = edit.modify(value)
    if (next !== undefined) checkPayload(next)
    edit.failure = undefined
    return next
  } catch (error) {
    edit.failure = { error }
    return value
  }
}

function payloadOf(entry: Entry | undefined): Value {
  return entry && splitLine(entry.value)[1]
}

function writeIdsOf(entry: Entry | undefined): string[] {
  return entry === undefined ? [] : splitLine(entry.value)[0].split(' ')
}
