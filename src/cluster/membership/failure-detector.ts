// A failure detector after SWIM. It finds a silent peer within 5 s, with O(log n) probes a second.
//
// In each protocol period a node probes its neighbours (the peers 1, 2, 4, … places after it in
// name order), a few others round-robin, every peer in use, and up to 24 peers whose registrations
// it has. A peer that misses a probe is suspected: the node asks all others to probe it too, and
// probes all its own peers in case of a partition. Unlike in SWIM, a node declares a peer failed
// only when its own probe times out. So a cut link takes down no other link, and gossip cannot
// remove a peer that answers.
//
// The detector's clock stops while this node is stalled (Lifeguard calls this local health), so a
// node that resumes reads the pending acks before it suspects anyone.

const PROTOCOL_PERIOD_MS = 1000
const SUSPECT_MS = 500
const PROBE_TIMEOUT_MS = 3400
/** The timeout of a probe that follows up a suspicion or a conflict. It outlasts a stall of 2 s. */
export const FOLLOW_UP_TIMEOUT_MS = 2700
const IDLE_POLL_MS = 500
const PROBING_POLL_MS = 100
/** A `poll` that is more than this late means that this node was stalled. */
const LATE_MS = 100
/** The fewest probes in a period, so that in a small cluster every peer is probed every second. */
const MIN_PROBES = 8
/** Every peer may have registrations, so without this cap the probes would grow with n. */
const MAX_HOLDER_PROBES = 24

/** Why a peer's failure matters here: processes use it, or this node has its registrations. */
export type Interest = 'use' | 'registrations' | 'none'

interface Probe {
  readonly sentAt: number
  readonly deadline: number
  /** Whether a suspicion of this peer has been gossiped, by this node or by another. */
  gossiped: boolean
}

interface ProbeActions {
  probe: string[]
  /** Newly suspected peers, to gossip to all the others. */
  suspect: string[]
  failed: string[]
}

export class FailureDetector {
  /** How long to wait before the next `poll`. */
  pollMs = IDLE_POLL_MS
  readonly #own: string
  readonly #peers = new Set<string>()
  #sorted: string[] | undefined = undefined
  readonly #probes = new Map<string, Probe>()
  #now = 0
  #nextPeriod = 0
  #nextSweep = 0
  #cursor = 0
  #holderCursor = 0

  constructor(own: string) {
    this.#own = own
  }

  add(name: string): void {
    this.#peers.add(name)
    this.#sorted = undefined
  }

  remove(name: string): void {
    this.#peers.delete(name)
    this.#probes.delete(name)
    this.#sorted = undefined
  }

  acked(name: string): void {
    this.#probes.delete(name)
  }

  isSuspect(name: string): boolean {
    const probe = this.#probes.get(name)
    return probe !== undefined && this.#now - probe.sentAt >= 2 * SUSPECT_MS
  }

  neighbours(): string[] {
    return this.#ordered().filter((_name, index) => (index & (index + 1)) === 0)
  }

  /** Handles another node's suspicion of `name`. Returns whether to probe `name` now. */
  suspectedByPeer(name: string, sincePollMs: number): boolean {
    if (!this.#peers.has(name)) return false
    const known = this.#probes.get(name)
    if (known !== undefined) known.gossiped = true
    else {
      const sentAt = this.#now + this.#withoutStall(sincePollMs)
      this.#probes.set(name, { sentAt, deadline: sentAt + FOLLOW_UP_TIMEOUT_MS, gossiped: true })
    }
    return known === undefined
  }

  poll(elapsedMs: number, interest: (name: string) => Interest): ProbeActions {
    const runningMs = this.#withoutStall(elapsedMs)
    // After a stall, the timer may fire before the pending acks have been read.
    const suspectMs = runningMs < elapsedMs ? 2 * SUSPECT_MS : SUSPECT_MS
    this.#now += runningMs
    const now = this.#now
    const actions: ProbeActions = { probe: [], suspect: [], failed: [] }
    for (const [name, probe] of this.#probes) {
      if (now >= probe.deadline) actions.failed.push(name)
      else if (now - probe.sentAt >= suspectMs && !probe.gossiped) {
        probe.gossiped = true
        actions.suspect.push(name)
      }
    }
    this.pollMs = this.#probes.size > 0 ? PROBING_POLL_MS : IDLE_POLL_MS
    if (now >= this.#nextPeriod) {
      this.#nextPeriod = now + PROTOCOL_PERIOD_MS
      for (const name of this.#probeTargets(interest)) this.#probe(name, PROBE_TIMEOUT_MS, actions)
    }
    if (actions.suspect.length > 0 && now >= this.#nextSweep) {
      this.#nextSweep = now + PROTOCOL_PERIOD_MS
      for (const name of this.#peers) this.#probe(name, FOLLOW_UP_TIMEOUT_MS, actions)
    }
    this.pollMs = Math.min(this.pollMs, this.#nextPeriod - now)
    return actions
  }

  #withoutStall(elapsedMs: number): number {
    return Math.min(elapsedMs, this.pollMs + LATE_MS)
  }

  #probe(name: string, timeoutMs: number, actions: ProbeActions): void {
    if (this.#probes.has(name)) return
    this.#probes.set(name, { sentAt: this.#now, deadline: this.#now + timeoutMs, gossiped: false })
    actions.probe.push(name)
  }

  #probeTargets(interest: (name: string) => Interest): Iterable<string> {
    const peers = this.#ordered()
    if (peers.length <= MIN_PROBES) return peers
    const chosen = new Set(this.neighbours())
    do chosen.add(peers[this.#cursor++ % peers.length] as string)
    while (chosen.size < MIN_PROBES)
    const holders: string[] = []
    for (const name of peers) {
      const reason = interest(name)
      if (reason === 'use') chosen.add(name)
      else if (reason === 'registrations') holders.push(name)
    }
    for (let left = Math.min(holders.length, MAX_HOLDER_PROBES); left > 0; left--) {
      chosen.add(holders[this.#holderCursor++ % holders.length] as string)
    }
    return chosen
  }

  /** The peers by name, starting after this node. */
  #ordered(): string[] {
    if (this.#sorted === undefined) {
      const names = [...this.#peers].sort()
      const earlier = names.filter((name) => name < this.#own)
      this.#sorted = [...names.filter((name) => name > this.#own), ...earlier]
    }
    return this.#sorted
  }
}
