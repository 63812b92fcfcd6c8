// The KV's section of a node's status report. The field names travel between nodes and appear
// in `rookery status --json`. The observer's page imports this file, so it imports nothing.

export interface KvReport {
  /** The ring as equal ranges, clockwise: the nodes of each, its coordinator first. */
  readonly ranges: readonly (readonly string[])[]
  /** The fraction of all keys that each node has a copy of. */
  readonly shares: readonly Readonly<{ node: string; share: number; up: boolean }>[]
  /** The fraction of the ranges that lack a quorum, and the nodes that they wait for. */
  readonly stranded: { readonly share: number; readonly missing: readonly string[] }
  /** The progress of the ranges that are moving to this node. */
  readonly copy: Readonly<{ ranges: number; done: number; keys: number }> | undefined
  /** The keys on this node's disk. */
  readonly keys: number
  readonly diskFull: boolean
  /** The member's counters since it started, by name. */
  readonly counters: Readonly<Record<string, number>>
}
