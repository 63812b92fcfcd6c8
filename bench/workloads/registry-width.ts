// The registry and groups at sizes where anything that is not linear shows.

import assert from 'node:assert/strict'
import { type ActorNode, groups, type Pid, type Process, registry, startNode } from 'rookery'
import { secret } from '../far-node.js'
import { onNode, timeOnNode } from '../on-node.js'
import { milliseconds, together, type Workload } from '../workload.js'
import { oneOfThree } from './registry.js'

const MANY = 100_000

const idle = (self: Process): Promise<unknown> => self.receive()

async function manyKeys(self: Process): Promise<void> {
  await self.node.run((holder) => {
    for (let id = 0; id < MANY; id++) registry.reg(holder, ['p', 'l', { device: `d-${id}` }], id)
    assert.equal([...registry.select(holder, { pid: holder.pid })].length, MANY)
  })
  assert.equal([...registry.select(self, {})].length, 0)
}

/** `between` runs after each join and each leave. */
function churn(between: (self: Process, step: number) => unknown): (self: Process) => void {
  return (self) => {
    const pids: Pid[] = Array.from({ length: MANY }, () => self.spawn(idle))
    for (const [step, pid] of pids.entries()) {
      groups.join(self, 'pool', pid)
      between(self, step)
    }
    assert.equal(groups.members(self, 'pool').length, MANY)
    for (const [step, pid] of pids.entries()) {
      between(self, step)
      groups.leave(self, 'pool', pid)
    }
    assert.deepEqual(groups.which(self), [])
  }
}

function pickEveryWay(self: Process, step: number): void {
  assert.ok(groups.pick(self, 'pool', 'roundRobin'))
  assert.ok(groups.pick(self, 'pool', 'random'))
  assert.ok(groups.pick(self, 'pool', { hash: step }))
  assert.ok(groups.closest(self, 'pool'))
}

async function selectByPrefix(self: Process): Promise<number> {
  for (let id = 0; id < 1_000_000; id++) registry.reg(self, ['n', 'l', ['room', id % 1000, id]])
  return milliseconds(() => {
    const found = registry.select(self, { term: ['room', 7, registry.ANY] })
    assert.equal([...found].length, 1000)
  })
}

async function joining(node: ActorNode, sees: (joiner: ActorNode) => boolean): Promise<ActorNode> {
  const joiner = await startNode({ listen: 0, secret, seeds: [node.address as string] })
  while (!sees(joiner)) await joiner.sleep(5)
  return joiner
}

/** Until another node has seen the last one go. */
async function holdersEnd(): Promise<number> {
  const node = await startNode({ listen: 0, secret })
  const key = ['p', 'g', 'online'] as const
  const holders = Array.from({ length: 2 * MANY }, () =>
    node.spawn((self) => registry.reg(self, key).then(() => self.receive())),
  )
  const other = await joining(node, (joiner) => registry.lookupPids(joiner, key).length >= 2 * MANY)
  return milliseconds(async () => {
    for (const pid of holders) node.exit(pid, 'kill')
    while (registry.where(other, key) !== undefined) await node.sleep(1)
  })
}

/** Until the new node sees them all. */
async function joinAfterNames(): Promise<number> {
  const node = await oneOfThree()
  return node.run(async (self) => {
    await together(1000, async (first) => {
      for (let id = first; id < MANY; id += 1000) await registry.reg(self, ['n', 'g', ['cart', id]])
    })
    const sees = (joiner: ActorNode): boolean =>
      registry.where(joiner, ['n', 'g', ['cart', MANY - 1]]) !== undefined &&
      [...registry.select(joiner, { type: 'n' })].length === MANY
    return milliseconds(() => joining(node, sees))
  })
}

export const registryWidth: Workload[] = [
  { name: 'many_keys', unit: 'ms', measure: timeOnNode(manyKeys) },
  { name: 'group_churn', unit: 'ms', measure: timeOnNode(churn(() => {})) },
  { name: 'group_churn_pick', unit: 'ms', measure: timeOnNode(churn(pickEveryWay)) },
  {
    // A list of all members costs their number, so this asks at every hundredth step.
    name: 'group_churn_members',
    unit: 'ms',
    measure: timeOnNode(churn((self, step) => step % 100 === 0 && groups.members(self, 'pool'))),
  },
  { name: 'select_prefix', unit: 'ms', measure: onNode(selectByPrefix) },
  { name: 'holders_end', unit: 'ms', measure: holdersEnd },
  { name: 'join_after_names', unit: 'ms', measure: joinAfterNames },
]
