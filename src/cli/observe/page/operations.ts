import { count, duration, percent } from '../../figures.js'
import { badge, bar, card, colourOf, nodeName, note, table } from './components.js'
import { type Content, h } from './dom.js'
import type { Cluster } from './protocol.js'

const TONES: Record<string, 'good' | 'bad' | 'warning'> = {
  succeeded: 'good',
  failed: 'bad',
  undoing: 'warning',
}

export function operations(cluster: Cluster, report: Cluster['operations']): Content {
  if (report === undefined) return card('Operations', note('No node that answers runs a manager.'))
  const { counts, managers, latest } = report
  const totals = Object.entries(counts).map(([state, total]) =>
    card(state, h('p.figure', {}, count(total))),
  )
  const managerRows = managers.map(({ node, primary, range, share, running }) => [
    nodeName(cluster, node),
    primary ? 'primary' : 'assists',
    range && `${range[0]}–${range[1] - 1}`,
    percent(share),
    bar(share, colourOf(cluster, node)),
    count(running),
  ])
  const rows = latest.map((row) => [
    h('code', {}, row.id),
    row.name,
    badge(row.state, TONES[row.state]),
    row.step,
    row.attempts > 0 && count(row.attempts),
    row.node && nodeName(cluster, row.node),
    h('span.muted.unbroken', {}, `${duration(cluster.time - row.changedAt)} ago`),
    [row.waiting, row.error].filter(Boolean).join('; '),
  ])
  const headings = ['Id', 'Operation', 'State', 'Step', '#Attempts', 'Node', 'Changed', 'Remark']
  const listing = rows.length === 0 ? note('There are none.') : table(headings, rows)
  return [
    h('div.totals', {}, totals),
    card('Managers', table(['Node', 'Role', 'Range', '#Share', '', '#Running'], managerRows)),
    card('The latest operations', listing),
  ]
}
