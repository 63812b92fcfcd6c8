// The nodes, their links and their load.

import { bytes, count, duration } from '../../figures.js'
import { charts } from './charts.js'
import { badge, card, colourOf, nodeName, note, table } from './components.js'
import { type Content, h, svg } from './dom.js'
import type { Cluster, Sample } from './protocol.js'

const RADIUS = 72
/** With more nodes than this, only the links that are missing are drawn. */
const FEW_NODES = 12
const LONGEST_NAME = 14
const WARNINGS_SHOWN = 8

export function overview(cluster: Cluster, samples: readonly Sample[]): Content {
  const top = [card('Links', graph(cluster)), card('Nodes', members(cluster))]
  const bottom = [card('Leaders', leaders(cluster)), card('Warnings and errors', warnings(cluster))]
  return [h('div.split', {}, top), charts(cluster, samples), h('div.split', {}, bottom)]
}

function graph(cluster: Cluster): Element {
  const { nodes, store } = cluster
  const size = Math.min(13, 150 / nodes.length)
  const places = nodes.map((node, index) => {
    const angle = (2 * Math.PI * index) / nodes.length
    const radius = nodes.length === 1 ? 0 : RADIUS
    return { ...node, x: radius * Math.sin(angle), y: -radius * Math.cos(angle) }
  })
  const links = places.flatMap((one, index) =>
    places.slice(index + 1).map((other) => {
      const seen = [one.report?.links.includes(other.name), other.report?.links.includes(one.name)]
      const up = !seen.includes(false)
      if (!seen.includes(up) || (up && nodes.length > FEW_NODES)) return undefined
      const title = svg('title', {}, `${one.name} – ${other.name}: ${up ? 'up' : 'down'}`)
      const ends = { x1: one.x, y1: one.y, x2: other.x, y2: other.y }
      return svg(up ? 'line' : 'line.broken', ends, title)
    }),
  )
  const marks = places.map(({ name, state, x, y }) => {
    const short = name.length > LONGEST_NAME ? `${name.slice(0, LONGEST_NAME - 1)}…` : name
    const labelled = nodes.length <= FEW_NODES || state !== 'up'
    return svg(
      `g.${state}.${colourOf(cluster, name)}`,
      {},
      svg('title', {}, `${name}: ${state}`),
      name === store?.leader && svg('circle.halo', { cx: x, cy: y, r: size + 4 }),
      svg('circle', { cx: x, cy: y, r: size }),
      labelled && svg('text', { x, y: y < -1 ? y - size - 9 : y + size + 17 }, short),
    )
  })
  const bottom = Math.max(0, ...places.map(({ y }) => y)) + 38
  const viewBox = `-140 -110 280 ${110 + bottom}`
  return svg('svg.graph', { viewBox, role: 'img', 'aria-label': 'Nodes and links' }, links, marks)
}

function members(cluster: Cluster): Element {
  const rows = cluster.nodes.map(({ name, address, state, voter, report }) => [
    nodeName(cluster, name),
    badge(state, state === 'up' ? 'good' : state === 'stopped' ? '' : 'bad'),
    name === cluster.store?.leader ? 'voter, leads' : voter ? 'voter' : '–',
    h('span.muted', {}, address ?? 'does not listen'),
    report && duration(report.uptimeMs),
    report && count(report.processes),
    report && (report.rate === undefined ? '–' : count(report.rate)),
    report && count(report.queued),
    report && count(report.restarts),
    report && bytes(report.memoryBytes),
  ])
  const figures = ['#Up for', '#Processes', '#Messages/s', '#Queued', '#Restarts', '#Memory']
  return table(['Node', 'State', 'Role', 'Address', ...figures], rows)
}

function leaders(cluster: Cluster): Element {
  if (cluster.leaders.length === 0) return note('No leader is elected.')
  const rows = cluster.leaders.map(({ name, node }) => [name, nodeName(cluster, node)])
  return table(['Of', 'On'], rows)
}

function warnings(cluster: Cluster): Element {
  const all = cluster.nodes.flatMap(
    ({ name, report }) => report?.log.troubles.map((line) => ({ ...line, name })) ?? [],
  )
  if (all.length === 0) return note('The nodes have logged none.')
  const latest = all.sort((a, b) => b.time - a.time).slice(0, WARNINGS_SHOWN)
  const rows = latest.map(({ time, name, level, text }) => [
    h('span.muted.unbroken', {}, `${duration(cluster.time - time)} ago`),
    nodeName(cluster, name),
    badge(level, level === 'error' ? 'bad' : 'warning'),
    text,
  ])
  return table(['When', 'Node', 'Level', 'What'], rows)
}
