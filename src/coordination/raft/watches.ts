// This node's watches, fed from its own copy of the store. The latest revisions are kept, so that a
// watch can begin where a listing or a transaction ended.

import { Queue } from '../../actor/queue.js'
import type { Scheduler } from '../../actor/scheduler.js'
import type { Change, Watcher } from '../store.js'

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
  readonly #scheduler: Scheduler
  /** Those that have yet to be told of the history. */
  readonly #starting = new Set<Watch>()
  /** By the length of their prefix and then by the prefix, so a key finds its watches at once. */
  readonly #running = new Map<number, Map<string, Set<Watch>>>()
  #history = new Queue<Revision>()
  #historyBytes = 0
  /** The history has every revision after this one. Absent while the node has no state. */
  #floor: bigint | undefined

  constructor(scheduler: Scheduler) {
    this.#scheduler = scheduler
  }

  add(prefix: string, revision: bigint, watcher: Watcher): () => void {
    const watch = { prefix, revision, watcher }
    this.#starting.add(watch)
    this.#scheduler.defer(() => this.#start(watch))
    return () => this.#remove(watch)
  }

  changed(revision: bigint, changes: readonly Change[]): void {
    this.#remember(revision, changes)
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
    const running = [...this.#running.values()].flatMap((byPrefix) => [...byPrefix.values()])
    for (const watch of running.flatMap((watches) => [...watches])) this.#starting.add(watch)
    this.#running.clear()
    for (const watch of [...this.#starting]) {
      if (revision !== undefined) this.#start(watch)
      else if (hadState && this.#starting.has(watch)) this.#lose(watch)
    }
  }

  #start(watch: Watch): void {
    if (this.#floor === undefined || !this.#starting.has(watch)) return
    if (watch.revision < this.#floor) {
      this.#lose(watch)
      return
    }
    const history = this.#history
    let index = history.length
    while (index > 0 && history.at(index - 1).revision > watch.revision) index--
    for (; index < history.length && this.#starting.has(watch); index++) {
      const { revision, changes } = history.at(index)
      const matched = changes.filter((change) => keyOf(change).startsWith(watch.prefix))
      if (matched.length > 0) this.#tell(watch, revision, matched)
    }
    if (!this.#starting.delete(watch)) return
    const { prefix } = watch
    const byPrefix = this.#running.get(prefix.length) ?? new Map<string, Set<Watch>>()
    byPrefix.set(prefix, (byPrefix.get(prefix) ?? new Set<Watch>()).add(watch))
    this.#running.set(prefix.length, byPrefix)
  }

  #remove(watch: Watch): void {
    const { prefix } = watch
    this.#starting.delete(watch)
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
    while (this.#historyBytes > HISTORY_BYTES) {
      const oldest = this.#history.shift() as Revision
      this.#historyBytes -= oldest.bytes
      this.#floor = oldest.revision
    }
  }

  #tell(watch: Watch, revision: bigint, changes: readonly Change[]): void {
    if (revision <= watch.revision) return
    watch.revision = revision
    watch.watcher.changed(revision, changes)
  }

  #lose(watch: Watch): void {
    this.#remove(watch)
    watch.watcher.lost()
  }
}
