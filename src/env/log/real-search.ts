// A search in a thread of its own, since a regular expression can be stopped only from outside.

import { Worker } from 'node:worker_threads'
import type { LineQuery, LineSearch, SearchResult, TextPart } from '../env.js'
import { printable, RookeryError } from '../errors.js'
import { causeOf } from './line-pattern.js'

/** The watchdog stops a search that covers less than this in one of its intervals. */
const MIN_PROGRESS_KIB = 1024
const WATCHDOG_MS = 3000

export interface SearchWorkerData {
  readonly query: LineQuery
  readonly parts: readonly TextPart[]
  /** The progress counter, which the worker increments and the watchdog resets. */
  readonly searchedKiB: Int32Array
}

export class RealSearch implements LineSearch {
  readonly #searchedKiB = new Int32Array(new SharedArrayBuffer(4))
  readonly #worker: Worker
  #step: { resolve(found: SearchResult): void; reject(error: Error): void } | undefined
  #failure: Error | undefined

  constructor(query: LineQuery, parts: readonly TextPart[]) {
    const workerData: SearchWorkerData = { query, parts, searchedKiB: this.#searchedKiB }
    // The program's own flags, such as --input-type or --inspect, are not meant for this thread.
    const options = { workerData, execArgv: [] }
    this.#worker = new Worker(new URL('search-worker.js', import.meta.url), options)
    this.#worker.on('message', (found: SearchResult) => this.#step?.resolve(found))
    this.#worker.on('error', (error) => {
      // V8 finds out that an expression is too large only when it first runs it.
      const cause = error instanceof SyntaxError ? causeOf(error) : error.message
      this.#end(new RookeryError('refused', `the search failed: ${printable(cause)}`))
    })
  }

  next(): Promise<SearchResult> {
    if (this.#failure !== undefined) return Promise.reject(this.#failure)
    Atomics.store(this.#searchedKiB, 0, 0)
    const watchdog = setInterval(() => {
      if (Atomics.exchange(this.#searchedKiB, 0, 0) >= MIN_PROGRESS_KIB) return
      const message = 'the pattern takes too long, and was stopped; simplify it, or use -F'
      this.#end(new RookeryError('timeout', message))
    }, WATCHDOG_MS)
    return new Promise<SearchResult>((resolve, reject) => {
      this.#step = { resolve, reject }
      this.#worker.postMessage('next')
    }).finally(() => clearInterval(watchdog))
  }

  close(): void {
    this.#end(new RookeryError('stopped', 'the search has been closed'))
  }

  #end(failure: Error): void {
    this.#failure ??= failure
    this.#step?.reject(failure)
    void this.#worker.terminate()
  }
}
