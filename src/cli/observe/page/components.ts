// The components that several views share.

import { type Content, h, svg } from './dom.js'
import type { Cluster } from './protocol.js'
import { currentRoute, linkWith } from './route.js'

const COLOURS = 8

type Options = readonly (readonly [value: string, text: string])[]

/** The class that gives a node its colour. */
export function colourOf({ nodes }: Cluster, name: string): string {
  const index = nodes.findIndex((node) => node.name === name)
  return index < 0 ? '' : `colour-${index % COLOURS}`
}

export function nodeName(cluster: Cluster, name: string): Element {
  return h('span.node', {}, h(`span.dot.${colourOf(cluster, name)}`), name)
}

export function card(title: Content, ...content: Content[]): Element {
  return h('section.card', {}, h('h2', {}, title), content)
}

export function note(text: Content): Element {
  return h('p.note', {}, text)
}

export function badge(text: string, tone: 'good' | 'bad' | 'warning' | '' = ''): Element {
  return h(`span.badge.${tone}`, {}, text)
}

export function pidLink(pid: string): Element {
  return h('a.pid', { href: linkWith({ pid }) }, pid)
}

/** A horizontal bar, of which `part`, from 0 to 1, is filled. */
export function bar(part: number, colour: string): Element {
  const filled = svg('rect', { width: `${Math.min(100, part * 100)}%`, height: '100%' })
  return svg(`svg.bar.${colour}`, { 'aria-hidden': true }, filled)
}

/** A heading that begins with '#' marks a column of numbers. */
export function table(headings: readonly string[], rows: readonly (readonly Content[])[]): Element {
  const kinds = headings.map((heading) => (heading.startsWith('#') ? 'number' : ''))
  const head = headings.map((text, at) => h(`th.${kinds[at]}`, {}, text.replace(/^#/, '')))
  const body = rows.map((row) =>
    h('tr', {}, ...headings.map((_text, at) => h(`td.${kinds[at]}`, {}, row[at]))),
  )
  const whole = h('table', {}, h('thead', {}, h('tr', {}, head)), h('tbody', {}, body))
  return h('div.scrolls', {}, whole)
}

/** Links that set one field of the route. */
export function choice(field: string, chosen: string, options: Options): Element {
  const links = options.map(([value, text]) => {
    const href = linkWith({ [field]: value, under: undefined, limit: undefined })
    return h('a', { href, 'aria-current': value === chosen }, text)
  })
  return h('div.choice', {}, links)
}

/** The nodes that answer, as the options of a `choice`. */
export function nodeOptions({ nodes }: Cluster): Options {
  return nodes.filter(({ report }) => report !== undefined).map(({ name }) => [name, name])
}

export function searchField(placeholder: string): Element {
  const value = currentRoute().text
  return h('input', { type: 'search', placeholder, 'aria-label': placeholder, value })
}
