// The page's tabs.

import { answering, choice, searchField } from './components.js'
import type { Content } from './dom.js'
import { operations } from './operations.js'
import { overview } from './overview.js'
import { processControls, processList, treeView } from './processes.js'
import type { Cluster, Sample } from './protocol.js'
import { registry } from './registry.js'
import { ring } from './ring.js'
import { ask, type Route } from './route.js'

export interface View {
  readonly title: string
  controls?(cluster: Cluster, route: Route): Content
  /** For a view of what the survey holds. */
  draw?(cluster: Cluster, samples: readonly Sample[]): Content
  /** For a view that asks the nodes itself. Resolves with a function that draws the answer. */
  load?(cluster: Cluster, route: Route): Promise<() => Content>
}

function onOneNode(cluster: Cluster, route: Route): Route {
  return { ...route, node: route.node ?? answering(cluster)[0] }
}

function nodeChoice(cluster: Cluster, route: Route): Content {
  const options = answering(cluster).map((name) => [name, name] as const)
  return choice('node', onOneNode(cluster, route).node ?? '', options)
}

export const VIEWS = new Map<string, View>([
  ['', { title: 'Overview', draw: overview }],
  [
    'processes',
    {
      title: 'Processes',
      controls: processControls,
      async load(_cluster, route) {
        const answer = await ask('processes', route)
        return () => processList(answer, route)
      },
    },
  ],
  [
    'trees',
    {
      title: 'Supervision',
      controls: nodeChoice,
      async load(cluster, given) {
        const route = onOneNode(cluster, given)
        const answer = await ask('tree', route)
        return () => treeView(answer, route)
      },
    },
  ],
  [
    'registry',
    {
      title: 'Registry',
      controls: (cluster, route) => [searchField('Search terms'), nodeChoice(cluster, route)],
      async load(cluster, given) {
        const route = onOneNode(cluster, given)
        const answer = await ask('registry', route)
        return () => registry(answer, route)
      },
    },
  ],
  ['ring', { title: 'KV ring', draw: ring }],
  [
    'operations',
    {
      title: 'Operations',
      async load(cluster) {
        const managers = cluster.nodes.filter(({ report }) => report?.operations !== undefined)
        const best = managers.find(({ report }) => report?.store.majority) ?? managers[0]
        const answer = best && (await ask('listings', { node: best.name }))
        return () => operations(cluster, answer?.operations)
      },
    },
  ],
])
