// Values that belong to no process, changed by read, modify and compare-and-swap.
//
// The changes that wait for one key go out as one write. Each write is stamped with its node and a
// number, and a value keeps the stamps of the nodes that wrote it last. So a node whose answer was
// lost can tell whether its write applied, and no change is made twice. A delete takes the stamps
// with it, so a write that meets one stays 'unknownOutcome'.
//
// A node far from the store would lose every race against one nearby. After a few losses it puts
// up a mark, and the others let it go first.

import type { Runtime } from '../actor/runtime.js'
import type { Deadline } from '../actor/scheduling/deadline.js'
import { deadlineIn, hasPassed, pause } from '../actor/scheduling/deadline.js'
import { ignore } from '../actor/scheduling/wait.js'
import { hasCode } from '../env/errors.js'
import { bookkeepingKey } from '../store/bookkeeping.js'
import { blockedBy, isTransient, noQuorum, unknownOutcome } from '../store/errors.js'
import type { Entry, Store } from '../store/store.js'
import type { CasResult } from './cas-batcher.js'
import { checkPayload, joinLine, splitLine } from './lock-record.js'
import { WatchCache } from './watch-cache.js'

const VALUES = 'shared/value/'
const MARKS = bookkeepingKey('shared/mark/')
const KEPT_STAMPS = 16
const LOSSES_BEFORE_MARK = 2
/** A mark that stands this long was left by a node that failed. */
const MARK_MS = 500
const LOOK_AGAIN_MS = 2

type Value = Uint8Array | undefined

type Failure = { readonly error: unknown } | undefined

interface Edit {
  readonly modify: (value: Value) => Value
  readonly limit: Deadline
  readonly settle: (failure: Failure) => void
  /** While it is part of a write, only the store can say what became of it. */
  writing: boolean
  /** What `modify` threw when it ran last. */
  failure: Failure
}

export class SharedValues {
  readonly cache: WatchCache
  readonly #runtime: Runtime
  readonly #listeners = new Set<(key: string, value: Value) => void>()
  readonly #edits = new Map<string, Set<Edit>>()
  #writes = 0

