// A member's counters and its last requests, for operators. No values are kept.

import type { Clock } from '../../../kit/index.js'
import {
  isRefusal,
  type KvAnswer,
  type KvRequest,
  type Level,
  type RequestKind,
} from '../requests.js'

export const HISTORY_LENGTH = 10

export interface HistoryEntry {
  readonly node: string
  readonly operation: RequestKind
  readonly key: string
  readonly level: Level
  /** On the node's wall clock. */
  readonly time: number
  /** 'ok', or an error's code. */
  readonly outcome: string
}

export type KvCounters = Activity['counters']

const ANSWERS: readonly string[] = ['ok', 'taken', 'notFound', 'mismatch']

export class Activity {
  /** Counted since the member started. The names appear in metrics and in `--json` output. */
  readonly counters = {
    reads: 0,
    writes: 0,
    /** Reads and writes that did not reach their level. */
    failures: 0,
    /** Epochs that the member has prepared as a coordinator. */
    epochs: 0,
    /** Records that the member has pulled from other replicas. */
    copied: 0,
    /** Tombstones that the member has dropped. */
    collected: 0,
  }
  readonly #node: string
  readonly #clock: Clock
  readonly #history: HistoryEntry[] = []

  constructor(node: string, clock: Clock) {
    this.#node = node
    this.#clock = clock
  }

  /** Oldest first. */
  get history(): HistoryEntry[] {
    return [...this.#history]
  }

  record({ kind, key, level }: KvRequest, answer: KvAnswer): void {
    if (kind === 'share') return
    const outcome = isRefusal(answer) ? answer.code : 'ok'
    if (kind === 'get') this.counters.reads++
    else this.counters.writes++
    if (!ANSWERS.includes(outcome)) this.counters.failures++
    const time = this.#clock.now()
    this.#history.push({ node: this.#node, operation: kind, key, level, time, outcome })
    if (this.#history.length > HISTORY_LENGTH) this.#history.shift()
  }
}
