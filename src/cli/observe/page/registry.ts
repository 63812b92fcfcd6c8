import type { RegistryRow } from '../../../inspection/report.js'
import { count } from '../../figures.js'
import { card, note, pidLink, table } from './components.js'
import { type Content, h } from './dom.js'
import type { Answers, Route } from './route.js'

const TYPES: Record<string, string> = {
  n: 'name',
  p: 'property',
  c: 'counter',
  a: 'aggregate',
  r: 'resource',
  rc: 'resource count',
}

export function registry({ rows, more }: Answers['registry'], { node }: Route): Content {
  const cells = rows.map(({ type, scope, term, holders, first }) => [
    h('code', {}, term),
    TYPES[type] ?? type,
    h('span.muted', {}, scope === 'g' ? 'global' : 'local'),
    count(holders),
    [
      first.map(holder),
      holders > first.length && h('div.muted', {}, `and ${count(holders - first.length)} more`),
    ],
  ])
  return card(
    `Keys and groups, as ${node} sees them`,
    more && note(`These are the first ${rows.length}. Search to narrow them down.`),
    rows.length === 0
      ? note('Nothing matches.')
      : table(['Term', 'Type', 'Scope', '#Holders', 'Held by'], cells),
  )
}

function holder({ pid, value }: RegistryRow<string>['first'][number]): Element {
  const name = pid === undefined ? 'shared' : pidLink(pid)
  return h('div', {}, name, value && h('code', {}, ` ${value}`))
}
