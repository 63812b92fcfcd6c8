import type { CallOptions, Process } from '../../api.js'

export interface Step<D> {
  /** Progress is kept under this name, so it must stay while operations still need the step. */
  name: string
  /** Milliseconds until `delay` is called again, or 0 when the step may run. */
  delay?(data: Readonly<D>, op: Running): number | Promise<number>
  /** Runs at least once. Its changes to `data` are committed with the step. */
  run(data: D, op: Running): unknown
  /** After `run` threw: milliseconds until the next attempt, or `undefined` to fail the operation. */
  retry?(error: unknown, op: Running): number | undefined
  /** Runs at least once, and only for a completed step. A `run` that throws is not undone. */
  undo?(data: D, op: Running): unknown
}

export type OperationId<D = unknown> = bigint & { readonly __data?: D }

export interface Running {
  id: bigint
  /** A fencing token, which is higher each time a manager takes the operation. */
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

/** A state is stored as its index in this list, so the order must not change. */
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
  /** The manager's share of the ranges, from 0 to 1. */
  share: number
  /** The first of its ranges and the one after its last, of 1,024. */
  range: readonly [first: number, end: number] | undefined
  running: number
  concurrency: number
  /** The names of the operations that the manager knows. */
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
  /** Only this many, the newest. */
  limit?: number
  /** Only those with lower ids. */
  before?: bigint
  states?: readonly OperationState[]
}

export interface OperationsClient {
  /**
   * `once` is an idempotency key: it gives the same id for as long as the operation is kept, and
   * rejects with 'mismatch' if the operation or the data differs.
   */
  submit<D>(
    operation: Operation<D>,
    data: NoInfer<D>,
    options?: CallOptions & { once?: string },
  ): Promise<OperationId<D>>
  /** The final data, or rejects with the failed step's error. No default timeout. */
  result<D = unknown>(id: OperationId<D>, options?: CallOptions): Promise<D>
  status(id: bigint, options?: CallOptions): Promise<OperationStatus | undefined>
  /** Whether this call cancelled the operation, which is possible until its first step starts. */
  cancel(id: bigint, options?: CallOptions): Promise<boolean>
  /** Oldest first. Rejects with 'tooLarge' if that would be more than 100,000. */
  list(options?: ListOptions): Promise<OperationStatus[]>
  managers(options?: CallOptions): Promise<ManagerStatus[]>
}
