// The memory budget: the bound on the data that every node holds in memory, which is global keys,
// groups, leader states and operations.
//
// Each node adds up what it holds, and checks a write that adds to it against the budget of the
// smallest heap among the connected, visible nodes. The check comes before the write is sent, and
// applying a write never checks, so copies stay equal whatever their heaps, on either store.
// A node that holds more than its own heap's budget tells the others, which then refuse growth too:
// they may lack the leader instances or the operations managers that fill it.

import type { Actor } from '../actor/actor.js'
import type { Runtime } from '../actor/runtime.js'
import { type Channel, type Peer, Peers } from '../cluster/peers.js'
import { expectCount } from '../codec/tokens.js'
import { RookeryError } from '../env/errors.js'
import type { Store } from './store.js'

const MIB = 1024 * 1024
/** V8's heap limit includes the young generation, which is up to this large and keeps nothing. */
const YOUNG_GENERATION_BYTES = 192 * MIB
/** The embedded store's snapshot is read back whole, and Node reads no file of 2 GiB. */
const LARGEST_STORE_BYTES = 1536 * MIB
/** The part of the budget that all nodes together may add past it, for each kind of reserve. */
const RESERVE = 1 / 16
/** From this part of the budget on, `status` warns and leaders compact their logs sooner. */
export const NEARLY_FULL = 3 / 4
const RECHECK_MS = 100
const WARN_EVERY_MS = 60_000

/** Sent when a connection opens, and when the sender goes over its budget or back under it. */
interface HeapReport {
  readonly heapBytes: number
  readonly usedBytes: number
}

interface NodeHeap {
  readonly node: string
  readonly bytes: number
}

export interface BudgetUsage {
  readonly usedBytes: number
  readonly limitBytes: number
  /** The node whose heap sets the limit. Absent if the embedded store's largest size does. */
  readonly heap: NodeHeap | undefined
}

export class Budget {
  readonly #runtime: Runtime
  readonly #store: Store
  readonly #peers: Peers
  readonly #ownHeap: NodeHeap
  readonly #ownLimit: number
  /** The last report of each connected node, hidden ones too. */
  readonly #reports = new Map<Peer, { heap: NodeHeap; usedBytes: number }>()
  #channel: Channel<HeapReport> | undefined
  #charged = 0
  /** The growth that this node has admitted, and that is not committed yet. */
  #pending = 0
  #overOwnLimit = false
  #nextWarning = Number.NEGATIVE_INFINITY
  // `#summarizeReports` sets these.
  #smallest!: NodeHeap
  #limit!: number
  #visibleNodes!: number
  #overfullPeer: BudgetUsage | undefined

  constructor(runtime: Runtime, store: Store) {
    this.#runtime = runtime
    this.#store = store
    this.#peers = runtime.service(Peers)
    this.#ownHeap = { node: this.#peers.own.name, bytes: runtime.env.heapBytes }
    this.#ownLimit = limitOf(runtime.env.heapBytes)
    this.#summarizeReports()
  }

