// Durable operations, on three nodes with disks in three OS processes. Each node runs a manager with
// default settings, unless the workload says otherwise.

import { deepStrictEqual, strictEqual } from 'node:assert'
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { type ActorNode, defineProcess, registry, startNode } from 'rookery'
import { defineOperation, Manager, operationsClient } from 'rookery/operations'
import { threeNodes } from '../three-nodes.js'
import { median, milliseconds, rate, together, type Workload } from '../workload.js'
import { nextCommit, recoveryOf } from './recovery.js'

const CLIENTS = 256
const PENDING = 10_000
const HISTORY = 100_000
const SLEEP_MS = 500
const HOUR_MS = 3_600_000

interface Order {
  readonly customer: string
  readonly amount: number
  steps: number
}

const Ordering = defineOperation<Order>({
  name: 'order',
  steps: ['reserve', 'charge', 'ship'].map((name) => ({ name, run: (order) => order.steps++ })),
})
const Sleeping = defineOperation<null>({
  name: 'sleep',
  steps: [{ name: 'sleep', run: (_data, { self }) => self.sleep(SLEEP_MS) }],
})
const Postponed = defineOperation<null>({
  name: 'postponed',
  steps: [{ name: 'later', delay: () => HOUR_MS, run() {} }],
})

export async function manage(node: ActorNode): Promise<void> {
  await node.start(Manager, { operations: [Ordering, Sleeping, Postponed] })
}

const Managing = defineProcess({ name: 'managing', run: (_arg, self) => manage(self.node) })
export const exposes = [Managing]

async function managedNodes(count = 3): Promise<ActorNode> {
  const { node, others } = await threeNodes(import.meta.url)
  await manage(node)
  for (const on of others.slice(0, count - 1)) await node.start(Managing, undefined, { on })
  const { managers } = operationsClient(node)
  while ((await managers()).filter(({ share }) => share > 0).length < count) await node.sleep(10)
  return node
}

async function order(node: ActorNode): Promise<void> {
  const { submit, result } = operationsClient(node)
  const customer = `customer-${Math.floor(Math.random() * 1e6)}`
  const amount = Math.floor(Math.random() * 1e4)
  const id = await submit(Ordering, { customer, amount, steps: 0 })
  deepStrictEqual(await result(id), { customer, amount, steps: 3 })
}

async function orders(node: ActorNode, count: number): Promise<void> {
  let left = count
  await together(CLIENTS, async () => {
    while (left-- > 0) await order(node)
  })
}

async function throughput(): Promise<number> {
  const node = await managedNodes()
  return rate(5000, (count) => orders(node, count))
}

async function latency(): Promise<number> {
  const node = await managedNodes()
  const times: number[] = []
  while (times.length < 150) {
    times.push(await milliseconds(() => order(node)))
    await node.sleep(20)
  }
  return median(times)
}

async function sleeping(managers: number): Promise<number> {
  const { submit, result } = operationsClient(await managedNodes(managers))
  return rate(600 * managers, (count) =>
    together(count, async () => result(await submit(Sleeping, null))),
  )
}

/** Resolves once each has been asked for its delay, and waits. */
export async function postpone(node: ActorNode, count = PENDING): Promise<ActorNode> {
  const { submit, list } = operationsClient(node)
  await together(count, () => submit(Postponed, null, { timeout: 60_000 }))
  const due = async (): Promise<number> =>
    (await list()).filter(({ waiting }) => waiting?.startsWith('due in')).length
  while ((await due()) < count) await node.sleep(500)
  return node
}

/** The CPU time of a second, on the node that leads the store and is primary. */
async function idleCost(pending: number): Promise<number> {
  const node = await postpone(await managedNodes(), pending)
  const seconds: number[] = []
  while (seconds.length < 9) {
    const before = process.cpuUsage()
    await node.sleep(1000)
    const { user, system } = process.cpuUsage(before)
    seconds.push((user + system) / 1000)
  }
  return median(seconds)
}

async function names(pending: number): Promise<number> {
  const node = await postpone(await managedNodes(), pending)
  let claimed = 0
  return rate(64 * 100, (count) =>
    together(64, () =>
      node.run(async (self) => {
        for (let left = count / 64; left > 0; left--)
          await registry.reg(self, ['n', 'g', claimed++])
      }),
    ),
  )
}

const election = recoveryOf('ops_pending_election', 1000, async (victim, others, real) => {
  for (const member of [victim, ...others]) {
    await member.evaluate(
      async ({ node }, url) => (await import(url)).manage(node),
      import.meta.url,
    )
  }
  await victim.evaluate(
    async ({ node }, url) => {
      await (await import(url)).postpone(node)
    },
    import.meta.url,
  )
  return nextCommit(victim, others, real)
})

/** Of one node that has run HISTORY operations, until it lists the latest. */
async function restart(): Promise<number> {
  const dataDir = mkdtempSync(join(tmpdir(), 'rookery-bench-'))
  process.on('exit', () => rmSync(dataDir, { recursive: true, force: true }))
  const node = await startNode({ dataDir })
  await manage(node)
  await orders(node, HISTORY)
  await node.stop()
  return milliseconds(async () => {
    const restarted = await startNode({ dataDir })
    await manage(restarted)
    strictEqual((await operationsClient(restarted).list({ limit: 1000 })).length, 1000)
  })
}

export const operations: readonly Workload[] = [
  { name: 'ops', unit: '/s', goal: 2000, measure: throughput },
  { name: 'ops_latency', unit: 'ms', goal: 20, measure: latency },
  {
    name: 'ops_sleeping',
    unit: '/s',
    measure: () => sleeping(3),
    rivals: [{ name: 'one manager', goal: 2.7, measure: () => sleeping(1) }],
  },
  {
    name: 'ops_pending_cpu',
    unit: 'ms',
    measure: () => idleCost(PENDING),
    rivals: [{ name: 'none pending', goal: 0.8, measure: () => idleCost(0) }],
  },
  {
    name: 'ops_pending_names',
    unit: '/s',
    measure: () => names(PENDING),
    rivals: [{ name: 'none pending', goal: 0.8, measure: () => names(0) }],
  },
  election,
  { name: 'ops_history_restart', unit: 'ms', measure: restart },
]
