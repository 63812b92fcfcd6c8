// The twins of otp_bench.erl's workloads on names and groups.

import assert from 'node:assert/strict'
import {
  type ActorNode,
  type Behaviour,
  defineProcess,
  defineServer,
  groups,
  type Pid,
  type Process,
  registry,
  startNode,
} from 'rookery'
import { secret, startFarNode } from '../far-node.js'
import { rateOnNode } from '../on-node.js'
import { otp, otpCluster } from '../peers/otp.js'
import { rate, together, type Workload } from '../workload.js'

const MEMBERS = 1000
const CALLERS = 64

export const Holder = defineProcess({ run: (_: void, self) => self.receive() })

/** A node that is one of three voters. The other two are in OS processes of their own. */
export async function oneOfThree(): Promise<ActorNode> {
  const node = await startNode({ listen: 0, secret })
  await together(2, () => startFarNode({ seeds: [node.address as string] }))
  while (node.status().members.filter(({ voter }) => voter).length < 3) await node.sleep(10)
  await node.ready()
  return node
}

function register(self: Process, count: number): void {
  let found = 0
  for (let id = 0; id < count; id++) registry.reg(self, ['n', 'l', ['user', id]])
  for (let id = 0; id < count; id++) {
    if (registry.where(self, ['n', 'l', ['user', id]]) === self.pid) found++
  }
  for (let id = 0; id < count; id++) registry.unreg(self, ['n', 'l', ['user', id]])
  assert.equal(found, count)
  assert.equal(registry.where(self, ['n', 'l', ['user', 0]]), undefined)
}

interface Reading {
  readonly rounds: number
  readonly publisher: Pid
}

const LoopingReader = defineProcess({
  async run({ rounds, publisher }: Reading, self) {
    let heard = 0
    while (heard < rounds) if ((await self.receive()) === 'news') heard++
    self.send(publisher, heard)
  },
})

const ServingReader = defineServer({
  init: (reading: Reading) => ({ reading, heard: 0 }),
  handlers: {},
  info(state, message, self) {
    if (message !== 'news' || ++state.heard < state.reading.rounds) return
    self.send(state.reading.publisher, state.heard)
    self.stop()
  },
})

async function publish(
  self: Process,
  deliveries: number,
  reader: Behaviour<Reading, unknown>,
): Promise<void> {
  const rounds = deliveries / MEMBERS
  for (let joined = 0; joined < MEMBERS; joined++) {
    groups.join(self, 'readers', await self.start(reader, { rounds, publisher: self.pid }))
  }
  for (let round = 0; round < rounds; round++) groups.publish(self, 'readers', 'news')
  for (let done = 0; done < MEMBERS; done++) assert.equal(await self.receive(), rounds)
}

async function globalRegister(): Promise<number> {
  const node = await oneOfThree()
  let run = 0
  return rate(6400, (count) => {
    run++
    return together(CALLERS, async (caller) => {
      for (let index = 0; index < count / CALLERS; index++) {
        const name = ['n', 'g', [run, caller, index]] as const
        assert.equal(await node.start(Holder, undefined, { name }), registry.where(node, name))
      }
    })
  })
}

export const registryRates: Workload[] = [
  {
    name: 'register',
    unit: '/s',
    measure: rateOnNode(200_000, register),
    rivals: [otp('register', 0.5, 'ETS')],
  },
  {
    name: 'publish',
    unit: '/s',
    measure: rateOnNode(2_000_000, (self, count) => publish(self, count, LoopingReader)),
    rivals: [otp('publish', 3)],
  },
  {
    name: 'publish_to_servers',
    unit: '/s',
    measure: rateOnNode(2_000_000, (self, count) => publish(self, count, ServingReader)),
    rivals: [otp('publish', 3)],
  },
  {
    name: 'global_register',
    unit: '/s',
    measure: globalRegister,
    rivals: [otpCluster('global_register', 20)],
  },
]
