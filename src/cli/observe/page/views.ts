// The page's tabs.

import { choice, nodeOptions, searchField } from './components.js'
import type { Content } from './dom.js'
import { operations } from './operations.js'
import { overview } from './overview.js'
import { processControls, processList, treeView } from './processes.js'
import type { Cluster, Sample } from './protocol.js'
import { registry } from './registry.js'
import { ring } from './ring.js'
import { type Answers, ask, type Route } from './route.js'

export interface View {
  readonly title: string
  controls?(cluster: Cluster, route: Route): Content
  /** For a view of what the survey holds. */
  draw?(cluster: Cluster, samples: readonly Sample[]): Content
  /** For a view that asks the nodes itself. Resolves with a function that draws the answer. */
  load?(cluster: Cluster, route: Route): Promise<() => Content>
}

function onOneNode(cluster: Cluster, route: Route): Route {
  return { ...route, node: route.node ?? nodeOptions(cluster)[0]?.[0] }
}

function nodeChoice(cluster: Cluster, route: Route): Content {
  return choice('node', onOneNode(cluster, route).node ?? '', nodeOptions(cluster))
}

async function load<K extends keyof Answers>(
  path: K,
  route: Route,
  draw: (answer: Answers[K], route: Route) => Content,
): Promise<() => Content> {
  const answer = await ask(path, route)
  return () => draw(answer, route)
}

/** By the route's `view`. */
export const VIEWS: Record<string, View> = {
  '': { title: 'Overview', draw: overview },
  processes: {
    title: 'Processes',
    controls: processControls,
    load: (_cluster, route) => load('processes', route, processList),
  },
  trees: {
    title: 'Supervision',
    controls: nodeChoice,
    load: (cluster, route) => load('tree', onOneNode(cluster, route), treeView),
  },
  registry: {
    title: 'Registry',
    controls: (cluster, route) => [searchField('Search terms'), nodeChoice(cluster, route)],
    load: (cluster, route) => load('registry', onOneNode(cluster, route), registry),
  },
  ring: { title: 'KV ring', draw: ring },
  operations: {
    title: 'Operations',
    async load(cluster) {
      const managers = cluster.nodes.filter(({ report }) => report?.operations !== undefined)
      const best = managers.find(({ report }) => report?.store.majority) ?? managers[0]
      const answer = best && (await ask('listings', { node: best.name }))
      return () => operations(cluster, answer?.operations)
    },
  },
}
