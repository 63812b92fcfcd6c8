// For a far node: it times the turns of its event loop, and runs the tasks of the set `stalls`.

import {
  type ActorNode,
  defineLeader,
  defineServer,
  groups,
  type Pid,
  type Process,
  registry,
} from 'rookery'
import { defineOperation, Manager, type OperationState, operationsClient } from 'rookery/operations'
import { contextOf } from '#dist/actor/context.js'
import { operationsReport } from '#dist/apps/operations/status/report.js'
import { Store } from '#dist/store/store.js'
import { setUp as setUpKv } from './kv-cluster.js'
import { TurnTimer } from './turn-timer.js'
import { times } from './workload.js'

const PATIENT = { timeout: 120_000 }
const LANES = 1000
const ONLINE = ['p', 'g', 'online'] as const

const Table = defineLeader({
  name: 'table',
  initial: { rows: {} as Record<string, number> },
  leaderHandlers: {
    fill(draft, count: number) {
      for (let id = 0; id < count; id++) draft.rows[`row ${id}`] = 0
    },
    set(draft, id: number) {
      draft.rows[`row ${id}`] = (draft.rows[`row ${id}`] ?? 0) + 1
    },
  },
})

const Postponed = defineOperation<null>({
  name: 'postponed',
  steps: [{ name: 'later', delay: () => 3_600_000, run() {} }],
})
const Instant = defineOperation<null>({ name: 'instant', steps: [{ name: 'now', run() {} }] })

// From before the node starts, so that reading the dataDir counts.
const turns = new TurnTimer()
let signals = 0

/** Resolves once a new process has done `work`. The process lives on. */
function keep(node: ActorNode, work: (self: Process) => unknown): Promise<unknown> {
  return new Promise((resolve, reject) => {
    node.spawn(async (self) => {
      await Promise.resolve(work(self)).then(resolve, reject)
      for (;;) await self.receive().then(() => signals++)
    })
  })
}

function tasksOn(node: ActorNode) {
  const { runtime } = contextOf(node)
  const store = runtime.service(Store)
  const limit = { at: Number.POSITIVE_INFINITY }
  const operations = operationsClient(node)
  const startTable = () => node.start(Table)
  let table: Awaited<ReturnType<typeof startTable>>
  return {
    takeLongestTurn: () => turns.takeLongest(),
    /** Each with a holder of its own. */
    holdNames: (count: number) =>
      times(count, LANES, (id) =>
        keep(node, (self) => registry.reg(self, ['n', 'g', id], undefined)),
      ),
    seesNames: (ids: number[]) => ids.filter((id) => registry.where(node, ['n', 'g', id])).length,
    share: (count: number) =>
      times(count, 8, (id) => registry.regShared(node, ['p', 'g', id], Buffer.alloc(1e6))),
    /** About `megabytes` of log, in transactions of one large value or of many small ones. */
    overwrite([megabytes, valueBytes]: [number, number]) {
      const puts = Math.ceil(5000 / valueBytes)
      return times((megabytes * 1e6) / (puts * (valueBytes + 15)), 16, () => {
        const apply = Array.from({ length: puts }, (_, id) => {
          return { type: 'put', key: `bench/${id}`, value: Buffer.alloc(valueBytes) } as const
        })
        return store.transact({ when: [], apply }, limit)
      })
    },
    list: (prefix: string) => times(10, 10, () => store.list(prefix, limit)),
    holdProperties: (count: number) =>
      times(count, LANES, () => keep(node, (self) => registry.reg(self, ONLINE))),
    countProperties: () => registry.lookupPids(node, ONLINE).length,
    seesProperties: () => registry.where(node, ONLINE) !== undefined,
    async watchHolders() {
      const pids = registry.lookupPids(node, ONLINE)
      await times(pids.length, LANES, (index) =>
        keep(node, (self) => {
          self.trapExits = true
          self.link(pids[index] as Pid)
          self.monitor(pids[index] as Pid)
        }),
      )
    },
    countSignals: () => signals,
    async startTable() {
      table = await startTable()
      await node.call(table, 'set', 0, PATIENT)
    },
    fillTable: (count: number) => node.call(table, 'fill', count, PATIENT),
    changeTable: (count: number) => times(count, 1, (id) => node.call(table, 'set', id, PATIENT)),
    async manage(keep: number) {
      await node.start(Manager, { operations: [Postponed, Instant], keep })
    },
    postpone: (count: number) =>
      times(count, LANES, () => operations.submit(Postponed, null, PATIENT)),
    runOperations: (count: number) =>
      times(count, 256, async () =>
        operations.result(await operations.submit(Instant, null, PATIENT)),
      ),
    countLoaded: () =>
      Object.values(operationsReport(runtime)?.counts ?? {}).reduce((a, b) => a + b, 0),
    countOperations: async (state: OperationState) =>
      (await operations.list({ states: [state], limit: 1000, ...PATIENT })).length,
  }
}

export type Tasks = ReturnType<typeof tasksOn>

export async function setUp(node: ActorNode): Promise<void> {
  const tasks = tasksOn(node)
  const Agent = defineServer({
    init: (_arg: void, self) => groups.join(self, ['agent', node.name]),
    handlers: { run: (_state, [task, arg]: [keyof Tasks, never]) => tasks[task](arg) },
  })
  await setUpKv(node)
  await node.start(Agent)
}
