// A member's counters and its last requests, for operators. No values are kept.

import type { Runtime } from '../../../kit/index.js'
import { isRefusal, type KvAnswer, type KvRequest } from '../requests.js'

export const HISTORY_LENGTH = 10

export interface HistoryEntry extends Pick<KvRequest, 'key' | 'level'> {
  readonly node: string
  readonly operation: KvRequest['kind']
  /** On the node's wall clock. */
  readonly time: number
  /** 'ok', or an error's code. */
  readonly outcome: string
}

const SUCCESSES: readonly string[] = ['ok', 'taken', 'notFound', 'mismatch']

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
  /** Oldest first. */
  readonly history: HistoryEntry[] = []
  readonly #runtime: Runtime

  constructor(runtime: Runtime) {
    this.#runtime = runtime
  }

  record({ kind, key, level }: KvRequest, answer: KvAnswer): void {
    if (kind === 'share') return
    const outcome = isRefusal(answer) ? answer.code : 'ok'
    if (kind === 'get') this.counters.reads++
    else this.counters.writes++
    if (!SUCCESSES.includes(outcome)) this.counters.failures++
    const { origin, env } = this.#runtime
    const time = env.clock.now()
    this.history.push({ node: origin.name, operation: kind, key, level, time, outcome })
    if (this.history.length > HISTORY_LENGTH) this.history.shift()
  }
}
