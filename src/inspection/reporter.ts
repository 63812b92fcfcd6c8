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
import { rowOf } from './processes.js'
import type { NodeReport, StoreReport } from './report.js'
import { eachProcess, Top } from './slices.js'
import { Traffic } from './traffic.js'

const MAILBOXES_SHOWN = 5
const LEADERS_SHOWN = 1000
/** A census stays good for a millisecond for each this many processes, so it takes little time. */
const COUNTED_A_MILLISECOND = 500
/** How long etcd gets to show that it can commit. */
const PROBE_MS = 500

type Census = Pick<NodeReport<ProcessId>, 'processes' | 'queued' | 'longestMailboxes'>

export class Reporter {
  readonly #runtime: Runtime
  readonly #started: number
  readonly #sections = new Set<{ name: string; read(listings: boolean): unknown }>()
  #census: { result: Promise<Census>; goodUntil: number } | undefined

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

  sections(listings: boolean): object {
    return Object.fromEntries(
      Array.from(this.#sections, ({ name, read }) => [name, read(listings)]),
    )
  }

  async report(): Promise<NodeReport<ProcessId>> {
    const runtime = this.#runtime
    const [census, store] = await Promise.all([this.#latestCensus(), this.#store()])
    const peers = runtime.service(Peers)
    const time = runtime.service(ClusterTime)
    const log = runtime.service(NodeLog)
    // A quiet node would not notice otherwise that its disk has room again.
    log.save()
    const { counts, troubles, failure } = log
    const leaders = [...runtime.service(Coordination).leaders.list()].slice(0, LEADERS_SHOWN)
    return {
      name: runtime.origin.name,
      uptimeMs: Math.round(runtime.env.clock.monotonic() - this.#started),
      ...runtime.env.usage(),
      ...census,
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
      log: { counts: { ...counts }, troubles: [...troubles], failure },
      ...this.sections(false),
    }
  }

  #latestCensus(): Promise<Census> {
    const { clock } = this.#runtime.env
    if (this.#census === undefined || clock.monotonic() >= this.#census.goodUntil) {
      const census = { result: this.#takeCensus(), goodUntil: Number.POSITIVE_INFINITY }
      this.#census = census
      void census.result.then(({ processes }) => {
        census.goodUntil = clock.monotonic() + Math.floor(processes / COUNTED_A_MILLISECOND)
      })
    }
    return this.#census.result
  }

  async #takeCensus(): Promise<Census> {
    const longest = new Top<Actor>(MAILBOXES_SHOWN)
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
    return {
      kind: 'etcd',
      cluster,
      majority,
      leader,
      voters: [],
      remedy: undefined,
      raft: undefined,
    }
  }
}
