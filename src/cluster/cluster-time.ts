// Cluster time: the time on which a majority of the visible members' wall clocks agree, to within a
// second. A minority of wrong clocks does not move it. Without such a majority, the last agreed time
// goes on by the monotonic clock, and a node that knows none uses its own wall clock.
//
// Each node measures the clock of each visible peer by Cristian's algorithm, and keeps it as an
// offset from its own monotonic clock. It measures when they connect, when either wall clock has
// jumped, and otherwise one peer every 30 s, which follows drift. So an idle node's traffic does not
// grow with the cluster. A member that is down, or of a release without this protocol, counts
// towards the size of a majority and agrees with nobody.

import type { Actor } from '../actor/actor.js'
import { after } from '../actor/callbacks.js'
import type { Runtime } from '../actor/runtime.js'
import { isBoolean, isCount, isFiniteNumber, objectOf, taggedUnion } from '../codec/schema.js'
import { damaged } from '../codec/tokens.js'
import type { Clock } from '../env/env.js'
import { type Channel, type Peer, Peers } from './peers.js'

/** Two clocks agree if they are no further apart than this. */
export const CLOCK_TOLERANCE_MS = 1000
/** A measurement errs by at most half its round trip, so with this limit two right clocks agree. */
const LONGEST_ROUND_TRIP_MS = CLOCK_TOLERANCE_MS
/** The wall clock has jumped once it has moved this far against the monotonic clock. */
const JUMP_MS = 250
const CHECK_MS = 1000
const REFRESH_MS = 30_000
const PROBES_PER_CHECK = 4

type Message =
  /** With `jumped`, the receiver's measurement of the sender's clock no longer holds. */
  | { type: 'probe'; sentAt: number; jumped: boolean }
  | { type: 'time'; sentAt: number; time: number; members: number }

const isMessage = taggedUnion('type', {
  probe: objectOf({ sentAt: isFiniteNumber, jumped: isBoolean }),
  time: objectOf({ sentAt: isFiniteNumber, time: isFiniteNumber, members: isCount }),
})

interface Measurement {
  /** The peer's wall clock minus this node's monotonic clock. */
  readonly offset: number
  readonly takenAt: number
  /** How many members the peer knew of. */
  readonly members: number
}

export class ClusterTime {
  readonly #clock: Clock
  readonly #peers: Peers
  readonly #voters: () => readonly string[]
  /** The connected peers that take part, hidden ones too. */
  readonly #connected = new Set<Peer>()
  /** The visible peers' measurements, in the order in which they will be repeated. */
  readonly #measurements = new Map<Peer, Measurement>()
  /** The peers to measure at the next checks. */
  readonly #toProbe = new Set<Peer>()
  #channel: Channel<Message> | undefined
  /** The last agreed time minus the monotonic clock. */
  #agreedOffset: number | undefined
  #hasMajority = false
  /** When the two fields above must be computed again. */
  #updateAt = 0
  /** The offset of this node's wall clock, as its peers know it. */
  #announcedOffset = 0
  #refreshAt = 0

  /** The store's `voters` count as members for ever, though gossip forgets one that stays down. */
  constructor(runtime: Runtime, voters: () => readonly string[]) {
    this.#clock = runtime.env.clock
    this.#peers = runtime.service(Peers)
    this.#voters = voters
  }

