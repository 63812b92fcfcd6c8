// A node's copy of the operations, kept by watch caches and shared by its managers. It has the open
// operations and those that ended last. Of the rest it has only one summary for each page, so a
// day's history takes little memory.

import { appContext, type Entry, Locks, type Runtime, WatchCache } from '../../../kit/index.js'
import { ENDED, LIVE, MANAGERS, OPEN, RANGES, RESERVATIONS, SUMMARY } from '../storage/keys.js'
import { decodeSummary, type PageSummary } from '../storage/page.js'
import { costOf, stateOf } from '../storage/record.js'
import { type OperationState, STATES } from '../types.js'
import { ManagerTable } from './manager-table.js'

/** The memory that an open operation takes in this cache and a ready queue, besides its entry. */
export const OPEN_BYTES = 1300

type StateCounts = Record<OperationState, number>
/** Adds a value to the cache's totals, or subtracts it. */
type Count<T> = (value: T, sign: 1 | -1) => void

/** A listener is called from within the store, so it must not throw. */
export interface CacheListener {
  /** The operation's record or its reservation has changed. */
  operationChanged?(id: string): void
  /** A manager has come or gone, or the range assignment has changed. */
  managersChanged(): void
}

export class OperationsCache {
  readonly watchCache: WatchCache
  readonly managerLocks: Locks
  readonly reservations: Locks
  /** The store entries of the open operations, by operation id. */
  readonly open = new Map<string, Entry>()
  readonly ended = new Map<string, Entry>()
  /** By page. */
  readonly summaries = new Map<string, PageSummary>()
  readonly counts = Object.fromEntries(STATES.map((state) => [state, 0])) as StateCounts
  /** An estimate of the memory that all operations take in each copy of the store. */
  bytes = 0
  /** Counts the changes to `watchCache`. */
  changes = 0
  readonly #runtime: Runtime
  readonly #listeners = new Set<CacheListener>()
  #managerTable: ManagerTable | undefined = undefined

  constructor(runtime: Runtime) {
    const { store, lease } = appContext(runtime)
    this.#runtime = runtime
    this.watchCache = new WatchCache(runtime, store, LIVE, (...change) => this.#changed(...change))
    this.managerLocks = new Locks(runtime, store, lease, { prefix: MANAGERS, reacquire: false })
    this.reservations = new Locks(runtime, store, lease, { prefix: RESERVATIONS, reacquire: false })
    this.managerLocks.observe(() => this.#managersChanged())
    this.reservations.observe((id) => this.#operationChanged(id))
  }

  get managerTable(): ManagerTable {
    this.#managerTable ??= new ManagerTable(
      this.#runtime,
      [...this.managerLocks.list()],
      this.watchCache.get(RANGES),
    )
    return this.#managerTable
  }

  observe(listener: CacheListener): () => void {
    this.#listeners.add(listener)
    return () => this.#listeners.delete(listener)
  }

  #changed(key: string, entry: Entry | undefined, old: Entry | undefined): void {
    this.changes++
    if (key.startsWith(OPEN)) {
      const id = key.slice(OPEN.length)
      const added = Number(entry !== undefined) - Number(old !== undefined)
      appContext(this.#runtime).budget.charge(added * OPEN_BYTES)
      replace(this.open, id, entry, this.#countRecord)
      this.#operationChanged(id)
    } else if (key.startsWith(ENDED)) {
      replace(this.ended, key.slice(ENDED.length), entry, this.#countRecord)
    } else if (key.startsWith(SUMMARY)) {
      const summary = entry && decodeSummary(this.#runtime, entry)
      replace(this.summaries, key.slice(SUMMARY.length), summary, this.#countPage)
    } else if (key === RANGES) this.#managersChanged()
  }

  readonly #countRecord: Count<Entry> = ({ value }, sign) => {
    this.counts[stateOf(value)] += sign
    this.bytes += sign * costOf(value)
  }

  readonly #countPage: Count<PageSummary> = ({ bytes, counts }, sign) => {
    this.bytes += sign * bytes
    for (const state of STATES) this.counts[state] += sign * (counts[state] ?? 0)
  }

  #operationChanged(id: string): void {
    for (const listener of this.#listeners) listener.operationChanged?.(id)
  }

  #managersChanged(): void {
    this.#managerTable = undefined
    for (const listener of this.#listeners) listener.managersChanged()
  }
}

function replace<T>(map: Map<string, T>, key: string, value: T | undefined, count: Count<T>): void {
  const old = map.get(key)
  if (old !== undefined) count(old, -1)
  if (value === undefined) return void map.delete(key)
  map.set(key, value)
  count(value, 1)
}
