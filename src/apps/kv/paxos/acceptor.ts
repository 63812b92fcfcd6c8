// The Paxos acceptor, which every replica runs. It promises each epoch of a range to one
// coordinator, and from then on refuses lower epochs. It sends a promise, or confirms an accept,
// only once that is on its disk. The numbers of the steps and votes are part of the wire format.

import { FLOOR, PROMISED } from '../storage/range-metadata.js'
import type { Storage } from '../storage/storage.js'

/** Paxos phase 1, for a whole range. */
export const PREPARE = 0
/** Checks only that no higher epoch has been promised, and so needs no sync. */
export const CONFIRM = 1
/** Returns a key's record. */
export const READ = 2
/** Paxos phase 2: stores a key's record. */
export const ACCEPT = 3
export type AcceptorStep = typeof PREPARE | typeof CONFIRM | typeof READ | typeof ACCEPT

/** A flat batch. Each request is a step, range, placement's `since`, epoch, key and record. */
export type AcceptorRequests = (number | string | Buffer | undefined)[]
const FIELDS_PER_REQUEST = 6

/** The promise that answers a PREPARE: the range's digest and floor, and the acceptor's clock. */
export interface PromiseReply {
  readonly digest: number
  readonly floor: number
  readonly time: number
}

/** A number is a refusal: the promised epoch that is in the way, or one of the reasons below. */
export type AcceptorVote = null | Buffer | PromiseReply | number
/** The acceptor has another placement of the range, or too many unflushed writes. */
const UNAVAILABLE = 0
export const DISK_FULL = -1
/** Recorded by the coordinator for a replica that was not asked, because it is unreachable. */
export const NOT_SENT = -2
/** Recorded by the coordinator for a replica that was asked and did not reply. */
export const NO_REPLY = -3

const MOST_REPLY_BYTES = 16 * 2 ** 20

/** CONFIRM requests come in batches of their own, which are answered without waiting for the disk. */
export function voteOnAll(
  storage: Storage,
  requests: AcceptorRequests,
): AcceptorVote[] | Promise<AcceptorVote[]> {
  const votes: AcceptorVote[] = []
  let bytes = 0
  for (let at = 0; at < requests.length; at += FIELDS_PER_REQUEST) {
    const vote = bytes > MOST_REPLY_BYTES ? UNAVAILABLE : answer(storage, requests, at)
    if (vote instanceof Uint8Array) bytes += vote.length
    votes.push(vote)
  }
  if (requests[0] === CONFIRM) return votes
  return storage.flushed().then((stored) => (stored ? votes : votes.fill(DISK_FULL)))
}

function answer(storage: Storage, requests: AcceptorRequests, at: number): AcceptorVote {
  const step = requests[at] as AcceptorStep
  const range = requests[at + 1] as number
  const since = requests[at + 2] as number
  const epoch = requests[at + 3] as number
  const key = requests[at + 4] as string
  const placement = storage.heldPlacement(range)
  if (placement === undefined || since > placement.since) return UNAVAILABLE
  if (since < (step === PREPARE ? placement.since : placement.fenced)) return UNAVAILABLE
  const promised = storage.metadata(range, PROMISED)
  if (epoch < promised || (step === PREPARE && epoch === promised)) return promised
  if (step === CONFIRM) return null
  if (storage.congested) return UNAVAILABLE
  // Every step promises its epoch: this replica may have missed the PREPARE, and must accept no
  // write of a lower epoch once it has been read.
  storage.raise(range, PROMISED, epoch)
  if (step === PREPARE) {
    const { digests } = storage
    return {
      digest: digests.digestOf(range),
      floor: storage.metadata(range, FLOOR),
      time: digests.time,
    }
  }
  if (step === READ) return storage.state(range, key) ?? null
  storage.merge(range, key, requests[at + 5] as Buffer)
  return null
}
