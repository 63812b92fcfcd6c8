// Runs the leader's handlers on drafts, and turns what each did into a record for the journal.
// Handlers build on the state that earlier ones left, committed or not; nothing that they return
// or send is seen before all of that is committed. What a handler assigns enters the state as every
// other copy will decode it, so the state shares nothing mutable with the handler or the journal.

import { RookeryError } from '../../api.js'
import {
  type Actor,
  checkValue,
  DeferredReply,
  decodeValue,
  ErrorReply,
  encodeValue,
  exited,
  forceSend,
  ignore,
  isThenable,
  type ProcessId,
  portable,
} from '../../kit/index.js'
import type { Receipt } from './dedup-table.js'
import {
  applyPatches,
  closeDraft,
  type DraftResult,
  detach,
  frozen,
  isFaithful,
  openDraft,
  replacement,
} from './drafts.js'
import { TermContext } from './handler-context.js'
import { BlindSpots, isImmutable } from './immer-guards.js'
import type { LogRecord, Snapshot } from './log/keys.js'
import { type Journal, LARGEST_COMMIT } from './log/writer.js'
import type { Answer, Outcome } from './messages.js'
import { StateAdmission } from './state-budget.js'
import { Outbox, Tenure } from './term-scope.js'
import type { LeaderProcess } from './types.js'

const LARGEST_STATE = 1024 * 1024
/** How far the codec's estimate of a size can fall short. */
const ESTIMATE_FACTOR = 3
/** More patches than this take about as much room as a whole state. */
const MOST_PATCHES = 50_000
const MEASURED_BYTES = 16 * 1024
const BACKLOG = 'the leader has too much that waits for a majority; nothing was changed'

/** Who waits for the outcome of a handler. */
export interface Asker {
  readonly courier: ProcessId
  readonly round: number
  readonly number: number
  readonly cast: boolean
  readonly read: number
}

type Recorded = Pick<Snapshot, 'state' | 'members'>

export type Work = (draft: object, self: LeaderProcess) => unknown

export function checkStateSize(bytes: number): void {
  if (bytes <= LARGEST_STATE) return
  const message = `a leader's state may have ${LARGEST_STATE} bytes, but would have ${bytes}`
  throw new RookeryError('tooLarge', message)
}

export class Changes {
  readonly tenure: Tenure
  /** Set it before a handler runs, and it is recorded with that handler's change. */
  members: readonly string[]
  readonly #seat: Actor
  readonly #journal: Journal
  readonly #blindSpots: BlindSpots
  readonly #admission: StateAdmission
  /** Whether the memory budget may refuse the change of the running handler. */
  #refusable = false
  #recorded: Recorded
  /** The state has no more bytes than this. It is measured only when this passes the limit. */
  #bound = Number.POSITIVE_INFINITY

