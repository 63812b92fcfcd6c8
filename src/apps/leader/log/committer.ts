// Turns each change of a leader's handler into a record of the log, within the limits on its size
// and the memory budget.

import { RookeryError } from '../../../api.js'
import {
  type Actor,
  appContext,
  type Budget,
  type Committer,
  checkValue,
  decodedCopy,
  encodeValue,
  type HandlerChange,
  isImmutable,
  isReplayable,
  replacement,
} from '../../../kit/index.js'
import { bytesOfCopies } from '../state-budget.js'
import type { LogRecord } from './keys.js'
import { type LogWriter, MAX_COMMIT_BYTES } from './writer.js'

const MAX_STATE_BYTES = 1024 * 1024
/** How far the codec's estimate of a size can fall short. */
const ESTIMATE_FACTOR = 3
/** A record that may be larger than this is encoded to learn its size. */
const MAX_ESTIMATED_BYTES = 16 * 1024
/** More patches than this take about as much room as a whole state. */
const MAX_PATCHES = 50_000

export function checkStateSize(bytes: number): void {
  if (bytes <= MAX_STATE_BYTES) return
  const message = `a leader's state may have ${MAX_STATE_BYTES} bytes, but would have ${bytes}`
  throw new RookeryError('tooLarge', message)
}

export class LogCommitter implements Committer {
  /** The leader's members. A new list is recorded with the next handler's change. */
  members: readonly string[]
  /** Whether the memory budget may refuse the change of the running handler. */
  budgeted = false
  readonly #holder: Actor
  readonly #writer: LogWriter
  readonly #budget: Budget
  readonly #heapSizes = new WeakMap<object, number>()
  /** The growth that the budget has admitted, and that is not committed yet. */
  #pendingBytes = 0
  #recordedMembers: readonly string[]
  /** An upper bound on the state's size. The state is measured only when this passes the limit. */
  #stateBytes = Number.POSITIVE_INFINITY

  constructor(holder: Actor, writer: LogWriter, members: readonly string[]) {
    this.members = members
    this.#recordedMembers = members
    this.#holder = holder
    this.#writer = writer
    this.#budget = appContext(holder.runtime).budget
    holder.addExitHook({ onExit: () => this.#addPending(-this.#pendingBytes) })
  }

  overload(): Error | undefined {
    const message = 'the leader has too much that waits for a majority; nothing was changed'
    return this.#writer.full ? new RookeryError('overloaded', message) : undefined
  }

  whenCommitted(action: (index: number) => void, bytes?: number): void {
    this.#writer.whenCommitted(action, bytes)
  }

  commit(change: HandlerChange): boolean {
    const { after, patches, events: broadcasts, receipt } = change
    const members =
      change.byHandler && this.members !== this.#recordedMembers ? this.members : undefined
    if (patches.length + broadcasts.length === 0 && !change.hasEffects && !members) return false
    // The first record has the whole state, since nodes may differ in their `initial`.
    const whole = this.#writer.empty || patches.length > MAX_PATCHES || !patches.every(isReplayable)
    let record: LogRecord = [whole ? replacement(after) : patches, broadcasts, receipt, members]
    let bytes = maxBytesOf(record)
    let stateBytes = this.#stateBytes + (patches.length === 0 ? 0 : bytes)
    if (stateBytes > MAX_STATE_BYTES) {
      stateBytes = encodeValue(after, 'state').length
      checkStateSize(stateBytes)
    }
    if (bytes > MAX_COMMIT_BYTES) {
      record = [replacement(after), broadcasts, receipt, members]
      bytes = maxBytesOf(record)
    }
    if (bytes > MAX_COMMIT_BYTES) {
      const limit = `${Math.floor(MAX_COMMIT_BYTES)} bytes, but have ${bytes}`
      const message = `a change, its broadcasts and its result may together have ${limit}`
      throw new RookeryError('tooLarge', message)
    }
    const growth = this.budgeted && patches.length > 0 ? this.#admit(change) : 0
    const { immutable, sharedState } = change.accept(record[0])
    // The record is encoded later, so it must share nothing that the handler could still change.
    if (!immutable || broadcasts.length > 0 || !isImmutable(receipt?.[3])) {
      record = decodedCopy(record, this.#holder.runtime)
    }
    this.#stateBytes = stateBytes
    this.#recordedMembers = members ?? this.#recordedMembers
    this.#writer.append(record, bytes, sharedState)
    if (growth > 0) {
      this.#addPending(growth)
      this.whenCommitted(() => this.#addPending(-growth))
    }
    return true
  }

  /** Returns the state's growth, or throws 'overloaded' if the budget has no room for it. */
  #admit({ before, after, patches }: HandlerChange): number {
    const estimate = bytesOfCopies(patches)
    if (this.#budget.fits(estimate)) return estimate
    const growth = this.#heapSizeOf(after) - this.#heapSizeOf(before)
    this.#budget.admit(growth)
    return growth
  }

  #addPending(bytes: number): void {
    this.#pendingBytes += bytes
    this.#budget.addPending(bytes)
  }

  #heapSizeOf(state: object): number {
    const bytes = this.#heapSizes.get(state) ?? bytesOfCopies(state)
    this.#heapSizes.set(state, bytes)
    return bytes
  }
}

/** An upper bound on the record's encoded size. Throws if the record cannot be stored. */
function maxBytesOf(record: LogRecord): number {
  const estimate = checkValue(record, 'change') * ESTIMATE_FACTOR
  return estimate < MAX_ESTIMATED_BYTES ? estimate : encodeValue(record).length
}
