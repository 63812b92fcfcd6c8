// A replica's side of the protocol. It promises each epoch of a range to one coordinator, and from
// then on refuses lower epochs. Whatever it answers with a promise or a write is on its disk.

import { FLOOR, PROMISED } from '../storage/range-metadata.js'
import type { Storage } from '../storage/storage.js'

export const FENCE = 0
/** Asks only whether the epoch still stands, and so needs no disk. */
export const CONFIRM = 1
export const READ = 2
export const WRITE = 3
export type Step = typeof FENCE | typeof CONFIRM | typeof READ | typeof WRITE

/** A batch is flat: step, range, the placement's `since`, epoch, key and record of each question. */
export type Questions = (number | string | Buffer | undefined)[]
const QUESTION_LENGTH = 6

/** The answer to a fence. */
export interface Grant {
  readonly digest: number
  readonly floor: number
  readonly time: number
}

/** A number refuses: it is the promised epoch that stands in the way, or one of the reasons below. */
export type Vote = null | Buffer | Grant | number
/** Its ring differs, or it is too busy. */
const NOT_NOW = 0
export const DISK_FULL = -1
/** The coordinator's own word for a replica that was not asked, because it is down. */
export const UNASKED = -2
/** Likewise, for one that was asked and did not answer. */
export const UNHEARD = -3

const MOST_REPLY_BYTES = 16 * 2 ** 20

/** Confirmations come in batches of their own, which are answered at once. */
export function answerAll(storage: Storage, questions: Questions): Vote[] | Promise<Vote[]> {
  const votes: Vote[] = []
  let bytes = 0
  for (let at = 0; at < questions.length; at += QUESTION_LENGTH) {
    const vote = bytes > MOST_REPLY_BYTES ? NOT_NOW : answer(storage, questions, at)
    if (vote instanceof Uint8Array) bytes += vote.length
    votes.push(vote)
  }
  if (questions[0] === CONFIRM) return votes
  return storage.flushed().then((stored) => (stored ? votes : votes.fill(DISK_FULL)))
}

function answer(storage: Storage, questions: Questions, at: number): Vote {
  const step = questions[at] as Step
  const range = questions[at + 1] as number
  const since = questions[at + 2] as number
  const epoch = questions[at + 3] as number
  const key = questions[at + 4] as string
  const placement = storage.holding(range)
  if (placement === undefined || since > placement.since) return NOT_NOW
  if (since < (step === FENCE ? placement.since : placement.fenced)) return NOT_NOW
  const promised = storage.mark(range, PROMISED)
  if (epoch < promised || (step === FENCE && epoch === promised)) return promised
  if (step === CONFIRM) return null
  if (storage.congested) return NOT_NOW
  // A read fences too: this replica may have missed the fence, and must take no older write now.
  storage.raise(range, PROMISED, epoch)
  if (step === FENCE) {
    const { tally } = storage
    return { digest: tally.digestOf(range), floor: storage.mark(range, FLOOR), time: tally.time }
  }
  if (step === READ) return storage.state(range, key) ?? null
  storage.merge(range, key, questions[at + 5] as Buffer)
  return null
}
