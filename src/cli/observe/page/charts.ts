// The last minutes, with a line for each node.

import { bytes, count, percent } from '../../figures.js'
import { colourOf } from './components.js'
import { h, svg } from './dom.js'
import { type Cluster, HISTORY_MS, type Load, type Sample } from './protocol.js'

const WIDTH = 300
const HEIGHT = 100
const MINUTE_MS = 60_000
/** Samples that are further apart than this are not joined. */
const GAP_MS = 10_000

type Measure = Exclude<keyof Load, 'name'>
type Chart = [Measure, title: string, format: (value: number) => string, unit: number]

const CHARTS: readonly Chart[] = [
  ['rate', 'Messages a second', count, 1],
  ['queued', 'Queued messages', count, 1],
  ['processes', 'Processes', count, 1],
  ['cpu', 'CPU', (cores) => percent(Math.round(cores * 100) / 100), 0.01],
  ['memoryBytes', 'Memory', bytes, 2 ** 20],
]

export function charts(cluster: Cluster, samples: readonly Sample[]): Element {
  const covered = cluster.time - (samples[0]?.time ?? cluster.time)
  const spanMs = Math.min(HISTORY_MS, Math.max(1, Math.ceil(covered / MINUTE_MS)) * MINUTE_MS)
  const cards = CHARTS.map(([measure, title, format, unit]) => {
    let highest = 0
    for (const { nodes } of samples) {
      for (const load of nodes) highest = Math.max(highest, load[measure] ?? 0)
    }
    const top = roundUp(highest / unit) * unit
    const now = samples.at(-1)?.nodes.flatMap((load) => load[measure] ?? []) ?? []
    const total = now.length === 0 ? '–' : format(now.reduce((sum, each) => sum + each))
    const lines = cluster.nodes.map(({ name }) => {
      const d = pathOf(samples, name, measure, (time, value) => [
        WIDTH * (1 - (cluster.time - time) / spanMs),
        HEIGHT * (1 - value / top),
      ])
      return svg(`path.${colourOf(cluster, name)}`, { d }, svg('title', {}, name))
    })
    const box = { viewBox: `0 -2 ${WIDTH} ${HEIGHT + 4}`, preserveAspectRatio: 'none' }
    return h(
      'section.card.chart',
      {},
      h('h2', {}, title),
      h('p', {}, h('span.figure', {}, total), h('span.muted', {}, ' in all')),
      h('p.axis', {}, `${format(top)} a node`),
      svg('svg', { ...box, role: 'img', 'aria-label': title }, lines),
      h('p.axis', {}, h('span', {}, `${spanMs / MINUTE_MS} min ago`), h('span', {}, 'now')),
    )
  })
  return h('div.charts', {}, cards)
}

function pathOf(
  samples: readonly Sample[],
  name: string,
  measure: Measure,
  place: (time: number, value: number) => number[],
): string {
  let path = ''
  let last = Number.NEGATIVE_INFINITY
  for (const { time, nodes } of samples) {
    const value = nodes.find((load) => load.name === name)?.[measure]
    if (value !== undefined) {
      const point = place(time, value).map((coordinate) => coordinate.toFixed(1))
      path += time - last > GAP_MS ? `M${point}h0` : `L${point}`
    }
    last = value === undefined ? Number.NEGATIVE_INFINITY : time
  }
  return path
}

/** To 1, 2 or 5 times a power of ten, and to at least 10. */
function roundUp(value: number): number {
  const power = 10 ** Math.floor(Math.log10(Math.max(10, value)))
  return power * ([1, 2, 5].find((step) => step * power >= value) ?? 10)
}
