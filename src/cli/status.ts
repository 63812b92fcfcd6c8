import type { ProcessId } from '../actor/pid.js'
import { printable } from '../env/errors.js'
import type { Problem, StoreReport } from '../inspection/report.js'
import { asArguments, asTool, TOOL_FLAGS, TOOL_USAGE } from './cluster-flags.js'
import { clusterStatus } from './cluster-status.js'
import { type Command, parse } from './command.js'
import { bytes, count, duration, percent, progress } from './figures.js'
import type { ClusterStatus } from './sections.js'
import { table } from './table.js'

type Cluster = ClusterStatus<ProcessId>

export const command: Command = {
  usage: `usage: rookery status [--seeds A,B | --config FILE] [--json] [--check]

Members, voters, leaders, the KV ring and the operation managers; then what is wrong, and how
to fix it. It needs no majority.

${TOOL_USAGE}
  --json         everything that the nodes reported, as JSON
  --check        exit with 1 if something is wrong that is more than a warning`,

  async run(args) {
    const flags = { ...TOOL_FLAGS, json: { type: 'boolean' }, check: { type: 'boolean' } } as const
    const { values } = parse(args, flags)
    const found = await asTool(values, (_node, runtime) => clusterStatus(runtime))
    // Each advised command gets this command's flags, so that it reaches the same cluster.
    const problems = found.problems.map(({ command, ...rest }) => ({
      ...rest,
      command: command && `${command}${asArguments(values)}`,
    }))
    const cluster = { ...found, problems }
    const lines = values.json ? JSON.stringify(cluster, null, 2).split('\n') : describe(cluster)
    console.log('%s', lines.map(printable).join('\n'))
    return values.check && cluster.problems.some(({ severity }) => severity === 'error') ? 1 : 0
  },
}

function describe(cluster: Cluster): string[] {
  const { store, leaders, problems } = cluster
  const leaderRows = leaders.map(({ name, node }) => [name, node])
  const sections = [
    [headline(store)],
    members(cluster),
    leaders.length === 0 ? [] : table([['LEADER OF', 'NODE'], ...leaderRows]),
    ring(cluster),
    managers(cluster),
    ...(problems.length === 0 ? [['Nothing is wrong.']] : problems.map(problem)),
  ]
  return sections.flatMap((lines) => (lines.length === 0 ? [] : ['', ...lines])).slice(1)
}

function headline(store: StoreReport | undefined): string {
  if (store === undefined) return 'No node has answered.'
  if (store.kind === 'etcd') return `Coordination by etcd: ${store.majority ? 'a' : 'no'} majority.`
  const reachable = store.voters.filter((voter) => voter.reachable).length
  const voters = `${reachable} of ${store.voters.length} voters are up`
  const majority = store.majority ? `a majority, led by ${store.leader}` : 'no majority'
  return store.cluster === undefined
    ? 'The cluster has not formed yet: no majority.'
    : `Cluster ${store.cluster}: ${majority}; ${voters}.`
}

function members({ nodes, store }: Cluster): string[] {
  const rows = nodes.map(({ name, address = '-', state, voter, report }) => {
    const role = name === store?.leader ? 'voter, leads' : voter ? 'voter' : '-'
    if (report === undefined) return [name, address, state, role]
    const load = [count(report.processes), count(report.queued), bytes(report.memoryBytes)]
    return [name, address, state, role, duration(report.uptimeMs), ...load]
  })
  const headings = ['NODE', 'ADDRESS', 'STATE', 'ROLE', 'UP FOR', 'PROCESSES', 'QUEUED', 'MEMORY']
  return table([headings, ...rows])
}

function ring({ kv, nodes }: Cluster): string[] {
  if (kv === undefined) return []
  const rows = kv.shares.map(({ node, share }) => {
    const own = nodes.find(({ name }) => name === node)?.report?.kv
    const copy = own?.copy && progress(own.copy)
    return [node, percent(share), own === undefined ? '-' : count(own.keys), copy ?? '-']
  })
  return table([['KV NODE', 'SHARE OF THE RING', 'KEYS', 'COPY UNDER WAY'], ...rows])
}

function managers({ operations }: Cluster): string[] {
  if (operations === undefined) return []
  const rows = operations.managers.map(({ node, primary, range, share, running }) => [
    node,
    primary ? 'primary' : 'assists',
    range === undefined ? '-' : `${range[0]}-${range[1] - 1}`,
    percent(share),
    count(running),
  ])
  const states = Object.entries(operations.counts).filter(([, total]) => total > 0)
  return [
    ...table([['MANAGER', 'ROLE', 'RANGE', 'SHARE', 'RUNNING'], ...rows]),
    `Operations: ${states.map(([state, total]) => `${count(total)} ${state}`).join(', ') || 'none'}.`,
  ]
}

function problem({ severity, what, advice, command }: Problem): string[] {
  const lines = [`${severity === 'error' ? 'PROBLEM' : 'WARNING'}  ${what}`, `         ${advice}`]
  return command === undefined ? lines : [...lines, `           ${command}`]
}