  constructor(instance: Actor, seat: Actor, token: bigint, journal: Journal, start: Recorded) {
    this.tenure = new Tenure(instance, seat, token, (outbox) =>
      this.#finish(undefined, outbox, undefined, undefined),
    )
    this.members = start.members
    this.#seat = seat
    this.#journal = journal
    const state = frozen(this.#copy(start.state))
    this.#recorded = { state, members: start.members }
    this.#blindSpots = new BlindSpots(state)
    this.#admission = new StateAdmission(seat, journal)
  }

  /** Throws or rejects as the handler does, unless the term has ended: then it is left behind. */
  run(work: Work, refusable: boolean, asker?: Asker): Promise<void> | void {
    const { tenure } = this
    // The receiver of a local message may have changed a part of the state that was sent to it.
    this.#blindSpots.restore()
    this.#refusable = refusable
    const draft = openDraft(this.#recorded.state)
    const outbox = new Outbox()
    const finish = (result: unknown): void => {
      tenure.outbox = undefined
      if (tenure.isLive()) this.#finish(draft, outbox, result, asker)
    }
    const fail = (error: unknown): void => {
      tenure.outbox = undefined
      if (!tenure.isLive()) return
      // Told so, the courier does not take the call on to crash the next leader.
      const answer = encodeValue(portable(exited(tenure.actor, error)))
      if (asker !== undefined) this.#send(asker, 0, 'rejected', answer)
      throw error
    }
    let result: unknown
    tenure.outbox = outbox
    try {
      result = work(draft, new TermContext(tenure, outbox).self)
    } catch (error) {
      return fail(error)
    }
    if (!isThenable(result)) return finish(result)
    const promise = Promise.resolve(result)
    promise.catch(ignore)
    return tenure
      .waitFor("a leader's handler", undefined, (wait) => {
        promise.then(wait.resolve.bind(wait), wait.reject.bind(wait))
      })
      .then(finish, fail)
  }

  /** A call that its handler fails, or that cannot be committed, leaves no trace. */
  #finish(draft: object | undefined, outbox: Outbox, result: unknown, asker?: Asker): void {
    const journal = this.#journal
    try {
      if (draft !== undefined) this.#blindSpots.checkUnchanged()
      if (journal.full) throw new RookeryError('overloaded', BACKLOG)
      if (asker !== undefined && result instanceof ErrorReply) throw result.error
      const [outcome, value] = outcomeOf(asker?.cast === false ? result : undefined)
      const receipt = asker && ([asker.courier, asker.number, outcome, value, asker.read] as const)
      const recorded = this.#record(draft, outbox, receipt)
      if (outbox.effects.length > 0) journal.whenCommitted(() => this.#perform(outbox))
      if (asker === undefined) return
      if (outcome === 'deferred') this.#follow(asker, (result as DeferredReply<unknown>).promise)
      else if (!recorded) this.#answerInTurn(asker, outcome, value)
    } catch (error) {
      const { runtime, pid, label } = this.tenure.actor
      if (asker === undefined) {
        runtime.log.error({ pid, label, err: error }, "dropped a change of a leader's state")
      } else if (journal.full) this.#send(asker, 0, 'rejected', encodeValue(portable(error)))
      else this.#answerInTurn(asker, 'rejected', portable(error))
      if (outbox.unrelated !== undefined) this.tenure.post(outbox.unrelated)
    }
  }

  /** False if there was nothing to record. */
  #record(draft: object | undefined, outbox: Outbox, receipt: Receipt | undefined): boolean {
    const before = this.#recorded
    const change: DraftResult =
      draft === undefined ? { state: before.state, patches: [] } : closeDraft(draft)
    const { state } = change
    const members = draft === undefined ? before.members : this.members
    const { effects, broadcasts } = outbox
    const news = members === before.members ? undefined : members
    const moves = state === before.state ? [] : this.#blindSpots.movesBetween(before.state, state)
    const changed = moves.length === 0 ? change.patches : [...change.patches, ...moves]
    if (changed.length + effects.length + broadcasts.length === 0 && !news) return false
    // The first record has the whole state, since nodes may differ in their `initial`.
    const whole = this.#journal.empty || changed.length > MOST_PATCHES || !changed.every(isFaithful)
    const patches = whole ? replacement(state) : changed
    let record: LogRecord = [patches, broadcasts, receipt, news]
    let bytes = mostBytesOf(record)
    let bound = this.#bound + (changed.length === 0 ? 0 : bytes)
    if (bound > LARGEST_STATE) {
      bound = encodeValue(state, 'state').length
      checkStateSize(bound)
    }
    if (bytes > LARGEST_COMMIT) {
      record = [replacement(state), broadcasts, receipt, news]
      bytes = mostBytesOf(record)
    }
    if (bytes > LARGEST_COMMIT) {
      const limit = `${Math.floor(LARGEST_COMMIT)} bytes, but have ${bytes}`
      const message = `a change, its broadcasts and its result may together have ${limit}`
      throw new RookeryError('tooLarge', message)
    }
    const growth = this.#refusable ? this.#admission.admit(before.state, state, changed) : 0
    const immutable = !change.hasHoles && record[0].every(({ value }) => isImmutable(value))
    const applied = immutable ? record[0] : this.#copy(record[0])
    const after = immutable ? state : applyPatches(before.state, applied)
    if (!immutable || broadcasts.length > 0 || !isImmutable(receipt?.[3]))
      record = this.#copy(record)
    this.#blindSpots.noteChange(after, applied)
    this.#bound = bound
    this.#recorded = { state: after, members }
    this.#journal.append(record, bytes, this.#blindSpots.hasMutables ? undefined : after)
    this.#admission.appended(growth)
    return true
  }

  #copy<T>(value: T): T {
    return decodeValue(encodeValue(value), this.#seat.runtime) as T
  }

  /** As if the handler had sent them itself, and not caught what that threw. */
  #perform({ effects }: Outbox): void {
    try {
      for (const effect of effects) effect()
    } catch (error) {
      this.tenure.actor.crash(error)
    }
  }

  #follow(asker: Asker, promise: PromiseLike<unknown>): void {
    Promise.resolve(promise)
      .then((value) => this.#answerInTurn(asker, 'resolved', value))
      .catch((error) => this.#answerInTurn(asker, 'rejected', portable(error)))
  }

  #answerInTurn(asker: Asker, outcome: Outcome, value: unknown): void {
    const bytes = encodeValue(value, 'result')
    this.#journal.whenCommitted((index) => this.#send(asker, index, outcome, bytes), bytes.length)
  }

  #send(
    { courier, round, number }: Asker,
    index: number,
    outcome: Outcome,
    value: Uint8Array,
  ): void {
    const answer: Answer = { type: 'answer', round, index, number, outcome, value }
    forceSend(this.#seat, courier, answer)
  }
}

/** Throws if the record cannot be stored. Only a large one is worth encoding just to measure it. */
function mostBytesOf(record: LogRecord): number {
  const most = checkValue(record, 'change') * ESTIMATE_FACTOR
  return most < MEASURED_BYTES ? most : encodeValue(record).length
}

function outcomeOf(result: unknown): [Outcome, unknown] {
  if (result instanceof DeferredReply) return ['deferred', undefined]
  return ['resolved', detach(result)]
}
