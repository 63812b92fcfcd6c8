// The page's tabs.

import type { Content } from './dom.js'
import { operations } from './operations.js'
import { overview } from './overview.js'
import { answering, choice, searchField } from './parts.js'
import { ask, type Place } from './place.js'
import { processControls, processList, treeView } from './processes.js'
import type { Cluster, Sample } from './protocol.js'
import { registry } from './registry.js'
import { ring } from './ring.js'

export interface View {
  readonly title: string
  controls?(cluster: Cluster, place: Place): Content
  /** For a view of what the survey holds. */
  draw?(cluster: Cluster, samples: readonly Sample[]): Content
  /** For a view that asks the nodes itself. Resolves with the way to draw the answer. */
  load?(cluster: Cluster, place: Place): Promise<() => Content>
}

function onOneNode(cluster: Cluster, place: Place): Place {
  return { ...place, node: place.node ?? answering(cluster)[0] }
}

function nodeChoice(cluster: Cluster, place: Place): Content {
  const options = answering(cluster).map((name) => [name, name] as const)
  return choice('node', onOneNode(cluster, place).node ?? '', options)
}

export const VIEWS = new Map<string, View>([
  ['', { title: 'Overview', draw: overview }],
  [
    'processes',
    {
      title: 'Processes',
      controls: processControls,
      async load(_cluster, place) {
        const answer = await ask('processes', place)
        return () => processList(answer, place)
      },
    },
  ],
  [
    'trees',
    {
      title: 'Supervision',
      controls: nodeChoice,
      async load(cluster, given) {
        const place = onOneNode(cluster, given)
        const answer = await ask('tree', place)
        return () => treeView(answer, place)
      },
    },
  ],
  [
    'registry',
    {
      title: 'Registry',
      controls: (cluster, place) => [searchField('Search terms'), nodeChoice(cluster, place)],
      async load(cluster, given) {
        const place = onOneNode(cluster, given)
        const answer = await ask('registry', place)
        return () => registry(answer, place)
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
