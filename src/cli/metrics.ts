// `rookery/metrics`: one node's report as Prometheus metrics. It is read when it is scraped, and
// costs nothing in between.

import { createServer } from 'node:http'
import { Counter, collectDefaultMetrics, Gauge, Registry } from 'prom-client'
import { contextOf } from '../actor/context.js'
import type { ProcessId } from '../actor/pid.js'
import type { Context } from '../actor/types.js'
import { formatAddress, parseAddress } from '../env/network/address.js'
import { Inspector } from '../inspection/inspector.js'
import type { NodeReport } from '../inspection/report.js'
import { closeServer, listenOn } from './http-server.js'
import type { Sections } from './sections.js'
import { singleFlight } from './single-flight.js'

type Report = NodeReport<ProcessId> & Sections

type Read = (report: Report) => number | boolean | Readonly<Record<string, number>> | undefined

/** A name that ends in `_total` is a counter. With a label, `read` gives a value for each. */
type Metric = readonly [name: string, help: string, read: Read, label?: string]

const longestMailbox: Read = ({ longestMailboxes }) => longestMailboxes[0]?.mailbox ?? 0
const leaderships: Read = ({ leaders, name }) => leaders.filter(({ node }) => node === name).length
const leadsStore: Read = ({ store, name }) => store.leader === name
const kvShare: Read = ({ kv, name }) =>
  kv && (kv.shares.find(({ node }) => node === name)?.share ?? 0)
const rangesToCopy: Read = ({ kv }) => kv && (kv.copy ? kv.copy.ranges - kv.copy.done : 0)
const managerCount: Read = ({ operations }) => operations?.managers.length
const operationsRunning: Read = ({ operations, name }) =>
  operations?.managers.find(({ node }) => node === name)?.running

const METRICS: readonly Metric[] = [
  ['uptime_seconds', 'Time since the node started', ({ uptimeMs }) => uptimeMs / 1000],
  ['processes', 'Living processes of the program', ({ processes }) => processes],
  ['processes_spawned_total', 'Processes started', ({ spawned }) => spawned],
  ['crashes_total', 'Processes that crashed', ({ crashes }) => crashes],
  ['restarts_total', 'Children restarted by supervisors', ({ restarts }) => restarts],
  ['queued_messages', 'Messages in all mailboxes', ({ queued }) => queued],
  ['longest_mailbox_messages', 'Messages in the longest mailbox', longestMailbox],
  ['log_lines_total', 'Lines logged', ({ log }) => log.counts, 'level'],
  ['members', 'Nodes of the cluster, as this one sees them', membersByState, 'state'],
  ['leaderships', 'Leaders that run on this node', leaderships],
  ['store_majority', '1 while this node can commit', ({ store }) => store.majority],
  ['store_leader', '1 on the node that leads the store', leadsStore],
  ['store_voters', 'Voters, as this node sees them', votersByState, 'state'],
  ['store_term', 'The term of the consensus log', ({ store }) => store.raft?.term],
  ['store_committed_index', 'The last committed entry', ({ store }) => store.raft?.committed],
  ['kv_keys', 'Keys of which this node has a copy', ({ kv }) => kv?.keys],
  ['kv_share_ratio', 'The part of the ring that this node keeps', kvShare],
  ['kv_ranges_to_copy', 'Ranges still to be copied here', rangesToCopy],
  ['kv_events_total', 'What the KV server has done', ({ kv }) => kv?.counters, 'event'],
  ['operations', 'Operations in the cluster', ({ operations }) => operations?.counts, 'state'],
  ['operation_managers', 'Managers in the cluster', managerCount],
  ['operations_running', 'Operations that this node runs', operationsRunning],
]

function membersByState({ members }: Report): Record<string, number> {
  const counts = { up: 0, suspect: 0, down: 0, stopped: 0 }
  for (const { state, left } of members) counts[left ? 'stopped' : state]++
  return counts
}

function votersByState({ store }: Report): Record<string, number> {
  const up = store.voters.filter(({ reachable }) => reachable).length
  return { up, down: store.voters.length - up }
}

/** Adds the node's metrics to a registry of prom-client, by default a new one, and returns it. */
export function nodeMetrics(ctx: Context, registry: Registry = new Registry()): Registry {
  const { runtime } = contextOf(ctx)
  const node = runtime.origin.name
  // The registry collects all metrics at once, so they share a report.
  const report = singleFlight<Report>(() => runtime.service(Inspector).ask(node, 'report', {}))
  for (const [name, help, read, label] of METRICS) {
    const metric = new (name.endsWith('_total') ? Counter : Gauge)({
      name: `rookery_${name}`,
      help,
      labelNames: label === undefined ? ['node'] : ['node', label],
      registers: [registry],
      async collect(): Promise<void> {
        const values = read(await report())
        metric.reset()
        if (typeof values === 'object') {
          for (const [key, value] of Object.entries(values)) {
            metric.inc({ node, [label as string]: key }, value)
          }
        } else if (values !== undefined) metric.inc({ node }, Number(values))
      },
    })
  }
  return registry
}

export interface MetricsServer {
  /** 'host:port'. */
  readonly address: string
  close(): Promise<void>
}

/**
 * Serves the node's metrics and those of the Node.js process at /metrics, until the node stops.
 * `listen` is a port on 127.0.0.1, or 'host:port'.
 */
export async function serveMetrics(ctx: Context, listen: number | string): Promise<MetricsServer> {
  const wanted = parseAddress('the address of the metrics', listen, 0)
  const registry = nodeMetrics(ctx)
  const server = createServer((request, response) => {
    if (request.url?.split('?')[0] !== '/metrics') response.writeHead(404).end('see /metrics\n')
    else if (request.method !== 'GET' && request.method !== 'HEAD') {
      response.writeHead(405, { allow: 'GET, HEAD' }).end('the metrics can only be read\n')
    } else {
      registry.metrics().then(
        (text) => response.writeHead(200, { 'content-type': registry.contentType }).end(text),
        (error: Error) => response.writeHead(503).end(`${error.message}\n`),
      )
    }
  })
  const address = formatAddress(await listenOn(server, wanted))
  collectDefaultMetrics({ register: registry })
  const close = (): Promise<void> => closeServer(server)
  const node = contextOf(ctx.node)
  if (node.isLive()) node.addExitHook({ onExit: () => void close() })
  else await close()
  return { address, close }
}
