// Leader calls and ids, on three nodes with disks in three OS processes.

import { strictEqual } from 'node:assert'
import { defineLeader, leaderOf } from 'rookery'
import { nextId } from 'rookery/ids'
import { threeNodes } from '../three-nodes.js'
import { rate, together, type Workload } from '../workload.js'

const CALLERS = 64

const Tally = defineLeader({
  name: 'tally',
  initial: { total: 0, byCaller: {} as Record<string, number> },
  leaderHandlers: {
    add(draft, { caller, by }: { caller: string; by: number }) {
      draft.byCaller[caller] = (draft.byCaller[caller] ?? 0) + by
      draft.total += by
      return draft.total
    },
  },
})

export const exposes = [Tally]

/** The callers are on the leader's node, or else on another. */
async function leaderCalls(onLeader: boolean): Promise<number> {
  const { node, others } = await threeNodes(import.meta.url)
  const start = async (on: string) => {
    const instance = await node.start(Tally, undefined, { on })
    while (leaderOf(node, 'tally') === undefined) await node.sleep(10)
    return instance
  }
  if (!onLeader) await start(others.pop() as string)
  const tally = await start(node.name)
  for (const other of others) await start(other)
  let made = 0
  const calls = await rate(CALLERS * 400, (count) =>
    together(CALLERS, async (index) => {
      const arg = { caller: `caller ${index}`, by: 1 }
      for (let left = count / CALLERS; left > 0; left--, made++) await node.call(tally, 'add', arg)
    }),
  )
  strictEqual(await node.call(tally, 'add', { caller: 'check', by: 0 }), made)
  return calls
}

async function ids(): Promise<number> {
  const { node } = await threeNodes(import.meta.url)
  let last = 0n
  return rate(1_000_000, async (count) => {
    for (let left = count; left > 0; left--) {
      const id = await nextId(node)
      if (id <= last) throw new Error(`${id} came after ${last}`)
      last = id
    }
  })
}

export const leaders: readonly Workload[] = [
  { name: 'leader_call', unit: '/s', goal: 20_000, measure: () => leaderCalls(true) },
  { name: 'leader_call_far', unit: '/s', goal: 20_000, measure: () => leaderCalls(false) },
  { name: 'ids', unit: '/s', goal: 1_000_000, measure: ids },
]
