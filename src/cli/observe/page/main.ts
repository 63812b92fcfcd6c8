// The page's frame, and the loops that keep it live.

import type { Problem } from '../../../inspection/report.js'
import { badge, card, note } from './components.js'
import { type Content, h, update } from './dom.js'
import { processDetails } from './processes.js'
import { type Cluster, HISTORY_MS, type Sample } from './protocol.js'
import { ask, currentRoute, linkTo, linkWith } from './route.js'
import { VIEWS, type View } from './views.js'

const EVERY_MS = 1000
/** A slow request is repeated after this many times its duration. */
const BACKOFF_FACTOR = 4
const TYPING_MS = 150

/** Repeats one request, and keeps a function that draws its latest answer. */
class Poll {
  draw: (() => Content) | undefined
  readonly #load: () => Promise<() => Content> | undefined
  #round = 0
  #timer: number | undefined

  constructor(load: () => Promise<() => Content> | undefined) {
    this.#load = load
  }

  async refresh(): Promise<void> {
    clearTimeout(this.#timer)
    const round = ++this.#round
    const start = performance.now()
    const loading = document.hidden ? undefined : this.#load()
    if (loading === undefined) return
    const draw = await loading.catch((error: Error) => () => note(error.message))
    if (round !== this.#round) return
    this.draw = draw
    render()
    const pauseMs = Math.max(EVERY_MS, BACKOFF_FACTOR * (performance.now() - start))
    this.#timer = setTimeout(() => this.refresh(), pauseMs)
  }
}

let cluster: Cluster | undefined
let samples: Sample[] = []
let connected = true
let route = currentRoute()

const body = new Poll(() => cluster && currentView().load?.(cluster, route))
const details = new Poll(() => {
  const { pid } = route
  if (pid === undefined) return undefined
  return ask('process', { pid }).then((process) => () => processDetails(process))
})

function currentView(): View {
  const { view = '' } = route
  return VIEWS[Object.hasOwn(VIEWS, view) ? view : ''] as View
}

function render(): void {
  const view = currentView()
  const tabs = Object.entries(VIEWS).map(([name, each]) =>
    h('a', { href: linkTo({ view: name }), 'aria-current': each === view && 'page' }, each.title),
  )
  const shown = cluster && (view.draw?.(cluster, samples) ?? body.draw?.())
  const controls = cluster && view.controls?.(cluster, route)
  const header = [h('h1', {}, 'Rookery'), h('nav', {}, tabs), h('p', { role: 'status' }, summary())]
  const main = [
    h('div.problems', {}, cluster?.problems.map(problem)),
    h('div.controls', { id: `controls-${route.view}` }, controls),
    h('div.columns', {}, h('div.view', {}, shown ?? note('Asking the nodes…')), aside()),
  ]
  const page = [h('header', {}, header), h('main', {}, main)]
  update(document.body, h(connected ? 'body' : 'body.stale', {}, page))
  const errors = cluster?.problems.filter(({ severity }) => severity === 'error').length
  document.title = errors ? `(${errors}) Rookery` : 'Rookery'
}

function summary(): Content {
  if (!connected) return badge('rookery observe does not answer; this is what it said last', 'bad')
  if (cluster === undefined) return undefined
  const { store, nodes, problems } = cluster
  if (store === undefined) return badge('no node answers', 'bad')
  const up = nodes.filter(({ state }) => state === 'up').length
  return [
    h('span.muted', {}, `${up} of ${nodes.length} nodes up`),
    store.majority ? badge('majority', 'good') : badge('no majority', 'bad'),
    problems.length === 0 && badge('nothing is wrong', 'good'),
  ]
}

function problem({ severity, what, advice, command, pid }: Problem): Element {
  const link = pid && h('a', { href: linkTo({ view: 'processes', pid }) }, 'Show it')
  const title = h('p', {}, h('strong', {}, what), link)
  const remedy = h('p', {}, advice, ' ', command && h('code', {}, command))
  return h(`div.problem.${severity === 'error' ? 'bad' : 'warning'}`, {}, title, remedy)
}

function aside(): Content {
  if (route.pid === undefined) return undefined
  const close = h('a', { href: linkWith({ pid: undefined }) }, 'Close')
  return h('aside', {}, card([h('code', {}, route.pid), close], details.draw?.()))
}

function navigated(): void {
  const before = route
  route = currentRoute()
  if (route.view !== before.view) body.draw = undefined
  if (route.pid !== before.pid) details.draw = undefined
  render()
  void body.refresh()
  void details.refresh()
}

async function followCluster(): Promise<void> {
  for (;;) {
    const first = cluster === undefined
    try {
      const answer = await ask('cluster', { since: String(samples.at(-1)?.time ?? 0) })
      const oldest = answer.cluster.time - HISTORY_MS
      cluster = answer.cluster
      samples = [...samples, ...answer.samples].filter(({ time }) => time > oldest)
      connected = true
    } catch {
      connected = false
    }
    if (first) navigated()
    else render()
    await new Promise((resolve) => setTimeout(resolve, EVERY_MS))
  }
}

let typing: number | undefined
addEventListener('input', ({ target }) => {
  history.replaceState(null, '', linkWith({ text: (target as HTMLInputElement).value }))
  clearTimeout(typing)
  typing = setTimeout(navigated, TYPING_MS)
})
addEventListener('hashchange', navigated)
document.addEventListener('visibilitychange', navigated)
render()
void followCluster()
