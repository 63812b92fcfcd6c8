// Processes by their load, as trees, and one by one.

import {
  FLOODED,
  type ProcessRow,
  type ProcessTree,
  type TreeNode,
} from '../../../inspection/report.js'
import { count } from '../../figures.js'
import {
  badge,
  bar,
  card,
  choice,
  nodeOptions,
  note,
  pidLink,
  searchField,
  table,
} from './components.js'
import { type Content, h } from './dom.js'
import type { Cluster } from './protocol.js'
import { type Answers, linkWith, type Route } from './route.js'

const MORE_CHILDREN = '2000'
const ORDERS = Object.entries({ mailbox: 'By mailbox', rate: 'By message rate' })

export function processControls(cluster: Cluster, { node = '', by = 'mailbox' }: Route): Content {
  const nodes = [['', 'All nodes'] as const, ...nodeOptions(cluster)]
  return [searchField('Filter by label'), choice('by', by, ORDERS), choice('node', node, nodes)]
}

export function processList({ rows, total, silent }: Answers['processes'], route: Route): Content {
  const by = route.by === 'rate' ? 'rate' : 'mailbox'
  const highest = Math.max(1, ...rows.map((row) => row[by] ?? 0))
  const cells = rows.map((row) => [
    pidLink(row.pid),
    [labelOf(row), row.system && badge('system'), floodedBadge(row)],
    h('span.muted', {}, row.kind),
    count(row.mailbox),
    row.rate === undefined ? '–' : count(row.rate),
    bar((row[by] ?? 0) / highest, isFlooded(row) ? 'bad' : ''),
  ])
  return card(
    total > rows.length ? `The top ${rows.length} of ${count(total)} processes` : 'Processes',
    silent.length > 0 && note(`No answer from ${silent.join(', ')}.`),
    rows.length === 0
      ? note('No process matches.')
      : table(['Pid', 'Label', 'Kind', '#Mailbox', '#Messages/s', ''], cells),
  )
}

export function treeView(tree: ProcessTree<string>, { node, under }: Route): Content {
  const whole = h('a', { href: linkWith({ under: undefined, limit: undefined }) }, 'whole tree')
  const title = under === undefined ? `Supervision on ${node}` : ['Under ', under, ' · ', whole]
  return card(title, branches(tree, under))
}

function branches(tree: ProcessTree<string>, parent: string | undefined): Element {
  const { branches: all, more } = tree
  const href = linkWith({ under: parent, limit: MORE_CHILDREN })
  const rest = more > 0 && h('li', {}, h('div.leaf', {}, h('a', { href }, `${count(more)} more`)))
  return h('ul.tree', {}, all.map(branch), rest)
}

function branch({ child, process, children }: TreeNode<string>): Element {
  const name = child?.id ?? (process && labelOf(process))
  const line = [
    h(process?.kind === 'supervisor' ? 'strong' : 'span', {}, name),
    process === undefined ? badge('not running', 'warning') : pidLink(process.pid),
    process?.system && process.kind === 'supervisor' && badge('system'),
    !!child?.restarts && badge(`restarts ${count(child.restarts)}`, 'warning'),
    !!process?.mailbox &&
      badge(`mailbox ${count(process.mailbox)}`, isFlooded(process) ? 'bad' : ''),
    !!process?.rate && h('span.muted', {}, `${count(process.rate)}/s`),
  ]
  const id = process?.pid
  const isLeaf = children.branches.length + children.more === 0
  if (isLeaf) return h('li', { id }, h('div.leaf', {}, line))
  const fold = [h('summary', {}, line), branches(children, id)]
  return h('li', { id }, h('details', { open: !process?.system }, fold))
}

export function processDetails(process: Answers['process']): Content {
  const each = (items: readonly Content[]): Content => items.map((item) => h('div', {}, item))
  const facts: [string, Content][] = [
    ['Label', labelOf(process)],
    ['Kind', `${process.kind}${process.trapExits ? ', traps exits' : ''}`],
    ['Mailbox', [h('span', {}, count(process.mailbox)), floodedBadge(process)]],
    ['Next message', process.next],
    ['Messages/s', process.rate === undefined ? undefined : count(process.rate)],
    ['Waits for', process.waitsFor.length > 0 && each(process.waitsFor)],
    ['Parent', process.parent && pidLink(process.parent)],
    ['Keys', process.keys.length > 0 && each(process.keys.map((key) => h('code', {}, key)))],
    ['Links', process.links.length > 0 && each(process.links.map(pidLink))],
  ]
  const known = facts.filter(([, value]) => value)
  return h('dl', {}, ...known.map(([name, value]) => [h('dt', {}, name), h('dd', {}, value)]))
}

function labelOf({ label }: ProcessRow<string>): Content {
  return h(label === undefined ? 'span.muted' : 'span', {}, label ?? 'no label')
}

function floodedBadge(process: ProcessRow<string>): Content {
  return isFlooded(process) && badge('flooded', 'bad')
}

function isFlooded({ mailbox }: ProcessRow<string>): boolean {
  return mailbox >= FLOODED
}
