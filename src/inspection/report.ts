// A node's status report. It is plain data, whose field names travel between nodes and appear in
// `rookery status --json`. `P` is the type of a pid, which in the observer's page is a string.

/** A mailbox this long is a problem. Senders that await `drain` never make one so long. */
export const FLOODED = 10_000

export type LogLevel = 'info' | 'warn' | 'error'

export interface LogSummary {
  readonly level: LogLevel
  readonly time: number
  readonly text: string
}

export interface ProcessRow<P> {
  readonly pid: P
  readonly label: string | undefined
  readonly kind: 'supervisor' | 'server' | 'process'
  /** Whether it is one of the node's own processes. */
  readonly system: boolean
  readonly mailbox: number
  /** Messages a second, while they are being counted. */
  readonly rate: number | undefined
}

export interface ProcessDetails<P, K> extends ProcessRow<P> {
  readonly parent: P | undefined
  readonly trapExits: boolean
  /** Each of these lists is cut at 100. */
  readonly links: readonly P[]
  readonly keys: readonly K[]
  readonly waitsFor: readonly string[]
  /** The type or method of the oldest message in its mailbox. */
  readonly next: string | undefined
}

export interface TreeNode<P> {
  /** Present if the parent is a supervisor. */
  readonly child?: { readonly id: string; readonly restarts: number }
  /** Absent for a supervisor's child that is not running. */
  readonly process: ProcessRow<P> | undefined
  readonly children: ProcessTree<P>
}

export interface ProcessTree<P> {
  readonly branches: readonly TreeNode<P>[]
  /** How many branches were left out. */
  readonly more: number
}

export interface RegistryRow<P> {
  /** A key's type, or 'group'. */
  readonly type: string
  readonly scope: 'l' | 'g'
  readonly term: string
  readonly holders: number
  /** The first few holders. A shared key has no pid. */
  readonly first: readonly { readonly pid: P | undefined; readonly value: string | undefined }[]
}

export interface StoreReport {
  readonly kind: 'embedded' | 'etcd'
  readonly cluster: string | undefined
  /** Whether this node can commit. */
  readonly majority: boolean
  readonly leader: string | undefined
  readonly voters: readonly { readonly name: string; readonly reachable: boolean }[]
  /** The command that makes a new majority. */
  readonly remedy: string | undefined
  readonly raft: { readonly term: number; readonly committed: number } | undefined
}

/** Each application that runs on the node adds a section: one more field, under its own name. */
export interface NodeReport<P> {
  readonly name: string
  readonly uptimeMs: number
  readonly memoryBytes: number
  readonly cpuMs: number
  /** The program's processes, without the system processes. */
  readonly processes: number
  /** The messages in all mailboxes. */
  readonly queued: number
  readonly longestMailboxes: readonly ProcessRow<P>[]
  readonly rate: number | undefined
  /** This and the next two count from the node's start. */
  readonly spawned: number
  readonly crashes: number
  readonly restarts: number
  readonly members: readonly {
    readonly name: string
    readonly address: string
    readonly state: 'up' | 'suspect' | 'down'
    readonly left?: boolean
  }[]
  /** The visible nodes that it is connected to. */
  readonly links: readonly string[]
  readonly store: StoreReport
  /** The memory budget, by the limit that is nearest to being reached. */
  readonly budget: {
    readonly usedBytes: number
    readonly limitBytes: number
    /** The node whose heap sets the limit. Absent if the embedded store's largest size does. */
    readonly heap: { readonly node: string; readonly bytes: number } | undefined
  }
  /** Absent from the report of a release that has no cluster time. */
  readonly clock?: {
    /** The node's wall clock minus cluster time. */
    readonly aheadMs: number
    /** While no majority of the clocks agrees: the nodes whose clocks disagree with this one's. */
    readonly disagreeing: readonly string[]
  }
  readonly leaders: readonly { readonly name: string; readonly node: string }[]
  readonly log: {
    readonly counts: Readonly<Record<LogLevel, number>>
    /** The latest warnings and errors, oldest first. */
    readonly troubles: readonly LogSummary[]
    readonly failure: string | undefined
  }
}

export interface Problem {
  readonly kind: string
  readonly severity: 'error' | 'warning'
  readonly nodes: readonly string[]
  readonly pid?: string
  readonly what: string
  readonly advice: string
  readonly command?: string
}

export interface SurveyedNode<P, Sections = unknown> {
  readonly name: string
  readonly address: string | undefined
  /** 'silent': the others reach it, but it did not answer. 'stopped': it left in order. */
  readonly state: 'up' | 'silent' | 'stopped' | 'down'
  readonly voter: boolean
  readonly report: (NodeReport<P> & Sections) | undefined
}

/** The reports of all nodes, with one copy of what they have in common. */
export type Survey<P, Sections = unknown> = Sections & {
  readonly time: number
  readonly store: StoreReport | undefined
  readonly nodes: readonly SurveyedNode<P, Sections>[]
  readonly leaders: NodeReport<P>['leaders']
}