  /** Exchanges reports with the other nodes until `owner` ends. */
  open(owner: Actor): void {
    this.#channel = this.#peers.open<HeapReport>(owner, 'budget', 'control', {
      up: (peer) => this.#channel?.send(peer, this.#report()),
      down: (peer) => {
        this.#reports.delete(peer)
        this.#summarizeReports()
      },
      message: (peer, { heapBytes, usedBytes }) => {
        const heap = { node: peer.name, bytes: expectCount(heapBytes) }
        this.#reports.set(peer, { heap, usedBytes: expectCount(usedBytes) })
        this.#summarizeReports()
        // Warns now, since loading that much data may run this node out of heap.
        if (usedBytes > this.#ownLimit) this.#warn(usageOf(this.#ownHeap, usedBytes))
      },
    })
  }

  /** Records that this node holds `bytes` more, or less if that is negative. Never refuses. */
  charge(bytes: number): void {
    this.#charged += bytes
    if (!this.#overOwnLimit && this.#used > this.#ownLimit) this.#announce(true)
  }

  /** Assumes that every other node has as much growth under way as this one. */
  fits(bytes: number): boolean {
    const growth = bytes + this.#pending * this.#visibleNodes
    const stored = this.#store.memoryBytes() ?? 0
    if (this.#overfullPeer !== undefined || stored + growth > LARGEST_STORE_BYTES) return false
    return this.#charged + stored + growth <= this.#limit
  }

  /** Throws 'overloaded' if `bytes` is growth that does not fit. */
  admit(bytes: number): void {
    if (bytes <= 0 || this.fits(bytes)) return
    const usage = this.usage()
    this.#warn(usage)
    const pending = this.#pending > 0 ? ', and more is being written' : ''
    const message = `the memory budget has no room for ${bytes} more bytes: ${describeUsage(usage)}${pending}. ${remedyFor(usage)}`
    throw new RookeryError('overloaded', message)
  }

  /**
   * `admit`, for what processes set up when they start. So that they can restart in a full cluster,
   * a node may always have a small reserve of each such kind. `ownBytes` is its use so far.
   */
  admitWithReserve(bytes: number, ownBytes: number): void {
    if (ownBytes + bytes > (this.#limit * RESERVE) / this.#visibleNodes) this.admit(bytes)
  }

  /** Admits `bytes`, and counts them as under way until `write` settles. */
  async spend<T>(bytes: number, write: () => Promise<T>): Promise<T> {
    if (bytes <= 0) return write()
    this.admit(bytes)
    this.addPending(bytes)
    try {
      return await write()
    } finally {
      this.addPending(-bytes)
    }
  }

  /** Records growth that is under way, or with a negative number, that such growth has ended. */
  addPending(bytes: number): void {
    this.#pending += bytes
  }

  get nearlyFull(): boolean {
    return fullness(this.usage()) >= NEARLY_FULL
  }

  /** The usage of the limit that is nearest to being reached. */
  usage(): BudgetUsage {
    const usedBytes = this.#store.memoryBytes() ?? 0
    const ofStore = { usedBytes, limitBytes: LARGEST_STORE_BYTES, heap: undefined }
    const ofHeap = usageOf(this.#smallest, this.#used)
    const tightest = fullness(ofStore) > fullness(ofHeap) ? ofStore : ofHeap
    return fullness(tightest) > 1 ? tightest : (this.#overfullPeer ?? tightest)
  }

  get #used(): number {
    return this.#charged + (this.#store.memoryBytes() ?? 0)
  }

  #report(): HeapReport {
    this.charge(0)
    // The report must agree with `#overOwnLimit`, since only a change of that sends the next one.
    const usedBytes = Math.max(this.#used, this.#overOwnLimit ? this.#ownLimit + 1 : 0)
    return { heapBytes: this.#runtime.env.heapBytes, usedBytes }
  }

  #announce(overOwnLimit: boolean): void {
    if (overOwnLimit !== this.#overOwnLimit) {
      this.#overOwnLimit = overOwnLimit
      const report = this.#report()
      for (const peer of this.#peers.list()) this.#channel?.send(peer, report)
    }
    if (!overOwnLimit) return
    // The embedded store shrinks without a call of `charge`.
    const fire = (): void => this.#announce(this.#used > this.#ownLimit)
    this.#runtime.timers.after(RECHECK_MS, { fire }, false)
  }

  #summarizeReports(): void {
    const visible = [...this.#reports].filter(([peer]) => !peer.hidden).map(([, report]) => report)
    const heaps = visible.map(({ heap }) => heap)
    if (!this.#peers.own.hidden || heaps.length === 0) heaps.unshift(this.#ownHeap)
    this.#smallest = heaps.reduce((least, heap) => (heap.bytes < least.bytes ? heap : least))
    this.#limit = limitOf(this.#smallest.bytes)
    this.#visibleNodes = heaps.length
    const usages = visible.map(({ heap, usedBytes }) => usageOf(heap, usedBytes))
    this.#overfullPeer = usages.find((usage) => fullness(usage) > 1)
  }

  #warn(usage: BudgetUsage): void {
    const now = this.#runtime.env.clock.monotonic()
    if (now < this.#nextWarning) return
    this.#nextWarning = now + WARN_EVERY_MS
    const fields = { usage: describeUsage(usage), remedy: remedyFor(usage) }
    this.#runtime.log.warn(fields, 'the memory budget is used up')
  }
}

/** Admits processes of one kind, such as singletons, with a reserve for that kind. */
export class Reserve {
  readonly #budget: Budget
  /** The function that refunds each charge, by process id and key. */
  readonly #refunds = new Map<string, () => void>()
  #ownBytes = 0

  constructor(budget: Budget) {
    this.#budget = budget
  }

  /** Throws 'overloaded', or else charges `bytes` for `key`, once, until `refund` or the actor's end. */
  admit(actor: Actor, key: string, bytes: number): void {
    const id = `${actor.pid.id} ${key}`
    if (this.#refunds.has(id) || actor.ending !== undefined) return
    this.#budget.admitWithReserve(bytes, this.#ownBytes)
    this.#charge(bytes)
    const release = (): void => {
      exitHook.remove()
      this.#refunds.delete(id)
      this.#charge(-bytes)
    }
    const exitHook = actor.addExitHook({ onExit: release })
    this.#refunds.set(id, release)
  }

  refund(actor: Actor, key: string): void {
    if (this.#refunds.size > 0) this.#refunds.get(`${actor.pid.id} ${key}`)?.()
  }

  #charge(bytes: number): void {
    this.#ownBytes += bytes
    this.#budget.charge(bytes)
  }
}

/** The other half of the heap is for the program, and for the copies that snapshots and listings make. */
function limitOf(heapBytes: number): number {
  return Math.floor(Math.max((heapBytes - YOUNG_GENERATION_BYTES) / 2, heapBytes / 8))
}

function usageOf(heap: NodeHeap, usedBytes: number): BudgetUsage {
  return { usedBytes, limitBytes: limitOf(heap.bytes), heap }
}

export function fullness({ usedBytes, limitBytes }: BudgetUsage): number {
  return usedBytes / limitBytes
}

export function describeUsage({ usedBytes, limitBytes, heap }: BudgetUsage): string {
  const source = heap ? `the heap of ${heap.node} (${inMib(heap.bytes)})` : 'the embedded store'
  return `global keys, groups, leader states and operations take ${inMib(usedBytes)} of the ${inMib(limitBytes)} that ${source} allows`
}

export function remedyFor({ heap }: BudgetUsage): string {
  return heap
    ? `Remove some, or restart ${heap.node} and every node with as small a heap with a larger --max-old-space-size.`
    : 'Remove some, and keep bulk data in the KV store.'
}

function inMib(bytes: number): string {
  return `${Number((bytes / MIB).toFixed(1))} MiB`
}
