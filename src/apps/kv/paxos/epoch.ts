// A coordinator's hold on one range: an epoch that a majority has promised to it alone. From then
// on, no write of a lower epoch can reach a majority. A tenure is never resumed: after a restart, a
// change of the placement or a write whose fate is in doubt, the coordinator takes a new one.

import { type Placement, votersOf } from '../ring/ring.js'
import type { Storage } from '../storage/storage.js'
import { FENCE, type Grant, type Step } from './acceptor.js'
import { Poll, type Pollster } from './quorum.js'
import type { Canvass } from './replica-batcher.js'

export class Tenure implements Pollster {
  readonly range: number
  readonly epoch: number
  readonly placement: Placement
  readonly fence: Poll
  readonly wantsAll = true
  /** Resolves once every vote on the fence is in. */
  readonly heardByAll: Promise<void>
  state: 'fencing' | 'held' | 'over' = 'fencing'
  /** Whether the coordinator's own copy has every write of this epoch. */
  local = false
  /** Whether all replicas have the same records of lower epochs, so that none can turn up later. */
  clean = false
  /** The highest epoch of another coordinator that has been heard of. */
  rival = 0
  readonly #storage: Storage
  readonly #canvass: Canvass
  readonly #voters: readonly string[]
  readonly #waiting: (() => void)[] = []
  #heard!: () => void

  constructor(
    range: number,
    placement: Placement,
    epoch: number,
    storage: Storage,
    canvass: Canvass,
  ) {
    this.epoch = epoch
    this.placement = placement
    this.range = range
    this.#storage = storage
    this.#canvass = canvass
    this.#voters = votersOf(placement)
    this.fence = this.ask(this, FENCE)
    this.heardByAll = new Promise((resolve) => {
      this.#heard = resolve
    })
  }

  /** Calls back once it is no longer fencing. */
  await(resume: () => void): void {
    this.#waiting.push(resume)
  }

  ask(pollster: Pollster, step: Step, key?: string, record?: Buffer): Poll {
    const poll = new Poll(this.placement, this.#voters, this.#storage.member, pollster)
    this.#canvass.ask(poll, step, this, key, record)
    return poll
  }

  /** Gives way to a higher epoch, if a replica has named one. */
  heed(poll: Poll): void {
    if (poll.unanimous || poll.rival <= this.epoch) return
    this.rival = Math.max(this.rival, poll.rival)
    this.state = 'over'
  }

  decided(fence: Poll): void {
    this.rival = fence.rival
    this.local = fence.agreed.includes(this.#storage.member)
    if (this.state === 'fencing') this.state = fence.carried ? 'held' : 'over'
    for (const { time } of grantsOf(fence)) this.#storage.tally.observe(time)
    this.#compare(fence)
    for (const resume of this.#waiting.splice(0)) resume()
  }

  closed(fence: Poll): void {
    this.rival = Math.max(this.rival, fence.rival)
    this.#compare(fence)
    this.#heard()
  }

  #compare(fence: Poll): void {
    // A newcomer has no vote now, but may have higher records from when the move was joint.
    const { move, fenced } = this.placement
    if (move?.joint === false && fenced > move.began) return
    if (!fence.unanimous) return
    const copies = grantsOf(fence).map(({ digest, floor }) => `${digest} ${floor}`)
    this.clean = new Set(copies).size === 1
  }
}

function grantsOf({ votes }: Poll): Grant[] {
  return votes.filter((vote) => typeof vote === 'object') as Grant[]
}
