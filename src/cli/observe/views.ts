// What the page can ask for. The nodes are asked only when the page asks, so a page that is closed
// costs them nothing.

import type { ProcessId } from '../../actor/pid.js'
import type { Runtime } from '../../actor/runtime.js'
import { Peers } from '../../cluster/peers.js'
import { badArgument, quote } from '../../env/errors.js'
import { Inspector } from '../../inspection/inspector.js'
import { checkMember } from '../../inspection/members.js'
import { locate } from '../../inspection/processes.js'
import { clusterStatus } from '../cluster-status.js'
import type { ClusterStatus } from '../sections.js'
import { HISTORY_MS, type Sample, type ViewsOf } from './page/protocol.js'

const ROWS = 50
const REGISTRY_ROWS = 200
const MOST_CHILDREN = 2000
/** Several open pages share a survey that is this fresh. */
const FRESH_MS = 500
const ANSWER_MS = 10_000

type Answers = ViewsOf<ProcessId>

export class Views {
  readonly #runtime: Runtime
  readonly #inspector: Inspector
  #history: Sample[] = []
  #latest: ClusterStatus<ProcessId> | undefined
  #surveying: Promise<ClusterStatus<ProcessId>> | undefined

  constructor(runtime: Runtime) {
    this.#runtime = runtime
    this.#inspector = runtime.service(Inspector)
  }

  get(path: string, query: URLSearchParams): Promise<Answers[keyof Answers]> | undefined {
    const text = query.get('text') ?? ''
    const node = (): string => checkMember(this.#runtime, query.get('node') ?? '')
    switch (path) {
      case '/api/cluster':
        return this.#cluster(numberIn(query, 'since') ?? 0)
      case '/api/processes':
        return this.#processes(
          query.get('node') ? node() : undefined,
          text,
          query.get('by') === 'rate' ? 'rate' : 'mailbox',
        )
      case '/api/tree': {
        const limit = Math.min(numberIn(query, 'limit') || ROWS, MOST_CHILDREN)
        const under = query.has('under') ? locate(query.get('under')).which : undefined
        return this.#inspector.ask(node(), 'tree', { under, limit }, ANSWER_MS)
      }
      case '/api/registry':
        return this.#inspector.ask(node(), 'registry', { text, limit: REGISTRY_ROWS }, ANSWER_MS)
      case '/api/listings':
        return this.#inspector.ask(node(), 'listings', undefined, ANSWER_MS)
      case '/api/process':
        return this.#process(query.get('pid'))
      default:
        return undefined
    }
  }

  async #cluster(since: number): Promise<Answers['cluster']> {
    let cluster = this.#latest
    if (cluster === undefined || Math.abs(Date.now() - cluster.time) >= FRESH_MS) {
      this.#surveying ??= this.#survey().finally(() => {
        this.#surveying = undefined
      })
      cluster = await this.#surveying
    }
    return { cluster, samples: this.#history.filter(({ time }) => time > since) }
  }

  async #survey(): Promise<ClusterStatus<ProcessId>> {
    const cluster = await clusterStatus(this.#runtime, true)
    const { time } = cluster
    const nodes = cluster.nodes.flatMap(({ name, report }) => {
      if (report === undefined) return []
      const { rate, queued, processes, memoryBytes } = report
      const before = this.#latest?.nodes.find((node) => node.name === name)?.report
      const elapsedMs = before === undefined ? 0 : report.uptimeMs - before.uptimeMs
      const cpu = before && elapsedMs > 0 ? (report.cpuMs - before.cpuMs) / elapsedMs : undefined
      return { name, rate, queued, processes, memoryBytes, cpu }
    })
    this.#history = [
      ...this.#history.filter((old) => old.time > time - HISTORY_MS),
      { time, nodes },
    ]
    this.#latest = cluster
    return cluster
  }

  /** Of one node, or of all that are connected. */
  async #processes(
    node: string | undefined,
    text: string,
    by: 'rate' | 'mailbox',
  ): Promise<Answers['processes']> {
    const peers = this.#runtime.service(Peers).list()
    const names =
      node === undefined ? peers.filter(({ hidden }) => !hidden).map(({ name }) => name) : [node]
    const selection = { by, limit: ROWS, text, system: true }
    const outcomes = await Promise.allSettled(
      names.sort().map((name) => this.#inspector.ask(name, 'processes', selection)),
    )
    const answers = outcomes.flatMap((each) => (each.status === 'fulfilled' ? each.value : []))
    const rows = answers.flatMap((answer) => answer.rows)
    rows.sort((a, b) => (b[by] ?? 0) - (a[by] ?? 0) || Number(a.system) - Number(b.system))
    return {
      rows: rows.slice(0, ROWS).map(({ keys: _keys, links: _links, ...row }) => row),
      total: answers.reduce((sum, { total }) => sum + total, 0),
      silent: names.filter((_name, index) => outcomes[index]?.status === 'rejected'),
    }
  }

  async #process(pid: string | null): Promise<Answers['process']> {
    const { node, which } = locate(pid)
    const details = await this.#inspector.ask(checkMember(this.#runtime, node), 'info', which)
    return { ...details, keys: details.keys.map(quote) }
  }
}

function numberIn(query: URLSearchParams, name: string): number | undefined {
  const text = query.get(name)
  if (text === null) return undefined
  if (/^\d+(\.\d+)?$/.test(text)) return Math.ceil(Number(text))
  throw badArgument(name, 'a number from 0 up', text)
}
