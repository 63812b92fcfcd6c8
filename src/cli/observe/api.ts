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
import { singleFlight } from '../single-flight.js'
import { type AnswersOf, HISTORY_MS, type Sample } from './page/protocol.js'

const ROWS = 50
const REGISTRY_ROWS = 200
const MOST_CHILDREN = 2000
/** Several open pages share a survey that is this fresh. */
const FRESH_MS = 500
const ANSWER_MS = 10_000

type Answers = AnswersOf<ProcessId>
type Api = (path: string, query: URLSearchParams) => Promise<Answers[keyof Answers]> | undefined

export function createApi(runtime: Runtime): Api {
  const inspector = runtime.service(Inspector)
  const sharedSurvey = singleFlight(survey)
  let history: Sample[] = []
  let latest: ClusterStatus<ProcessId> | undefined

  return (path, query) => {
    const text = query.get('text') ?? ''
    const node = (): string => checkMember(runtime, query.get('node') ?? '')
    switch (path) {
      case '/api/cluster':
        return clusterSince(numberIn(query, 'since') ?? 0)
      case '/api/processes':
        return listProcesses(query.get('node') ? [node()] : visibleNodes(), text, query.get('by'))
      case '/api/tree': {
        const limit = Math.min(numberIn(query, 'limit') || ROWS, MOST_CHILDREN)
        const under = query.has('under') ? locate(query.get('under')).which : undefined
        return inspector.ask(node(), 'tree', { under, limit }, ANSWER_MS)
      }
      case '/api/registry':
        return inspector.ask(node(), 'registry', { text, limit: REGISTRY_ROWS }, ANSWER_MS)
      case '/api/listings':
        return inspector.ask(node(), 'listings', undefined, ANSWER_MS)
      case '/api/process':
        return describeProcess(query.get('pid'))
      default:
        return undefined
    }
  }

  async function clusterSince(since: number): Promise<Answers['cluster']> {
    const fresh = latest && Math.abs(Date.now() - latest.time) < FRESH_MS ? latest : undefined
    const cluster = fresh ?? (await sharedSurvey())
    return { cluster, samples: history.filter(({ time }) => time > since) }
  }

  async function survey(): Promise<ClusterStatus<ProcessId>> {
    const cluster = await clusterStatus(runtime, true)
    const { time } = cluster
    const nodes = cluster.nodes.flatMap(({ name, report }) => {
      if (report === undefined) return []
      const { rate, queued, processes, memoryBytes } = report
      const before = latest?.nodes.find((node) => node.name === name)?.report
      const elapsedMs = before === undefined ? 0 : report.uptimeMs - before.uptimeMs
      const cpu = before && elapsedMs > 0 ? (report.cpuMs - before.cpuMs) / elapsedMs : undefined
      return { name, rate, queued, processes, memoryBytes, cpu }
    })
    history = [...history.filter((old) => old.time > time - HISTORY_MS), { time, nodes }]
    latest = cluster
    return cluster
  }

  function visibleNodes(): string[] {
    const peers = runtime.service(Peers).list()
    return peers.filter(({ hidden }) => !hidden).map(({ name }) => name)
  }

  async function listProcesses(names: string[], text: string, order: string | null) {
    const by: 'rate' | 'mailbox' = order === 'rate' ? 'rate' : 'mailbox'
    const selection = { by, limit: ROWS, text, system: true }
    const outcomes = await Promise.allSettled(
      names.sort().map((name) => inspector.ask(name, 'processes', selection)),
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

  async function describeProcess(pid: string | null): Promise<Answers['process']> {
    const { node, which } = locate(pid)
    const details = await inspector.ask(checkMember(runtime, node), 'info', which)
    return { ...details, keys: details.keys.map(quote) }
  }
}

function numberIn(query: URLSearchParams, name: string): number | undefined {
  const text = query.get(name)
  if (text === null) return undefined
  if (/^\d+(\.\d+)?$/.test(text)) return Math.ceil(Number(text))
  throw badArgument(name, 'a number from 0 up', text)
}
