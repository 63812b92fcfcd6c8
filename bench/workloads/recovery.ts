// How long a cluster with default settings takes to recover: three nodes with disks, in the tests'
// harness of OS processes. In each case the node that fails also leads the store, which is the
// worst case. Each figure is the median of three fresh clusters.

import type * as rookery from 'rookery'
import { median, milliseconds, type Workload } from '../workload.js'

type Scope = typeof rookery & { node: rookery.ActorNode; state: { done?: Promise<unknown> } }

interface Member {
  readonly name: string
  /** Only the text of `action` reaches the node. */
  evaluate<T>(action: (scope: Scope, arg: string) => T, arg?: string): Promise<Awaited<T>>
  kill(): Promise<void>
  suspend(): void
}

interface Harness {
  cluster(size: number): Promise<Member[]>
  partition(...sides: Member[][]): void
  heal(): void
  advance(ms: number): Promise<void>
}

type Trial = (victim: Member, others: [Member, Member], real: Harness) => Promise<number>

const HARNESS = new URL('../../../test/support/real/real-cluster.js', import.meta.url)
const LEASE_MS = 5000

export function recoveryOf(name: string, goal: number, trial: Trial): Workload {
  const once = async (real: Harness): Promise<number> => {
    const members = await real.cluster(3)
    const status = () => (members[0] as Member).evaluate(({ node }) => node.status())
    while ((await status()).members.some(({ voter }) => !voter)) await real.advance(10)
    const { leader } = await status()
    const others = members.filter((member) => member.name !== leader) as [Member, Member]
    return trial(members.find((member) => member.name === leader) as Member, others, real)
  }
  const measure = async (): Promise<number> => {
    const { withRealCluster } = await import(HARNESS.href)
    const times: number[] = []
    while (times.length < 3) times.push(await withRealCluster(once))
    return median(times)
  }
  return { name, unit: 'ms', goal, measure }
}

function holdName({ node, registry, state }: Scope): void {
  state.done = new Promise((held) =>
    node.spawn(async (self) => {
      held(await registry.standby(self, ['n', 'g', 'singleton']))
      await self.receive()
    }),
  )
}

function lead({ node, defineLeader, state }: Scope): void {
  state.done = new Promise((elected) =>
    node.start(defineLeader({ name: 'one', initial: {}, leaderHandlers: {}, elected })),
  )
}

async function done({ state }: Scope): Promise<void> {
  await state.done
}

function takeover(take: (scope: Scope) => void, end: (victim: Member) => unknown): Trial {
  return async (victim, [successor], real) => {
    await victim.evaluate(take)
    await victim.evaluate(done)
    await successor.evaluate(take)
    // At any point between two renewals of the lease.
    await real.advance(500 + Math.random() * 1000)
    return milliseconds(() => Promise.all([end(victim), successor.evaluate(done)]))
  }
}

const stop = (victim: Member): unknown => victim.evaluate(({ node }) => void node.stop())

export const nextCommit: Trial = (victim, [other]) =>
  milliseconds(async () => {
    await victim.kill()
    await other.evaluate(({ node, registry }) => registry.regShared(node, ['p', 'g', 'after'], 1))
  })

const healing: Trial = async (victim, others, real) => {
  const members = [victim, ...others]
  const register = ({ node, registry, groups }: Scope): void =>
    void node.spawn(async (self) => {
      groups.join(self, 'all')
      await registry.reg(self, ['p', 'g', 'all'])
      await registry.standby(self, ['n', 'g', node.name])
      await self.receive()
    })
  const whole = ({ node, registry, groups }: Scope): boolean =>
    node.nodes().length === 2 &&
    groups.members(node, 'all').length === 3 &&
    [...registry.select(node, { scope: 'g' })].length === 6
  real.partition([victim], others)
  await real.advance(LEASE_MS + 2000)
  for (const member of members) await member.evaluate(register)
  real.heal()
  return milliseconds(async () => {
    for (const member of members) while (!(await member.evaluate(whole))) await real.advance(5)
  })
}

export const recovery: readonly Workload[] = [
  recoveryOf('stop_holder', 250, takeover(holdName, stop)),
  recoveryOf('stop_leader', 250, takeover(lead, stop)),
  recoveryOf('kill_store_leader', 1000, nextCommit),
  recoveryOf(
    'kill_holder',
    LEASE_MS + 1000,
    takeover(holdName, (victim) => victim.kill()),
  ),
  recoveryOf(
    'silent_holder',
    LEASE_MS + 1000,
    takeover(holdName, (victim) => victim.suspend()),
  ),
  recoveryOf('heal', 2000, healing),
]
