// Finds the peers that have gone silent, within 5 s, with O(log n) probes a second.
//
// Each second a node probes its neighbours (those 1, 2, 4, … places on in the order of names), a
// few others in rotation, every peer that is in use, and up to 24 of those whose keys it shows. A
// peer that misses a probe is suspect: the node asks all others to probe it too, and checks the
// rest of its own links, in case this is a split. Each node then judges by its own probe alone, so
// a cut link takes no other link with it, and no rumour can drop a node that answers.
//
// Time here is time awake. It stands still while this node is stalled, so a node that wakes reads
// the answers that wait for it before it suspects anyone.

const ROUND_MS = 1000
const SUSPECT_MS = 500
const FIRST_HAND_MS = 3400
/** For a probe that something else prompted. It still outlasts a stall of 2 s. */
export const SECOND_HAND_MS = 2700
const CALM_TICK_MS = 500
const ALERT_TICK_MS = 100
/** A tick that is later than this shows a stall. */
const LATE_MS = 100
/** So in a small cluster, every link is probed every second. */
const FEWEST_PROBES = 8
/** Every node may hold keys, so without a limit their probes would grow with n. */
const MOST_KEY_PROBES = 24

/** Why the loss of a peer would matter here: processes use it, or this node shows its keys. */
export type Interest = 'use' | 'keys' | 'none'

interface Probe {
  readonly sentAt: number
  readonly deadline: number
  /** Whether the others have been asked about it, by this node or by another. */
  shared: boolean
}

export interface Verdicts {
  probe: string[]
  /** To be told to all peers. */
  suspect: string[]
  silent: string[]
}

export class Suspicion {
  /** When to call `tick` next. */
  tickMs = CALM_TICK_MS
  readonly #own: string
  readonly #peers = new Set<string>()
  #ring: string[] | undefined = undefined
  readonly #probes = new Map<string, Probe>()
  #now = 0
  #nextRound = 0
  #nextSweep = 0
  #rotation = 0
  #keyRotation = 0

  constructor(own: string) {
    this.#own = own
  }

  add(name: string): void {
    this.#peers.add(name)
    this.#ring = undefined
  }

  remove(name: string): void {
    this.#peers.delete(name)
    this.#probes.delete(name)
    this.#ring = undefined
  }

  answered(name: string): void {
    this.#probes.delete(name)
  }

  isSuspect(name: string): boolean {
    const probe = this.#probes.get(name)
    return probe !== undefined && this.#now - probe.sentAt >= 2 * SUSPECT_MS
  }

  neighbours(): string[] {
    return this.#ordered().filter((_name, index) => (index & (index + 1)) === 0)
  }

  /** Another node suspects `name`, `sinceTickMs` after the last tick. Says whether to probe it. */
  rumour(name: string, sinceTickMs: number): boolean {
    if (!this.#peers.has(name)) return false
    const known = this.#probes.get(name)
    if (known !== undefined) known.shared = true
    else {
      const sentAt = this.#now + this.#awake(sinceTickMs)
      this.#probes.set(name, { sentAt, deadline: sentAt + SECOND_HAND_MS, shared: true })
    }
    return known === undefined
  }

  tick(elapsedMs: number, interest: (name: string) => Interest): Verdicts {
    const awakeMs = this.#awake(elapsedMs)
    // After a stall, the timer may come before the answers have been read.
    const suspectMs = awakeMs < elapsedMs ? 2 * SUSPECT_MS : SUSPECT_MS
    this.#now += awakeMs
    const now = this.#now
    const verdicts: Verdicts = { probe: [], suspect: [], silent: [] }
    for (const [name, probe] of this.#probes) {
      if (now >= probe.deadline) verdicts.silent.push(name)
      else if (now - probe.sentAt >= suspectMs && !probe.shared) {
        probe.shared = true
        verdicts.suspect.push(name)
      }
    }
    this.tickMs = this.#probes.size > 0 ? ALERT_TICK_MS : CALM_TICK_MS
    if (now >= this.#nextRound) {
      this.#nextRound = now + ROUND_MS
      for (const name of this.#round(interest)) this.#probe(name, FIRST_HAND_MS, verdicts)
    }
    if (verdicts.suspect.length > 0 && now >= this.#nextSweep) {
      this.#nextSweep = now + ROUND_MS
      for (const name of this.#peers) this.#probe(name, SECOND_HAND_MS, verdicts)
    }
    this.tickMs = Math.min(this.tickMs, this.#nextRound - now)
    return verdicts
  }

  #awake(elapsedMs: number): number {
    return Math.min(elapsedMs, this.tickMs + LATE_MS)
  }

  #probe(name: string, patienceMs: number, verdicts: Verdicts): void {
    if (this.#probes.has(name)) return
    this.#probes.set(name, { sentAt: this.#now, deadline: this.#now + patienceMs, shared: false })
    verdicts.probe.push(name)
  }

  #round(interest: (name: string) => Interest): Iterable<string> {
    const ring = this.#ordered()
    if (ring.length <= FEWEST_PROBES) return ring
    const chosen = new Set(this.neighbours())
    do chosen.add(ring[this.#rotation++ % ring.length] as string)
    while (chosen.size < FEWEST_PROBES)
    const holders: string[] = []
    for (const name of ring) {
      const reason = interest(name)
      if (reason === 'use') chosen.add(name)
      else if (reason === 'keys') holders.push(name)
    }
    for (let left = Math.min(holders.length, MOST_KEY_PROBES); left > 0; left--) {
      chosen.add(holders[this.#keyRotation++ % holders.length] as string)
    }
    return chosen
  }

  /** The peers by name, starting after this node. */
  #ordered(): string[] {
    if (this.#ring === undefined) {
      const names = [...this.#peers].sort()
      this.#ring = [
        ...names.filter((name) => name > this.#own),
        ...names.filter((name) => name < this.#own),
      ]
    }
    return this.#ring
  }
}