  constructor(runtime: Runtime, store: Store) {
    this.#runtime = runtime
    this.cache = new WatchCache(runtime, store, 'shared/', (storeKey, entry) => {
      if (!storeKey.startsWith(VALUES)) return
      const key = storeKey.slice(VALUES.length)
      for (const listener of this.#listeners) listener(key, payloadOf(entry))
    })
  }

  get(key: string): Value {
    return payloadOf(this.cache.get(VALUES + key))
  }

  keys(): string[] {
    const stored = [...this.cache.keys()].filter((key) => key.startsWith(VALUES))
    return stored.map((key) => key.slice(VALUES.length))
  }

  observe(listener: (key: string, value: Value) => void): () => void {
    this.#listeners.add(listener)
    return () => this.#listeners.delete(listener)
  }

  /**
   * `modify` gets the present value, and returns the next; `undefined` stands for none. It may run
   * more than once, and its last run is the one that counts. If that throws, nothing is changed.
   */
  change(key: string, modify: (value: Value) => Value, limit: Deadline): Promise<void> {
    const { timers } = this.#runtime
    const running = this.#edits.get(key)
    const edits = running ?? new Set()
    return new Promise((resolve, reject) => {
      const ring = (): void => {
        if (!edit.writing) edit.settle({ error: this.#contended() })
      }
      const { at: deadline } = limit
      const timer = Number.isFinite(deadline)
        ? timers.at(deadline, { fire: ring }, false)
        : undefined
      const settle = (failure: Failure): void => {
        if (timer !== undefined) timers.cancel(timer)
        edits.delete(edit)
        if (failure === undefined) resolve()
        else reject(failure.error)
      }
      const edit: Edit = { modify, limit, settle, writing: false, failure: undefined }
      this.#edits.set(key, edits.add(edit))
      if (running === undefined) void this.#work(key, edits)
    })
  }

  async #work(key: string, edits: Set<Edit>): Promise<void> {
    let losses = 0
    while (edits.size > 0) {
      try {
        await this.#takeTurn(MARKS + key, losses >= LOSSES_BEFORE_MARK)
        const batch = this.#withoutExpired([...edits], this.#contended)
        if (await this.#decide(VALUES + key, batch)) {
          losses = 0
          await this.#dropMark(MARKS + key)
        } else {
          losses++
          this.#withoutExpired(batch, this.#contended)
        }
      } catch (error) {
        if (!isTransient(error)) for (const edit of edits) edit.settle({ error })
        this.#withoutExpired([...edits], noQuorum)
        await pause(this.#runtime, LOOK_AGAIN_MS)
      }
    }
    this.#edits.delete(key)
  }

  readonly #contended = (): Error =>
    blockedBy(this.#runtime, 'other writes to the same key kept coming first')

  #withoutExpired(edits: readonly Edit[], verdict: () => Error): Edit[] {
    return edits.filter((edit) => {
      const over = hasPassed(this.#runtime, edit.limit)
      if (over) edit.settle({ error: verdict() })
      return !over
    })
  }

  /** Settles the edits while they still count as `writing`: a timer may ring at any `await`. */
  async #decide(storeKey: string, batch: readonly Edit[]): Promise<boolean> {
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
    const { cache: mirror } = this
    const entry = mirror.get(storeKey)
    const before = payloadOf(entry)
    const value = batch.reduce(applyEdit, before)
    if (value === before) {
      await mirror.fetch(storeKey, limitOf(batch))
      return mirror.get(storeKey) === entry
    }
    const { incarnation } = this.#runtime.origin
    const stamp = `${incarnation}:${++this.#writes}`
    const others = stampsOf(entry).filter((other) => !other.startsWith(`${incarnation}:`))
    const line = [stamp, ...others].slice(0, KEPT_STAMPS).join(' ')
    const verdict = await this.#swap(storeKey, entry, value && joinLine(line, value), batch)
    if (verdict !== 'unknown') return verdict === 'applied'
    const now = mirror.get(storeKey)
    const stamps = stampsOf(now)
    if (stamps.includes(stamp)) return true
    const unbroken = now !== undefined && now.created === entry?.created
    if (unbroken && stamps.length < KEPT_STAMPS) return false
    for (const edit of batch) edit.settle({ error: unknownOutcome() })
    return false
  }

  /** Once the write has been sent, it is followed up for as long as any of its edits has time. */
  async #swap(
    storeKey: string,
    entry: Entry | undefined,
    value: Uint8Array | undefined,
    batch: readonly Edit[],
  ): Promise<CasResult> {
    let sent = false
    let resend = true
    for (let left = batch; left.length > 0; left = this.#withoutExpired(left, unknownOutcome)) {
      try {
        if (resend) {
          const verdict = await this.cache.compareAndSwap(
            storeKey,
            entry,
            value && { value },
            limitOf(left),
          )
          if (verdict === 'applied' || (verdict === 'refused' && !sent)) return verdict
        }
        sent = true
        resend = false
        // After a rebuild the mirror may lack a write that the new cluster has committed.
        await this.cache.fetch(storeKey, limitOf(left))
        return 'unknown'
      } catch (error) {
        sent ||= hasCode(error, 'unknownOutcome')
        if (!sent || !isTransient(error)) throw error
        resend &&= entry !== undefined
      }
    }
    return 'unknown'
  }

  async #takeTurn(markKey: string, starving: boolean): Promise<void> {
    const { cache: mirror } = this
    const runtime = this.#runtime
    const mark = mirror.get(markKey)
    if (mark !== undefined && !this.#isOwn(mark)) {
      const patience = deadlineIn(runtime, MARK_MS)
      while (mirror.get(markKey) === mark && !hasPassed(runtime, patience)) {
        await pause(runtime, LOOK_AGAIN_MS)
      }
      if (mirror.get(markKey) === mark)
        await mirror.compareAndSwap(markKey, mark, undefined, deadlineIn(runtime))
    }
    if (!starving || mirror.get(markKey) !== undefined) return
    const value = Buffer.from(runtime.origin.incarnation)
    await mirror.compareAndSwap(markKey, undefined, { value }, deadlineIn(runtime))
  }

  async #dropMark(markKey: string): Promise<void> {
    const mark = this.cache.get(markKey)
    if (mark === undefined || !this.#isOwn(mark)) return
    await this.cache
      .compareAndSwap(markKey, mark, undefined, deadlineIn(this.#runtime))
      .catch(ignore)
  }

  #isOwn(mark: Entry): boolean {
    return Buffer.from(mark.value).toString() === this.#runtime.origin.incarnation
  }
}

function limitOf(batch: readonly Edit[]): Deadline {
  const earliest = (deadline: number, { limit }: Edit): number => Math.min(deadline, limit.at)
  return { at: batch.reduce(earliest, Number.POSITIVE_INFINITY) }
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

function stampsOf(entry: Entry | undefined): string[] {
  return entry === undefined ? [] : splitLine(entry.value)[0].split(' ')
}
