// The KV ring: one circle for each copy, the coordinators outermost.

import { count, percent, progress } from '../../figures.js'
import { badge, bar, card, colourOf, nodeName, note, table } from './components.js'
import { type Content, h, svg } from './dom.js'
import type { Cluster } from './protocol.js'

const OUTERMOST = 92
const CIRCLES_WIDTH = 45

export function ring(cluster: Cluster): Content {
  const { kv, nodes } = cluster
  if (kv === undefined) return card('KV ring', note('No node that answers runs the KV store.'))
  const copies = Math.max(1, ...kv.ranges.map((replicas) => replicas.length))
  const step = CIRCLES_WIDTH / Math.max(3, copies)
  const arcs = kv.shares.map(({ node, up }) => {
    const pieces = kv.ranges.map((replicas, index) => {
      const copy = replicas.indexOf(node)
      return copy < 0 ? '' : arc(OUTERMOST - copy * step, index, kv.ranges.length)
    })
    const look = up ? colourOf(cluster, node) : 'absent'
    const shape = { d: pieces.join(''), 'stroke-width': step - 3 }
    return svg(`path.${look}`, shape, svg('title', {}, node))
  })
  const frame = { viewBox: '-100 -100 200 200', role: 'img', 'aria-label': 'The ring' }
  const total = svg('text.figure', { y: 0 }, count(kv.ranges.length))
  const picture = svg('svg.ring', frame, arcs, total, svg('text', { y: 13 }, 'ranges'))
  const rows = kv.shares.map(({ node, share, up }) => {
    const own = nodes.find(({ name }) => name === node)?.report?.kv
    const copy = own?.copy && progress(own.copy)
    return [
      nodeName(cluster, node),
      up ? badge('serves', 'good') : badge('absent', 'bad'),
      percent(share),
      bar(share, colourOf(cluster, node)),
      own && count(own.keys),
      copy ?? '–',
    ]
  })
  const legend = note('One circle for each copy of a key. The outermost shows who coordinates.')
  const shares = table(['Node', 'State', '#Share', '', '#Keys', 'Copy under way'], rows)
  return h('div.split.even', {}, card('KV ring', picture, legend), card('Shares', shares))
}

function arc(radius: number, index: number, of: number): string {
  const at = (step: number): string => {
    const angle = (2 * Math.PI * step) / of
    return `${(radius * Math.sin(angle)).toFixed(2)} ${(-radius * Math.cos(angle)).toFixed(2)}`
  }
  return `M${at(index)}A${radius} ${radius} 0 0 1 ${at(index + 1)}`
}
