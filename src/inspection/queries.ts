// The read-only queries that a node answers. Their names and arguments travel between nodes.

import type { Runtime } from '../actor/runtime.js'
import { Peers } from '../cluster/peers.js'
import type { LineQuery } from '../env/env.js'
import { NodeLog } from './node-log.js'
import {
  detailsOf,
  findProcess,
  type PidOrId,
  type ProcessQuery,
  selectProcesses,
  stateOf,
  treeOf,
} from './processes.js'
import { searchRegistry } from './registry-search.js'
import { Reporter } from './reporter.js'
import { Trace } from './trace.js'
import { Traffic } from './traffic.js'

/** The queries that have one answer. */
export const queries = {
  members: (runtime: Runtime, _nothing: undefined) => runtime.service(Peers).members(),
  /** With `rates`, the node counts messages for the next few seconds. */
  report(runtime: Runtime, { rates = false }: { rates?: boolean }) {
    if (rates) runtime.demand(Traffic).count()
    return runtime.service(Reporter).report()
  },
  listings: (runtime: Runtime, _nothing: undefined) => runtime.service(Reporter).listings(),
  async processes(runtime: Runtime, query: ProcessQuery) {
    const { actors, total } = await selectProcesses(runtime, query)
    return { rows: actors.map(detailsOf), total }
  },
  async tree(runtime: Runtime, { under, limit }: { under?: PidOrId; limit: number }) {
    const parent = under === undefined ? undefined : await findProcess(runtime, under)
    return treeOf(runtime, parent, limit)
  },
  info: async (runtime: Runtime, which: PidOrId) => detailsOf(await findProcess(runtime, which)),
  state: async (runtime: Runtime, which: PidOrId) => stateOf(await findProcess(runtime, which)),
  registry: searchRegistry,
}

/** The queries that open a cursor, from which the client fetches steps until one is `done`. */
export const cursors = {
  search: (runtime: Runtime, query: LineQuery) =>
    runtime.env.search(query, runtime.service(NodeLog).parts()),
  trace: async (runtime: Runtime, which: PidOrId) => new Trace(await findProcess(runtime, which)),
}

export interface Cursor<Step extends { readonly done: boolean } = { readonly done: boolean }> {
  next(): Promise<Step>
  close(): void
}

export type Queries = typeof queries
export type Cursors = typeof cursors
export type ArgumentOf<F> = F extends (runtime: Runtime, argument: infer A) => unknown ? A : never
export type AnswerOf<F> = F extends (...args: never[]) => infer R ? Awaited<R> : never
export type StepOf<F> = AnswerOf<F> extends Cursor<infer Step> ? Step : never
