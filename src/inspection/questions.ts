// Everything that a node can be asked. None of it changes anything on the node.

import type { Runtime } from '../actor/runtime.js'
import { Peers } from '../cluster/peers.js'
import type { LineQuery } from '../env/env.js'
import { NodeLog } from './node-log.js'
import {
  detailsOf,
  findProcess,
  type Selection,
  selectProcesses,
  stateOf,
  treeOf,
  type Which,
} from './processes.js'
import { searchRegistry } from './registry-search.js'
import { Reporter } from './reporter.js'
import { Trace } from './trace.js'
import { Traffic } from './traffic.js'

/** Each has one answer. */
export const questions = {
  members: (runtime: Runtime, _nothing: undefined) => runtime.service(Peers).members(),
  /** With `rates`, the node counts messages for the next few seconds. */
  report(runtime: Runtime, { rates = false }: { rates?: boolean }) {
    if (rates) runtime.demand(Traffic).count()
    return runtime.service(Reporter).report()
  },
  /** The applications' sections, with the listings that a report leaves out. */
  listings: (runtime: Runtime, _nothing: undefined) => runtime.service(Reporter).sections(true),
  async processes(runtime: Runtime, selection: Selection) {
    const { actors, total } = await selectProcesses(runtime, selection)
    return { rows: actors.map(detailsOf), total }
  },
  async tree(runtime: Runtime, { under, limit }: { under?: Which; limit: number }) {
    const parent = under === undefined ? undefined : await findProcess(runtime, under)
    return treeOf(runtime, parent, limit)
  },
  info: async (runtime: Runtime, which: Which) => detailsOf(await findProcess(runtime, which)),
  state: async (runtime: Runtime, which: Which) => stateOf(await findProcess(runtime, which)),
  registry: searchRegistry,
}

/** Each is answered in steps, of which the asker fetches one at a time until it is `done`. */
export const feeds = {
  search: (runtime: Runtime, query: LineQuery) =>
    runtime.env.search(query, runtime.service(NodeLog).parts()),
  trace: async (runtime: Runtime, which: Which) => new Trace(await findProcess(runtime, which)),
}

export interface Feed<Step extends { readonly done: boolean } = { readonly done: boolean }> {
  next(): Promise<Step>
  close(): void
}

export type Questions = typeof questions
export type Feeds = typeof feeds
export type ArgumentOf<F> = F extends (runtime: Runtime, argument: infer A) => unknown ? A : never
export type AnswerOf<F> = F extends (...args: never[]) => infer R ? Awaited<R> : never
export type StepOf<F> = AnswerOf<F> extends Feed<infer Step> ? Step : never
