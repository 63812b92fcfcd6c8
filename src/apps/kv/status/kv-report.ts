// The KV's section of a node's status report. The field names travel between nodes and appear
// in `rookery status --json`. The observer's page imports this file, so it imports nothing.

export interface KvReport {
  /** The ring as equal ranges, clockwise: the nodes of each, its coordinator first. */
  readonly ranges: readonly (readonly string[])[]
  /** The part of all keys that each node keeps a copy of. */
  readonly shares: readonly {
    readonly node: string
    readonly share: number
    readonly up: boolean
  }[]
  /** The part of the ring that lacks a majority of its copies, and the nodes that it waits for. */
  readonly stranded: { readonly share: number; readonly missing: readonly string[] }
  /** What is being copied to this node. */
  readonly copy:
    | { readonly ranges: number; readonly done: number; readonly keys: number }
    | undefined
  /** On this node's disk. */
  readonly keys: number
  readonly diskFull: boolean
  /** Since the start, by what they count. */
  readonly counters: Readonly<Record<string, number>>
}
