import type { CallOptions, Process } from '../../api.js'

export interface Step<D> {
  /** Progress is kept under this name, so it must stay while operations still need the step. */
  name: string
  /** How long to wait before asking again; 0 when the step may run. */
  delay?(data: Readonly<D>, op: Running): number | Promise<number>
  /** At least once. Its changes to `data` are committed with the step. */
  run(data: D, op: Running): unknown
  /** A `run` that threw: how long until it is tried again. Absent or `undefined`: the operation fails. */
  retry?(error: unknown, op: Running): number | undefined
  /** At least once, and only for a step that completed: one that throws cleans up after itself. */
  undo?(data: D, op: Running): unknown
}

export type OperationId<D = unknown> = bigint & { readonly __data?: D }

export interface Running {
  id: bigint
  /** Higher each time a manager takes the operation. */
  token: bigint
  /** From 1, for each step and each undo. Attempts that were cut short count. */
  attempt: number
  /** A process for this one call. It is ended when the manager loses the operation. */
  self: Process
}

export interface Operation<D> {
  readonly name: string
  readonly __data?: D
}

/** The store keeps a state as its place in this list. */
export const STATES = [
  'submitted',
  'running',
  'undoing',
  'succeeded',
  'failed',
  'cancelled',
] as const

export type OperationState = (typeof STATES)[number]

export interface OperationStatus {
  id: bigint
  name: string
  state: OperationState
  /** The step that is next, is running or is being undone; afterwards, the one that failed. */
  step: string | undefined
  /** How many attempts at that step have begun. */
  attempts: number
  /** The node that runs it, or that ended it. */
  node: string | undefined
  /** The last error of the step or undo; afterwards, the error that failed the operation. */
  error: Error | undefined
  /** Why it has not ended and yet is not running. */
  waiting: string | undefined
  /** In milliseconds since 1970. */
  submittedAt: number
  changedAt: number
}

export interface ManagerStatus {
  node: string
  primary: boolean
  /** Its part of the ranges, from 0 to 1. */
  share: number
  /** The first of its ranges and the one after its last, of 1,024. */
  range: readonly [first: number, end: number] | undefined
  running: number
  concurrency: number
  /** The names of those that it knows. */
  operations: string[]
}

export interface ManagerOptions {
  operations: readonly Operation<unknown>[]
  /** How many operations it runs at once. Those in a `delay` or `retry` do not count. Default 100. */
  concurrency?: number
  /** How long an operation is kept after it has ended. Default: a day. */
  keep?: number
  /** How many bytes all operations may take before `submit` is refused. Default 512 MiB. */
  capacity?: number
}

export interface ListOptions extends CallOptions {
  /** Only the newest so many. */
  limit?: number
  /** Only those with lower ids. */
  before?: bigint
  states?: readonly OperationState[]
}

export interface OperationsClient {
  /** The same `once` gives the same id while the operation is kept. Other data: 'mismatch'. */
  submit<D>(
    operation: Operation<D>,
    data: NoInfer<D>,
    options?: CallOptions & { once?: string },
  ): Promise<OperationId<D>>
  /** The final data, or rejects with the failed step's error. No default timeout. */
  result<D = unknown>(id: OperationId<D>, options?: CallOptions): Promise<D>
  status(id: bigint, options?: CallOptions): Promise<OperationStatus | undefined>
  /** Whether this call cancelled it, which it can until the first step starts. */
  cancel(id: bigint, options?: CallOptions): Promise<boolean>
  /** Oldest first. Rejects with 'tooLarge' if that would be more than 100,000. */
  list(options?: ListOptions): Promise<OperationStatus[]>
  managers(options?: CallOptions): Promise<ManagerStatus[]>
}
