// Paxos phase 2 for a batch of requests to one key. A key has one proposer at a time.
//
// A proposer finds the key's state, applies its requests to it, and answers once a quorum has
// accepted the result. If there is nothing to write, a quorum only confirms the epoch.
//
// The coordinator's own record is the state if it was written under this epoch, or if the replicas
// were in sync when they promised. Otherwise the state is the highest record of a quorum. That
// record is written back under this epoch before any client sees it (read repair), because a
// replica outside the quorum may have a higher record, which must never win afterwards.

import { effectOf } from '../requests.js'
import {
  contentOf,
  epochOf,
  hintWins,
  isSameWrite,
  makeRecord,
  rewritten,
  supersedes,
  timeOf,
  valueIn,
} from '../storage/record.js'
import { ACCEPT, CONFIRM, DISK_FULL, READ } from './acceptor.js'
import type { KvCoordinator } from './coordinator.js'
import type { Epoch } from './epoch.js'
import type { PendingRequest } from './pending-request.js'
import type { QuorumRound, RoundListener } from './quorum.js'

const LONGEST_BACKOFF_MS = 200

export class Proposer implements RoundListener {
  /** The requests that arrived after this proposer began. The key's next proposer takes them. */
  readonly next: PendingRequest[] = []
  /** The latest round. */
  round: QuorumRound | undefined = undefined
  readonly #coordinator: KvCoordinator
  readonly #key: string
  readonly #range: number
  readonly #batch: PendingRequest[]
  #epoch!: Epoch
  #step: typeof READ | typeof ACCEPT | typeof CONFIRM = READ
  /** The record that the batch wrote, once it has been sent in an ACCEPT. */
  #proposal: Buffer | undefined = undefined
  #sendCount = 0
  #failures = 0

  constructor(coordinator: KvCoordinator, batch: PendingRequest[]) {
    const { key, range } = (batch[0] as PendingRequest).request
    this.#coordinator = coordinator
    this.#key = key
    this.#range = range
    this.#batch = batch
  }

  get wantsAll(): boolean {
    return this.#failures > 0 || this.#batch.some(({ request }) => request.level === 'ALL')
  }

