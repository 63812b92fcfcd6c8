// Values that belong to no process, changed by read, modify and compare-and-swap.
//
// The changes that wait for one key go out as one write. Each write is stamped with its node and a
// number, and a value keeps the stamps of the nodes that wrote it last. So a node whose answer was
// lost can tell whether its write applied, and no change is made twice.
//
// A node far from the store would lose every race against one nearby. After a few losses it puts
// up a mark, and the others let it go first.

import type { Runtime } from '../actor/runtime.js'
import { hasCode } from '../env/errors.js'
import { checkPayload, joinLine, splitLine } from './claim-record.js'
import { isOver, isTransient, limitIn, noQuorum, pause, unknownOutcome, within } from './limits.js'
import { Mirror } from './mirror.js'
import type { Entry, Limit, Store } from './store.js'

const VALUES = 'shared/value/'
const MARKS = 'shared/mark/'
const KEPT_STAMPS = 16
const LOSSES_BEFORE_MARK = 2
/** A mark that stands this long was left by a node that failed. */
const MARK_MS = 500
const LOOK_AGAIN_MS = 2

type Value = Uint8Array | undefined

interface Edit {
  readonly modify: (value: Value) => Value
  readonly limit: Limit
  readonly resolve: () => void
  readonly reject: (error: unknown) => void
  /** While it is part of a write whose outcome is open. */
  sent: boolean
  failure: { error: unknown } | undefined
}

export class SharedValues {
  readonly mirror: Mirror
  readonly #runtime: Runtime
  readonly #listeners = new Set<(key: string, value: Value) => void>()
  readonly #edits = new Map<string, Set<Edit>>()
  #writes = 0

  constructor(runtime: Runtime, store: Store) {
    this.#runtime = runtime
    this.mirror = new Mirror(runtime, store, 'shared/', (storeKey, entry) => {
      if (!storeKey.startsWith(VALUES)) return
      const key = storeKey.slice(VALUES.length)
      for (const listener of this.#listeners) listener(key, payloadOf(entry))
    })
  }

  get(key: string): Value {
    return payloadOf(this.mirror.get(VALUES + key))
  }

  observe(listener: (key: string, value: Value) => void): () => void {
    this.#listeners.add(listener)
    return () => this.#listeners.delete(listener)
  }

  /**
   * `modify` gets the present value, and returns the next; `undefined` stands for none. It may run
   * more than once, and its last run is the one that counts. If that throws, nothing is changed.
   */
  async change(key: string, modify: (value: Value) => Value, limit: Limit): Promise<void> {
    const running = this.#edits.get(key)
    const edits = running ?? new Set()
    let edit!: Edit
    const done = new Promise<void>((resolve, reject) => {
      edit = { modify, limit, resolve, reject, sent: false, failure: undefined }
    })
    this.#edits.set(key, edits.add(edit))
    if (running === undefined) void this.#work(key, edits)
    try {
      await within(this.#runtime, limit, done, () => (edit.sent ? unknownOutcome() : noQuorum()))
    } finally {
      edits.delete(edit)
    }
  }

  async #work(key: string, edits: Set<Edit>): Promise<void> {
    let losses = 0
    while (edits.size > 0) {
      let batch: Edit[] = []
      try {
        await this.#takeTurn(MARKS + key, losses >= LOSSES_BEFORE_MARK)
        batch = [...edits].filter((edit) => !isOver(this.#runtime, edit.limit))
        if (batch.length === 0) await pause(this.#runtime, LOOK_AGAIN_MS)
        else if (await this.#write(VALUES + key, batch)) losses = 0
        else {
          losses++
          continue
        }
      } catch (error) {
        if (batch.length === 0 && !isTransient(error)) batch = [...edits]
        else if (batch.length === 0 || hasCode(error, 'noQuorum')) {
          await pause(this.#runtime, LOOK_AGAIN_MS)
          continue
        }
        for (const edit of batch) edit.failure = { error }
      }
      for (const edit of batch) {
        edits.delete(edit)
        if (edit.failure === undefined) edit.resolve()
        else edit.reject(edit.failure.error)
      }
      await this.#dropMark(MARKS + key)
    }
    this.#edits.delete(key)
  }

  /** False if another node's write came first. */
  async #write(storeKey: string, batch: readonly Edit[]): Promise<boolean> {
    const { mirror } = this
    const entry = mirror.get(storeKey)
    const before = payloadOf(entry)
    const value = batch.reduce(applyEdit, before)
    const limit = this.#limitOf(batch)
    if (value === before) {
      await mirror.fetch(storeKey, limit)
      return mirror.get(storeKey) === entry
    }
    const { incarnation } = this.#runtime.origin
    const stamp = `${incarnation}:${++this.#writes}`
    const others = stampsOf(entry).filter((other) => !other.startsWith(`${incarnation}:`))
    const line = [stamp, ...others].slice(0, KEPT_STAMPS).join(' ')
    for (const edit of batch) edit.sent = true
    try {
      const content = value && { value: joinLine(line, value) }
      const verdict = await mirror.swap(storeKey, entry, content, limit)
      if (verdict !== 'unsure') return verdict === 'applied'
    } finally {
      for (const edit of batch) edit.sent = false
    }
    const now = mirror.get(storeKey)
    const stamps = stampsOf(now)
    if (value === undefined ? now === undefined : stamps.includes(stamp)) return true
    if (now?.created === entry?.created && stamps.length < KEPT_STAMPS) return false
    throw unknownOutcome()
  }

  /** Ends just before the batch's last limit, so that the store's own verdict is what it gets. */
  #limitOf(batch: readonly Edit[]): Limit {
    const last = batch.reduce((latest, { limit }) => Math.max(latest, limit.deadline), 0)
    return { deadline: last - 1 }
  }

  async #takeTurn(markKey: string, starving: boolean): Promise<void> {
    const { mirror } = this
    const runtime = this.#runtime
    const mark = mirror.get(markKey)
    if (mark !== undefined && !this.#isOwn(mark)) {
      const patience = limitIn(runtime, MARK_MS)
      while (mirror.get(markKey) === mark && !isOver(runtime, patience)) {
        await pause(runtime, LOOK_AGAIN_MS)
      }
      if (mirror.get(markKey) === mark)
        await mirror.swap(markKey, mark, undefined, limitIn(runtime))
    }
    if (!starving || mirror.get(markKey) !== undefined) return
    const value = Buffer.from(runtime.origin.incarnation)
    await mirror.swap(markKey, undefined, { value }, limitIn(runtime))
  }

  async #dropMark(markKey: string): Promise<void> {
    const mark = this.mirror.get(markKey)
    if (mark === undefined || !this.#isOwn(mark)) return
    await this.mirror.swap(markKey, mark, undefined, limitIn(this.#runtime)).catch(() => {})
  }

  #isOwn(mark: Entry): boolean {
    return Buffer.from(mark.value).toString() === this.#runtime.origin.incarnation
  }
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
