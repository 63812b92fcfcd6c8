// One seed's cluster, as its workloads and its faults see it.

import { EventEmitter } from 'node:events'
import { RookeryError } from 'rookery'
import { MIN_LEASE_MS } from '../../dist/store/embedded/state/lessor.js'

const MOMENT_MS = 2000

export class Chaos {
  /** Whether faults are still being injected. */
  injectingFaults = true
  /** The names of all nodes, also of those that have yet to join. */
  names = []
  /** The seed list that all seeds share. */
  seeds = []
  /** Whether the voters have disks. Without, the whole cluster may forget all that it knew. */
  disks = false
  /** The names of the nodes that have a disk. */
  withDisk = []
  /** The values that a node's `lease` is drawn from, and those for a `KvServer`'s `replicas`. */
  leases = []
  replicaCounts = []
  /** The names of the seed's workloads. */
  workloads = []
  /** How often each thing happened, by label. */
  counts = {}
  /** Rejects with the first failure. */
  failure = new Promise((_resolve, reject) => {
    /** Fails the seed, from anywhere. */
    this.fail = (error) => reject(typeof error === 'string' ? new Error(error) : error)
  })
  /** The loops that have not ended, each with a description. */
  loops = new Set()
  running = new Map()
  /** The names of the nodes that have ended and are not starting again yet. */
  down = new Set()
  /** The KV's ranges that depended on members which were forgotten by force: they may lose writes. */
  lossyRanges = new Set()
  #wakingAt = new WeakMap()
  #moments = new EventEmitter().setMaxListeners(0)

  constructor(sim) {
    this.sim = sim
  }

  /** The longest lease that a node of this seed may be granted. */
  get longestLease() {
    return Math.max(MIN_LEASE_MS, ...this.leases)
  }

  /** The nodes that are running now, paused ones too. */
  nodes() {
    return [...this.running.values()]
  }

  /** A paused node's view is frozen, so checks of what a node sees now leave it out. */
  isPaused(node) {
    return this.sim.elapsed() <= (this.#wakingAt.get(node) ?? -1)
  }

  pause(node, ms) {
    this.#wakingAt.set(node, Math.max(this.#wakingAt.get(node) ?? 0, this.sim.elapsed() + ms))
    this.sim.pause(node, ms)
  }

  /**
   * Runs `step(self)` over and over in a process on `node`, on average `every` ms apart, until the
   * faults stop or the process is ended. What it throws fails the seed, as does a step that hangs.
   */
  loop(node, label, every, step) {
    return node.spawn(
      async (self) => {
        const loop = { description: `${label} ${self.pid}` }
        this.loops.add(loop)
        self.signal.addEventListener('abort', () => this.loops.delete(loop))
        try {
          while (this.injectingFaults) {
            await step(self)
            await self.sleep(this.between(0, 2 * every))
          }
        } catch (error) {
          if (!self.signal.aborted) this.fail(error)
        }
        this.loops.delete(loop)
        // What it holds stays held, for the checks at the end.
        await self.sleep(Infinity)
      },
      { label },
    )
  }

  /** Gives { value } or, if `promise` rejects with one of `codes`, { code }. Else it throws. */
  async outcome(promise, ...codes) {
    try {
      return { value: await promise }
    } catch (error) {
      if (error instanceof RookeryError && codes.includes(error.code)) return { code: error.code }
      throw error
    }
  }

  /** Says that `node` has come to a moment at which a fault would hurt most. */
  reached(moment, node) {
    this.#moments.emit(moment, node)
  }

  /** Resolves with the next node that reaches `moment`, or with nothing if none does so soon. */
  next(moment) {
    const reached = new Promise((resolve) => this.#moments.once(moment, resolve))
    return Promise.race([reached, this.sim.advance(MOMENT_MS)])
  }

  /** The totals are printed after a sweep, to show that the work and its rare cases do happen. */
  count(label, by = 1) {
    this.counts[label] = (this.counts[label] ?? 0) + by
  }

  chance(probability) {
    return this.sim.random() < probability
  }

  /** A whole number, with both ends included. */
  between(min, max) {
    return min + Math.floor(this.sim.random() * (max - min + 1))
  }

  pick(items) {
    return items[this.between(0, items.length - 1)]
  }

  shuffled(items) {
    const keyed = items.map((item) => ({ item, key: this.sim.random() }))
    return keyed.sort((a, b) => a.key - b.key).map(({ item }) => item)
  }
}
