// Puts a node's report together. It needs no majority, and waits for no other node or process.

import type { Actor } from '../actor/actor.js'
import type { ProcessId } from '../actor/pid.js'
import type { Runtime } from '../actor/runtime.js'
import { deadlineIn } from '../actor/scheduling/deadline.js'
import { ClusterTime } from '../cluster/cluster-time.js'
import { Peers } from '../cluster/peers.js'
import { Coordination } from '../locks/coordination.js'
import { Budget } from '../store/budget.js'
import { EmbeddedStore } from '../store/embedded/embedded-store.js'
import { NodeLog } from './node-log.js'
import { eachProcess, rowOf } from './processes.js'
import type { NodeReport, StoreReport } from './report.js'
import { TopK } from './top-k.js'
import { Traffic } from './traffic.js'

const MAILBOXES_SHOWN = 5
const LEADERS_SHOWN = 1000
/** The totals are cached for 1 ms per this many processes, which bounds the time spent counting. */
const PROCESSES_PER_CACHED_MS = 500
/** How long etcd gets to show that it can commit. */
const PROBE_MS = 500

type Totals = Pick<NodeReport<ProcessId>, 'processes' | 'queued' | 'longestMailboxes'>

export class Reporter {
  readonly #runtime: Runtime
  readonly #started: number
  readonly #sections = new Set<{ name: string; read(listings: boolean): unknown }>()
  #totals: { result: Promise<Totals>; expiresAt: number } | undefined

  constructor(runtime: Runtime) {
    this.#runtime = runtime
    this.#started = runtime.env.clock.monotonic()
  }

  /** Adds an application's section, until `owner` ends. */
  addSection(owner: Actor, name: string, read: (listings: boolean) => unknown): void {
    const section = { name, read, onExit: () => this.#sections.delete(section) }
    this.#sections.add(section)
    owner.addExitHook(section)
  }

  /** The applications' sections, with the listings that a report leaves out. */
  async listings(): Promise<object> {
    const sections = Array.from(this.#sections, async ({ name, read }) => [name, await read(true)])
    return Object.fromEntries(await Promise.all(sections))
  }

  async report(): Promise<NodeReport<ProcessId>> {
    const runtime = this.#runtime
    const [totals, store] = await Promise.all([this.#cachedTotals(), this.#store()])
    const peers = runtime.service(Peers)
    const time = runtime.service(ClusterTime)
    const log = runtime.service(NodeLog)
    // Without this flush, a node that logs nothing would go on reporting a disk that was once full.
    log.flush()
    const { counts, recentWarnings, failure } = log
    const leaders = [...runtime.service(Coordination).leaders.list()].slice(0, LEADERS_SHOWN)
    return {
      name: runtime.origin.name,
      uptimeMs: Math.round(runtime.env.clock.monotonic() - this.#started),
      ...runtime.env.usage(),
      ...totals,
      rate: runtime.demand(Traffic).rate(),
      spawned: runtime.actorsMade,
      crashes: runtime.crashes,
      restarts: runtime.restarts,
      members: peers.members(),
      links: peers.list().flatMap((peer) => (peer.hidden ? [] : [peer.name])),
      store,
      budget: runtime.service(Budget).usage(),
      clock: {
        aheadMs: Math.round(runtime.env.clock.now() - time.now()),
        disagreeing: time.disagreeingPeers(),
      },
      leaders: leaders.map(({ key, pid }) => ({ name: key, node: pid.node })),
      log: { counts: { ...counts }, troubles: [...recentWarnings], failure },
      ...Object.fromEntries(Array.from(this.#sections, ({ name, read }) => [name, read(false)])),
    }
  }

  #cachedTotals(): Promise<Totals> {
    const { clock } = this.#runtime.env
    if (this.#totals === undefined || clock.monotonic() >= this.#totals.expiresAt) {
      const totals = { result: this.#countProcesses(), expiresAt: Number.POSITIVE_INFINITY }
      this.#totals = totals
      void totals.result.then(({ processes }) => {
        totals.expiresAt = clock.monotonic() + Math.floor(processes / PROCESSES_PER_CACHED_MS)
      })
    }
    return this.#totals.result
  }

  async #countProcesses(): Promise<Totals> {
    const longest = new TopK<Actor>(MAILBOXES_SHOWN)
    let processes = 0
    let queued = 0
    await eachProcess(this.#runtime, (actor) => {
      const length = actor.mailbox?.length ?? 0
      if (!actor.system) processes++
      queued += length
      if (length > 0) longest.offer(actor, length)
    })
    return { processes, queued, longestMailboxes: longest.items().map(rowOf) }
  }

  async #store(): Promise<StoreReport> {
    const { store } = this.#runtime.service(Coordination)
    const { cluster, leader } = store.status()
    if (store instanceof EmbeddedStore) {
      return { kind: 'embedded', cluster, ...store.diagnose(), raft: store.progress() }
    }
    const majority = await store.ready(deadlineIn(this.#runtime, PROBE_MS)).then(
      () => true,
      () => false,
    )
    const embeddedOnly = { voters: [], remedy: undefined, raft: undefined }
    return { kind: 'etcd', cluster, majority, leader, ...embeddedOnly }
  }
}
