// What the page and its server agree on.

import type {
  ProcessDetails,
  ProcessRow,
  ProcessTree,
  RegistryRow,
} from '../../../inspection/report.js'
import type { ClusterStatus, Sections } from '../../sections.js'

export const HISTORY_MS = 5 * 60_000

export interface Load {
  readonly name: string
  readonly rate: number | undefined
  readonly queued: number
  readonly processes: number
  readonly memoryBytes: number
  /** In cores. */
  readonly cpu: number | undefined
}

export interface Sample {
  readonly time: number
  readonly nodes: readonly Load[]
}

/** The answers, by their path under /api/. */
export interface AnswersOf<P> {
  cluster: { cluster: ClusterStatus<P>; samples: readonly Sample[] }
  processes: { rows: readonly ProcessRow<P>[]; total: number; silent: readonly string[] }
  process: ProcessDetails<P, string>
  listings: Sections
  tree: ProcessTree<P>
  registry: { rows: readonly RegistryRow<P>[]; more: boolean }
}

export type Cluster = ClusterStatus<string>
