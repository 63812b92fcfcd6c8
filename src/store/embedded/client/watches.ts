// This node's watches, fed from its own copy of the store. The latest revisions are kept, so that a
// watch can begin where a listing or a transaction ended.
//
// A running watch is told of a revision as it is applied. One that is behind reads the history in
// slices, and the history is kept for it. The end of a lease may delete any number of keys, so a
// revision that is larger than a transaction puts every watch behind.

import { Queue } from '../../../actor/collections/queue.js'
import type { Runtime } from '../../../actor/runtime.js'
import { atOnce, inSlices, type Steps } from '../../../actor/scheduling/slices.js'
import { type Change, MAX_OPERATIONS, type Watcher } from '../../store.js'

const HISTORY_BYTES = 4 * 1024 * 1024
/** What a remembered change costs, apart from its value. */
const CHANGE_BYTES = 256

interface Watch {
  readonly prefix: string
  readonly watcher: Watcher
  /** It has been told of everything up to here. */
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
  readonly #behind = new Set<Watch>()
  /** The revisions from which a watch may be about to begin. */
  readonly #retained = new Set<{ readonly revision: bigint }>()
  /** By the length of their prefix and then by the prefix, so a key finds its watches at once. */
  readonly #running = new Map<number, Map<string, Set<Watch>>>()
  #history = new Queue<Revision>()
  #historyBytes = 0
  /** The history has every revision after this one. Absent while the node has no state. */
  #floor: bigint | undefined

  constructor(runtime: Runtime) {
    this.#runtime = runtime
  }

  add(prefix: string, revision: bigint, watcher: Watcher): () => void {
    const watch = { prefix, revision, watcher }
    this.#putBehind(watch)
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
      for (const watch of this.#takeRunning()) {
        if (watch.revision < revision) watch.revision = revision - 1n
        this.#putBehind(watch)
      }
    }
    this.#remember(revision, changes)
    if (this.#running.size === 0) return
    let matches: Map<Set<Watch>, Change[]> | undefined
    for (const change of changes) {
      const key = keyOf(change)
      for (const [length, byPrefix] of this.#running) {
        const watches = byPrefix.get(key.slice(0, length))
        if (watches === undefined) continue
        matches ??= new Map()
        const matched = matches.get(watches)
        if (matched === undefined) matches.set(watches, [change])
        else matched.push(change)
      }
    }
    for (const [watches, matched] of matches ?? []) {
      for (const watch of watches) this.#tell(watch, revision, matched)
    }
  }

  /** The node's state has leapt to `revision`, or it has left its cluster and has none. */
  restart(revision: bigint | undefined): void {
    const hadState = this.#floor !== undefined
    this.#history = new Queue()
    this.#historyBytes = 0
    this.#floor = revision
    for (const watch of this.#takeRunning()) this.#behind.add(watch)
    for (const watch of [...this.#behind]) {
      if (revision !== undefined) atOnce(this.#catchUp(watch))
      else if (hadState && this.#behind.has(watch)) this.#lose(watch)
    }
  }

  #takeRunning(): Watch[] {
    const running = [...this.#running.values()].flatMap((byPrefix) => [...byPrefix.values()])
    this.#running.clear()
    return running.flatMap((watches) => [...watches])
  }

  #putBehind(watch: Watch): void {
    this.#behind.add(watch)
    void inSlices(this.#runtime, this.#catchUp(watch))
  }

  *#catchUp(watch: Watch): Steps {
    const history = this.#history
    const goesOn = (): boolean => history === this.#history && this.#behind.has(watch)
    if (this.#floor === undefined || !goesOn()) return
    if (watch.revision < this.#floor) {
      this.#lose(watch)
      return
    }
    for (let next = this.#after(watch); next !== undefined; next = this.#after(watch)) {
      const matched: Change[] = []
      for (const change of next.changes) {
        if (keyOf(change).startsWith(watch.prefix)) matched.push(change)
        yield
      }
      if (goesOn()) this.#tell(watch, next.revision, matched)
      if (!goesOn()) return
    }
    this.#run(watch)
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

  #run(watch: Watch): void {
    this.#behind.delete(watch)
    const { prefix } = watch
    const byPrefix = this.#running.get(prefix.length) ?? new Map<string, Set<Watch>>()
    byPrefix.set(prefix, (byPrefix.get(prefix) ?? new Set<Watch>()).add(watch))
    this.#running.set(prefix.length, byPrefix)
  }

  #remove(watch: Watch): void {
    const { prefix } = watch
    this.#behind.delete(watch)
    const byPrefix = this.#running.get(prefix.length)
    const watches = byPrefix?.get(prefix)
    if (!watches?.delete(watch) || watches.size > 0) return
    byPrefix?.delete(prefix)
    if (byPrefix?.size === 0) this.#running.delete(prefix.length)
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
    let needless = this.#history.at(this.#history.length - 1).revision
    for (const { revision } of this.#behind) if (revision < needless) needless = revision
    for (const { revision } of this.#retained) if (revision < needless) needless = revision
    while (this.#historyBytes > HISTORY_BYTES && this.#history.at(0).revision <= needless) {
      const oldest = this.#history.shift() as Revision
      this.#historyBytes -= oldest.bytes
      this.#floor = oldest.revision
    }
  }

  #tell(watch: Watch, revision: bigint, changes: readonly Change[]): void {
    if (revision <= watch.revision) return
    watch.revision = revision
    if (changes.length > 0) watch.watcher.changed(revision, changes)
  }

  #lose(watch: Watch): void {
    this.#remove(watch)
    watch.watcher.lost()
  }
}