  attempt(): void {
    if (this.#batch.every(({ done }) => done)) {
      this.#coordinator.release(this.#key, this)
      return
    }
    const epoch = this.#coordinator.epochFor(this.#range)
    this.#epoch = epoch
    if (epoch.state === 'preparing') {
      this.round = epoch.prepare
      epoch.onPrepared(() => (epoch.state === 'active' ? this.attempt() : this.#retry()))
    } else if (this.#proposal !== undefined) this.#send(READ)
    else if (this.#batch.every(isBlind)) this.#run(undefined, true)
    else {
      const own = this.#coordinator.replica.storage.state(this.#range, this.#key)
      const current = epoch.replicasInSync || (own !== undefined && epochOf(own) === epoch.number)
      if (epoch.hasLocalCopy && current) this.#run(own, true)
      else this.#send(READ)
    }
  }

  decided(round: QuorumRound): void {
    const epoch = this.#epoch
    const { storage } = this.#coordinator.replica
    epoch.endIfSuperseded(round)
    // After a failed ACCEPT, or one that its own replica missed, the coordinator's record may
    // differ from the quorum's. It must not read from that record under this epoch.
    const inDoubt = !round.reached || (epoch.hasLocalCopy && !round.agreed.includes(storage.member))
    if (this.#step === ACCEPT && inDoubt) epoch.state = 'ended'
    if (!round.reached) this.#retry()
    else if (this.#step !== READ) this.#conclude()
    else if (epoch.state !== 'active') this.#retry()
    else this.#resume(highestOf(round))
  }

  closed(round: QuorumRound): void {
    if (round !== this.round) return
    this.#epoch.endIfSuperseded(round)
    if (this.#step === READ) return
    if (round.reached) {
      for (const pending of this.#batch) {
        if (pending.done || !pending.decided) continue
        if (round.unanimous) pending.finish(pending.answer)
        else this.#coordinator.resubmit(pending, round)
      }
    } else if (this.#step === ACCEPT && round.noneApplied && this.#sendCount === 1) {
      // The only ACCEPT of this write reached no disk, so the write has certainly not happened.
      this.#proposal = undefined
      for (const pending of this.#batch) pending.wrote &&= pending.decided
    }
  }

  /** Continues after a READ. If that found this batch's own write, the batch is not applied again. */
  #resume(found: Buffer | undefined): void {
    const proposal = this.#proposal
    if (proposal !== undefined && found !== undefined && isSameWrite(found, proposal)) {
      this.#sendCount++
      this.#send(ACCEPT, rewritten(found, this.#epoch.number))
      return
    }
    this.#proposal = undefined
    for (const pending of this.#batch) {
      if (pending.wrote && !pending.decided) {
        pending.giveUp('another coordinator took the key over before a majority had answered')
      }
    }
    this.#run(found, false)
  }

  /** Applies the batch to `found`. Unless that is `settled`, it is written back even if unchanged. */
  #run(found: Buffer | undefined, settled: boolean): void {
    const { storage, runtime } = this.#coordinator.replica
    const epoch = this.#epoch.number
    let state = this.#withHint(found, storage.hint(this.#range, this.#key))
    let mustWriteBack = !settled
    let wrote = false
    for (const pending of this.#batch) {
      const { request } = pending
      if (pending.done) continue
      if (pending.decided) {
        mustWriteBack ||= pending.wrote
        continue
      }
      if (request.kind === 'share') state = this.#withHint(state, request.value)
      const { answer, write } = effectOf(request, valueIn(state), runtime)
      pending.answer = answer
      if (write === undefined) continue
      if (state !== undefined) storage.digests.observe(timeOf(state))
      state = makeRecord(epoch, storage.nextTime(), write)
      pending.wrote = true
      wrote = true
    }
    if (wrote) {
      this.#proposal = state
      this.#sendCount = 1
    }
    if (state !== found) this.#send(ACCEPT, state)
    else if (mustWriteBack) this.#send(ACCEPT, rewritten(found, epoch))
    else this.#send(CONFIRM)
  }

  /** Applies a hint. It keeps its own time, so that handing it off a second time changes nothing. */
  #withHint(state: Buffer | undefined, hint: Buffer | undefined): Buffer | undefined {
    if (hint === undefined || !hintWins(hint, state)) return state
    return makeRecord(this.#epoch.number, timeOf(hint), contentOf(hint))
  }

  #send(step: typeof READ | typeof ACCEPT | typeof CONFIRM, record?: Buffer): void {
    this.#step = step
    // A later put under this epoch needs a later time, even if the local replica refuses this one.
    if (record !== undefined) this.#coordinator.replica.storage.digests.observe(timeOf(record))
    this.round = this.#epoch.send(this, step, step === CONFIRM ? '' : this.#key, record)
  }

  /** Answers the batch. Requests at ALL wait for the remaining votes, but do not block the key. */
  #conclude(): void {
    for (const pending of this.#batch) {
      pending.decided = true
      pending.round = this.round
      if (pending.request.level !== 'ALL') pending.finish(pending.answer)
    }
    this.#coordinator.release(this.#key, this)
  }

  #retry(): void {
    const round = this.round as QuorumRound
    const full = round.votes.includes(DISK_FULL)
    const ceiling = Math.min(2 ** this.#failures++, LONGEST_BACKOFF_MS)
    this.#coordinator.afterJitter(full ? LONGEST_BACKOFF_MS : ceiling, () => {
      for (const pending of this.#batch) {
        if (full && pending.request.kind !== 'get') pending.refuse(round)
      }
      this.attempt()
    })
  }
}

/** Whether the request is a blind write, which needs no read of the key first. */
function isBlind({ request, decided }: PendingRequest): boolean {
  return request.kind === 'put' && !decided
}

function highestOf({ votes }: QuorumRound): Buffer | undefined {
  let highest: Buffer | undefined
  for (const vote of votes) {
    if (vote instanceof Uint8Array && supersedes(vote, highest)) highest = vote
  }
  return highest
}
