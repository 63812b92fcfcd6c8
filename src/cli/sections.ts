// The applications' sections of the status reports. The observer's page imports these types.

import type { KvReport } from '../apps/kv/status/kv-report.js'
import type { OperationsReport } from '../apps/operations/status/operations-report.js'
import type { Problem, Survey } from '../inspection/report.js'

export interface Sections {
  readonly kv?: KvReport | undefined
  readonly operations?: OperationsReport | undefined
}

/** What `rookery status --json` prints. */
export type ClusterStatus<P> = Survey<P, Sections> & { readonly problems: readonly Problem[] }
