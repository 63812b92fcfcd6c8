// This node's watches, fed from its own copy of the store. A history of the latest revisions is
// kept, so that a watch can begin where a listing or a transaction ended.
//
// As in etcd, a synced watch is told of each revision as it is applied. An unsynced watch catches
// up from the history in slices, and the history is kept for it. Revoking a lease may delete any
// number of keys, so a revision that is larger than a transaction makes every watch unsynced.

import { Queue } from '../../../actor/collections/queue.js'
import type { Runtime } from '../../../actor/runtime.js'
import { atOnce, inSlices, type Steps } from '../../../actor/scheduling/slices.js'
import { type Change, MAX_OPERATIONS, type Watcher } from '../../store.js'

const HISTORY_BYTES = 4 * 1024 * 1024
/** What a change costs in the history, apart from its value. */
const CHANGE_BYTES = 256

interface Watch {
  readonly prefix: string
  readonly watcher: Watcher
  /** The watcher has been told of every change up to this revision. */
  revision: bigint
}

interface Revision {
  readonly revision: bigint
  readonly changes: readonly Change[]
  readonly bytes: number
}

function keyOf(change: Change): string {
  return change.type === 'put' ? change.entry.key : change.key
}

export class Watches {
  readonly #runtime: Runtime
  /** The watches that have yet to be told of some of the history. */
  readonly #unsynced = new Set<Watch>()
  /** The revisions from which a watch may be about to begin. */
  readonly #retained = new Set<{ readonly revision: bigint }>()
  /** The synced watches, by prefix length and then by prefix: one lookup for each length. */
  readonly #synced = new Map<number, Map<string, Set<Watch>>>()
  #history = new Queue<Revision>()
  #historyBytes = 0
  /** The history has every revision after this one. Absent while the node has no state. */
  #floor: bigint | undefined

  constructor(runtime: Runtime) {
    this.#runtime = runtime
  }

  add(prefix: string, revision: bigint, watcher: Watcher): () => void {
    const watch = { prefix, revision, watcher }
    this.#markUnsynced(watch)
    return () => this.#remove(watch)
  }

  /** Keeps the history after `revision`, until the function that it returns is called. */
  retain(revision: bigint): () => void {
    const retention = { revision }
    this.#retained.add(retention)
    return () => {
      this.#retained.delete(retention)
      this.#trim()
    }
  }

  changed(revision: bigint, changes: readonly Change[]): void {
    if (changes.length > MAX_OPERATIONS) {
      for (const watch of this.#takeSynced()) {
        if (watch.revision < revision) watch.revision = revision - 1n
        this.#markUnsynced(watch)
      }
    }
    this.#remember(revision, changes)
    if (this.#synced.size === 0) return
    let matches: Map<Set<Watch>, Change[]> | undefined
    for (const change of changes) {
      const key = keyOf(change)
      for (const [length, byPrefix] of this.#synced) {
        const watches = byPrefix.get(key.slice(0, length))
        if (watches === undefined) continue
        matches ??= new Map()
        const matched = matches.get(watches)
        if (matched === undefined) matches.set(watches, [change])
        else matched.push(change)
      }
    }
    for (const [watches, matched] of matches ?? []) {
      for (const watch of watches) this.#notify(watch, revision, matched)
    }
  }

  /** The node has installed a snapshot at `revision`, or has left its cluster and has no state. */
  restart(revision: bigint | undefined): void {
    const hadState = this.#floor !== undefined
    this.#history = new Queue()
    this.#historyBytes = 0
    this.#floor = revision
    for (const watch of this.#takeSynced()) this.#unsynced.add(watch)
    for (const watch of [...this.#unsynced]) {
      if (revision !== undefined) atOnce(this.#catchUp(watch))
      else if (hadState && this.#unsynced.has(watch)) this.#lose(watch)
    }
  }

  #takeSynced(): Watch[] {
    const synced = [...this.#synced.values()].flatMap((byPrefix) => [...byPrefix.values()])
    this.#synced.clear()
    return synced.flatMap((watches) => [...watches])
  }

  #markUnsynced(watch: Watch): void {
    this.#unsynced.add(watch)
    void inSlices(this.#runtime, this.#catchUp(watch))
  }

  *#catchUp(watch: Watch): Steps {
    const history = this.#history
    const isActive = (): boolean => history === this.#history && this.#unsynced.has(watch)
    if (this.#floor === undefined || !isActive()) return
    if (watch.revision < this.#floor) return this.#lose(watch)
    for (let next = this.#after(watch); next !== undefined; next = this.#after(watch)) {
      const matched: Change[] = []
      for (const change of next.changes) {
        if (keyOf(change).startsWith(watch.prefix)) matched.push(change)
        yield
      }
      if (isActive()) this.#notify(watch, next.revision, matched)
      if (!isActive()) return
    }
    this.#markSynced(watch)
    this.#trim()
  }

  /** The oldest revision in the history that the watch has not been told of. */
  #after({ revision }: Watch): Revision | undefined {
    const history = this.#history
    let low = 0
    for (let high = history.length; low < high; ) {
      const middle = (low + high) >>> 1
      if (history.at(middle).revision > revision) high = middle
      else low = middle + 1
    }
    return low < history.length ? history.at(low) : undefined
  }

  #markSynced(watch: Watch): void {
    this.#unsynced.delete(watch)
    const { prefix } = watch
    const byPrefix = this.#synced.get(prefix.length) ?? new Map<string, Set<Watch>>()
    byPrefix.set(prefix, (byPrefix.get(prefix) ?? new Set<Watch>()).add(watch))
    this.#synced.set(prefix.length, byPrefix)
  }

  #remove(watch: Watch): void {
    const { prefix } = watch
    this.#unsynced.delete(watch)
    const byPrefix = this.#synced.get(prefix.length)
    const watches = byPrefix?.get(prefix)
    if (!watches?.delete(watch) || watches.size > 0) return
    byPrefix?.delete(prefix)
    if (byPrefix?.size === 0) this.#synced.delete(prefix.length)
  }

  #remember(revision: bigint, changes: readonly Change[]): void {
    let bytes = 0
    for (const change of changes) {
      bytes += CHANGE_BYTES + (change.type === 'put' ? change.entry.value.length : 0)
    }
    this.#history.push({ revision, changes, bytes })
    this.#historyBytes += bytes
    this.#trim()
  }

  #trim(): void {
    if (this.#historyBytes <= HISTORY_BYTES) return
    let droppable = this.#history.at(this.#history.length - 1).revision
    for (const { revision } of this.#unsynced) if (revision < droppable) droppable = revision
    for (const { revision } of this.#retained) if (revision < droppable) droppable = revision
    while (this.#historyBytes > HISTORY_BYTES && this.#history.at(0).revision <= droppable) {
      const oldest = this.#history.shift() as Revision
      this.#historyBytes -= oldest.bytes
      this.#floor = oldest.revision
    }
  }

  #notify(watch: Watch, revision: bigint, changes: readonly Change[]): void {
    if (revision <= watch.revision) return
    watch.revision = revision
    if (changes.length > 0) watch.watcher.changed(revision, changes)
  }

  #lose(watch: Watch): void {
    this.#remove(watch)
    watch.watcher.lost()
  }
}
