// Asking nodes as the tools do.

import { brotliDecompressSync } from 'node:zlib'
import { clusterStatus } from '../../dist/cli/cluster-status.js'
import { Inspector } from '../../dist/inspection/inspector.js'

/** What `rookery status --json` prints. The command itself cannot reach a simulated node. */
export const clusterStatusOf = (node) => clusterStatus(node.runtime)

export const inspectorOf = (node) => node.runtime.service(Inspector)

/** The lines of a node's log that hold `text`, parsed. */
export async function logOf(asker, name = asker.name, text = '') {
  const search = await inspectorOf(asker).open(name, 'search', { patterns: [text], fixed: true })
  let all = ''
  for (let step; !step?.done; ) {
    step = await search.next()
    if (step.lines !== undefined) all += brotliDecompressSync(step.lines)
  }
  return all
    .split('\n')
    .slice(0, -1)
    .map((line) => JSON.parse(line))
}

/** The problems that `node` finds in its cluster, as 'kind node,node'. */
export async function problemsOf(node) {
  const { problems } = await clusterStatusOf(node)
  return problems.map(({ kind, nodes }) => `${kind} ${nodes}`.trim())
}

/** The `env` of a command that is to find this real cluster. */
export function reaching(real, ...nodes) {
  const seeds = nodes.map(({ address }) => address).join(',')
  return { env: { ROOKERY_SECRET: real.secret, ROOKERY_SEEDS: seeds } }
}
