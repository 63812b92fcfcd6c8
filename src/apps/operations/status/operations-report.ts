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
  /** Why the operation is not running. */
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
  /** Empty, except in the listing that the observer asks for. */
  readonly latest: readonly OperationRow[]
}
