// A replica's side of the protocol. It promises each epoch of a range to one coordinator, and from
// then on refuses lower epochs. Whatever it answers with a promise or a write is on its disk.

import { FLOOR, PROMISED } from '../storage/range-metadata.js'
import type { Storage } from '../storage/storage.js'

export const PREPARE = 0
/** Asks only whether the epoch still stands, and so needs no disk. */
export const CONFIRM = 1
export const READ = 2
export const ACCEPT = 3
export type AcceptorStep = typeof PREPARE | typeof CONFIRM | typeof READ | typeof ACCEPT

/** A batch is flat: step, range, the placement's `since`, epoch, key and record of each question. */
export type AcceptorRequests = (number | string | Buffer | undefined)[]
const FIELDS_PER_REQUEST = 6

/** The answer to a prepare. */
export interface PromiseReply {
  readonly digest: number
  readonly floor: number
  readonly time: number
}

/** A number refuses: it is the promised epoch that stands in the way, or one of the reasons below. */
export type Vote = null | Buffer | PromiseReply | number
/** Its ring differs, or it is too busy. */
const UNAVAILABLE = 0
export const DISK_FULL = -1
/** The coordinator's own word for a replica that was not asked, because it is down. */
export const NOT_SENT = -2
/** Likewise, for one that was asked and did not answer. */
export const NO_REPLY = -3

const MOST_REPLY_BYTES = 16 * 2 ** 20

/** Confirmations come in batches of their own, which are answered at once. */
export function voteOnAll(storage: Storage, requests: AcceptorRequests): Vote[] | Promise<Vote[]> {
  const votes: Vote[] = []
  let bytes = 0
  for (let at = 0; at < requests.length; at += FIELDS_PER_REQUEST) {
    const vote = bytes > MOST_REPLY_BYTES ? UNAVAILABLE : answer(storage, requests, at)
    if (vote instanceof Uint8Array) bytes += vote.length
    votes.push(vote)
  }
  if (requests[0] === CONFIRM) return votes
  return storage.flushed().then((stored) => (stored ? votes : votes.fill(DISK_FULL)))
}

function answer(storage: Storage, requests: AcceptorRequests, at: number): Vote {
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
  // A read fences too: this replica may have missed the prepare, and must take no older write now.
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