  /** In milliseconds since 1970. Like a wall clock, it may step in either direction. */
  now(): number {
    this.#update()
    if (this.#agreedOffset === undefined) return this.#clock.now()
    return Math.round(this.#clock.monotonic() + this.#agreedOffset)
  }

  /** While no majority agrees: the peers whose wall clocks disagree with this node's. */
  disagreeingPeers(): string[] {
    this.#update()
    if (this.#hasMajority) return []
    const own = this.#ownOffset()
    return [...this.#measurements]
      .filter(([, { offset }]) => Math.abs(offset - own) > CLOCK_TOLERANCE_MS)
      .map(([{ name }]) => name)
  }

  /** Takes part in the protocol until `owner` ends. A node without peers sets no timer. */
  open(owner: Actor): void {
    let checking = false
    const check = (): void => {
      this.#check()
      checking = this.#connected.size > 0
      if (checking) after(owner, CHECK_MS, check)
    }
    this.#channel = this.#peers.open<Message>(owner, 'time', 'control', {
      up: (peer) => {
        if (!checking) {
          checking = true
          this.#announcedOffset = this.#ownOffset()
          after(owner, CHECK_MS, check)
        }
        this.#connected.add(peer)
        this.#measureAnew(peer)
      },
      down: (peer) => this.#remove(peer),
      message: (peer, message) => this.#receive(peer, message),
    })
    const onExit = (): void => {
      for (const peer of this.#connected) this.#remove(peer)
    }
    owner.addExitHook({ onExit })
  }

  #check(): void {
    const now = this.#clock.monotonic()
    const offset = this.#ownOffset()
    if (Math.abs(offset - this.#announcedOffset) > JUMP_MS) {
      this.#announcedOffset = offset
      // It may be the monotonic clock that is off, as after a suspend, and with it every measurement.
      for (const peer of this.#connected) this.#measureAnew(peer, true)
    }
    const [first] = this.#measurements
    if (first !== undefined && now >= Math.max(this.#refreshAt, first[1].takenAt + REFRESH_MS)) {
      const [peer, measurement] = first
      this.#refreshAt = now + REFRESH_MS
      this.#toProbe.add(peer)
      // The peer goes last now, since one that never answers in time would stay first for ever.
      this.#measurements.delete(peer)
      this.#measurements.set(peer, measurement)
    }
    for (const peer of [...this.#toProbe].slice(0, PROBES_PER_CHECK)) this.#probe(peer, false)
    this.#update()
  }

  #measureAnew(peer: Peer, jumped = false): void {
    this.#discardMeasurement(peer)
    if (!peer.hidden || jumped) this.#probe(peer, jumped)
  }

  #probe(peer: Peer, jumped: boolean): void {
    this.#toProbe.delete(peer)
    this.#channel?.send(peer, { type: 'probe', sentAt: this.#clock.monotonic(), jumped })
  }

  #receive(peer: Peer, message: Message): void {
    if (!isMessage(message)) throw damaged('a probe of the clock, or its answer')
    const { sentAt } = message
    if (message.type === 'probe') {
      const time = this.#clock.now()
      this.#channel?.send(peer, { type: 'time', sentAt, time, members: this.#countMembers() })
      if (message.jumped) this.#measureAnew(peer)
    } else if (!peer.hidden) {
      const takenAt = this.#clock.monotonic()
      if (takenAt - sentAt > LONGEST_ROUND_TRIP_MS) {
        this.#toProbe.add(peer)
        return
      }
      this.#discardMeasurement(peer)
      const offset = message.time - (sentAt + takenAt) / 2
      this.#measurements.set(peer, { offset, takenAt, members: message.members })
    }
  }

  #remove(peer: Peer): void {
    this.#connected.delete(peer)
    this.#toProbe.delete(peer)
    this.#discardMeasurement(peer)
  }

  #discardMeasurement(peer: Peer): void {
    this.#measurements.delete(peer)
    this.#updateAt = 0
  }

  #update(): void {
    const now = this.#clock.monotonic()
    if (now < this.#updateAt) return
    const measurements = [...this.#measurements.values()]
    // A node that joins one side of a partition learns from gossip only the members on that side.
    const members = Math.max(this.#countMembers(), ...measurements.map((each) => each.members))
    const offsets = measurements.map(({ offset }) => offset)
    const { hidden } = this.#peers.own
    if (!hidden) offsets.push(this.#ownOffset())
    const agreed = majorityOffset(offsets, members)
    // A node that is alone follows its wall clock, and brings no agreed time to a cluster it joins.
    const alone = !hidden && members === 1
    this.#hasMajority = !alone && agreed !== undefined
    this.#agreedOffset = alone ? undefined : (agreed ?? this.#agreedOffset)
    // No event tells that the members have become fewer, which may make a majority.
    this.#updateAt = this.#hasMajority ? Number.POSITIVE_INFINITY : now + CHECK_MS
  }

  #countMembers(): number {
    const present = this.#peers.members().flatMap(({ name, left }) => (left ? [] : name))
    return new Set([...present, ...this.#voters()]).size
  }

  #ownOffset(): number {
    return this.#clock.now() - this.#clock.monotonic()
  }
}

/**
 * The median of the largest group of offsets that agree, if that group is a majority of `members`.
 * A tie goes to the earlier time, so that nothing falls due early.
 */
function majorityOffset(offsets: readonly number[], members: number): number | undefined {
  const sorted = offsets.toSorted((a, b) => a - b)
  let largest = { first: 0, size: 0 }
  let first = 0
  for (const [last, offset] of sorted.entries()) {
    while (offset - (sorted[first] as number) > CLOCK_TOLERANCE_MS) first++
    if (last - first + 1 > largest.size) largest = { first, size: last - first + 1 }
  }
  return 2 * largest.size > members ? sorted[largest.first + ((largest.size - 1) >> 1)] : undefined
}
