// The operations' section of a node's status report. The field names travel between nodes and appear
// in `rookery status --json`. The observer's page imports this file, so it imports nothing.

export interface OperationRow {
  readonly id: string
  readonly name: string
  readonly state: string
  readonly step: string | undefined
  readonly attempts: number
  readonly node: string | undefined
  readonly error: string | undefined
  /** Why it does not run. */
  readonly waiting: string | undefined
  readonly changedAt: number
}

export interface OperationsReport {
  readonly managers: readonly {
    readonly node: string
    readonly primary: boolean
    readonly share: number
    readonly range: readonly [first: number, end: number] | undefined
    readonly running: number
  }[]
  /** In the whole cluster, by state. */
  readonly counts: Readonly<Record<string, number>>
  /** Whether new operations are refused. */
  readonly full: boolean
  /** The oldest that no manager knows, and the oldest whose undo keeps failing. */
  readonly stuck: Partial<Record<'unknown' | 'undoing', { id: string; why: string }>>
  /** Only in a listing. */
  readonly latest: readonly OperationRow[]
}
