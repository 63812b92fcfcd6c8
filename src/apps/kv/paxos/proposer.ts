// The requests that waited for one key, carried out together. A key has one turn at a time.
//
// A turn finds the key's state, runs its requests on that, and answers once a majority has stored
// the result, or has confirmed the epoch if there is nothing to store. The coordinator's own copy is
// the state if it was written in this tenure, or if the tenure is clean. Otherwise the state is the
// highest record of a majority, and is rewritten under this epoch before anyone is told of it: a
// higher one may lie on a replica that was not heard, and must never win after that.

import { effectOf } from '../requests.js'
import {
  contentOf,
  epochOf,
  isSameWrite,
  makeRecord,
  prevails,
  rewritten,
  supersedes,
  timeOf,
  valueIn,
} from '../storage/record.js'
import { CONFIRM, DISK_FULL, READ, WRITE } from './acceptor.js'
import type { Coordinator } from './coordinator.js'
import type { Tenure } from './epoch.js'
import type { Operation } from './pending-request.js'
import type { Poll, Pollster } from './quorum.js'

const LONGEST_BACKOFF_MS = 200

export class Turn implements Pollster {
  /** The requests that came since it began. */
  readonly next: Operation[] = []
  /** The latest one. */
  poll: Poll | undefined = undefined
  readonly #coordinator: Coordinator
  readonly #key: string
  readonly #range: number
  readonly #operations: Operation[]
  #tenure!: Tenure
  #step: typeof READ | typeof WRITE | typeof CONFIRM = READ
  /** What its requests wrote, once that has been sent, and how often it has. */
  #proposal: Buffer | undefined = undefined
  #sendings = 0
  #failures = 0

  constructor(coordinator: Coordinator, operations: Operation[]) {
    const { key, range } = (operations[0] as Operation).request
    this.#coordinator = coordinator
    this.#key = key
    this.#range = range
    this.#operations = operations
  }

  get wantsAll(): boolean {
    return this.#failures > 0 || this.#operations.some(({ request }) => request.level === 'ALL')
  }

  attempt(): void {
    if (this.#operations.every(isDone)) {
      this.#coordinator.release(this.#key, this)
      return
    }
    const tenure = this.#coordinator.tenureOf(this.#range)
    this.#tenure = tenure
    if (tenure.state === 'fencing') {
      this.poll = tenure.fence
      tenure.await(() => (tenure.state === 'held' ? this.attempt() : this.#retry()))
    } else if (this.#proposal !== undefined) this.#ask(READ)
    else if (this.#operations.every(isBlind)) this.#run(undefined, true)
    else {
      const own = this.#coordinator.storage.state(this.#range, this.#key)
      const current = tenure.clean || (own !== undefined && epochOf(own) === tenure.epoch)
      if (tenure.local && current) this.#run(own, true)
      else this.#ask(READ)
    }
  }

  decided(poll: Poll): void {
    const tenure = this.#tenure
    const { storage } = this.#coordinator
    tenure.heed(poll)
    // The own copy would no longer tell what a majority has.
    const inDoubt = !poll.carried || (tenure.local && !poll.agreed.includes(storage.member))
    if (this.#step === WRITE && inDoubt) tenure.state = 'over'
    if (!poll.carried) this.#retry()
    else if (this.#step !== READ) this.#conclude()
    else if (tenure.state !== 'held') this.#retry()
    else this.#resume(highestOf(poll))
  }

  closed(poll: Poll): void {
    if (poll !== this.poll) return
    this.#tenure.heed(poll)
    if (this.#step === READ) return
    if (poll.carried) {
      for (const operation of this.#operations) {
        if (operation.done || !operation.decided) continue
        if (poll.unanimous) operation.finish(operation.answer)
        else this.#coordinator.resubmit(operation, poll)
      }
    } else if (this.#step === WRITE && poll.fruitless && this.#sendings === 1) {
      this.#proposal = undefined
      for (const operation of this.#operations) operation.wrote &&= operation.decided
    }
  }

  /** Goes on from the state that a majority has. */
  #resume(found: Buffer | undefined): void {
    const proposal = this.#proposal
    if (proposal !== undefined && found !== undefined && isSameWrite(found, proposal)) {
      this.#sendings++
      this.#ask(WRITE, rewritten(found, this.#tenure.epoch))
      return
    }
    this.#proposal = undefined
    for (const operation of this.#operations) {
      if (operation.wrote && !operation.decided) {
        operation.giveUp('another coordinator took the key over before a majority had answered')
      }
    }
    this.#run(found, false)
  }

  #run(found: Buffer | undefined, settled: boolean): void {
    const { storage, runtime } = this.#coordinator
    const { epoch } = this.#tenure
    let state = this.#sharing(found, storage.unshared(this.#range, this.#key))
    let spread = !settled
    let wrote = false
    for (const operation of this.#operations) {
      const { request } = operation
      if (operation.done) continue
      if (operation.decided) {
        spread ||= operation.wrote
        continue
      }
      if (request.kind === 'share') state = this.#sharing(state, request.value)
      const { answer, write } = effectOf(request, valueIn(state), runtime)
      operation.answer = answer
      if (write === undefined) continue
      if (state !== undefined) storage.tally.observe(timeOf(state))
      state = makeRecord(epoch, storage.nextTime(), write)
      operation.wrote = true
      wrote = true
    }
    if (wrote) {
      this.#proposal = state
      this.#sendings = 1
    }
    if (state !== found) this.#ask(WRITE, state)
    else if (spread) this.#ask(WRITE, rewritten(found, epoch))
    else this.#ask(CONFIRM)
  }

  /** A write at ONE keeps its time, so that sharing it a second time changes nothing. */
  #sharing(state: Buffer | undefined, unshared: Buffer | undefined): Buffer | undefined {
    if (unshared === undefined || !prevails(unshared, state)) return state
    return makeRecord(this.#tenure.epoch, timeOf(unshared), contentOf(unshared))
  }

  #ask(step: typeof READ | typeof WRITE | typeof CONFIRM, record?: Buffer): void {
    this.#step = step
    // A later put in this tenure must outrank it, also if the own copy does not take it.
    if (record !== undefined) this.#coordinator.storage.tally.observe(timeOf(record))
    this.poll = this.#tenure.ask(this, step, step === CONFIRM ? '' : this.#key, record)
  }

  /** Requests at ALL wait for the remaining votes, but do not hold the key meanwhile. */
  #conclude(): void {
    for (const operation of this.#operations) {
      operation.decided = true
      operation.poll = this.poll
      if (operation.request.level !== 'ALL') operation.finish(operation.answer)
    }
    this.#coordinator.release(this.#key, this)
  }

  #retry(): void {
    const poll = this.poll as Poll
    const full = poll.votes.includes(DISK_FULL)
    const ceiling = Math.min(2 ** this.#failures++, LONGEST_BACKOFF_MS)
    this.#coordinator.later(full ? LONGEST_BACKOFF_MS : ceiling, () => {
      if (full) this.#refuseWrites(poll)
      this.attempt()
    })
  }

  #refuseWrites(poll: Poll): void {
    for (const operation of this.#operations) {
      if (operation.request.kind !== 'get') operation.refuse(poll)
    }
  }
}

function isDone({ done }: Operation): boolean {
  return done
}

/** Whether it does the same whatever the key holds. */
function isBlind({ request, decided }: Operation): boolean {
  return request.kind === 'put' && !decided
}

function highestOf({ votes }: Poll): Buffer | undefined {
  let highest: Buffer | undefined
  for (const vote of votes) {
    if (vote instanceof Uint8Array && supersedes(vote, highest)) highest = vote
  }
  return highest
}
