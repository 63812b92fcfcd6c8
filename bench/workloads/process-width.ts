// Processes at sizes and in mixes that the peer workloads do not reach.

import assert from 'node:assert/strict'
import { execFileSync } from 'node:child_process'
import {
  child,
  defineServer,
  defineSupervisor,
  type Pid,
  type Process,
  type Ref,
  startNode,
} from 'rookery'
import { Counter, calls } from '../counter.js'
import { onNode, rateOnNode, timeOnNode } from '../on-node.js'
import { median, milliseconds, rate, type Workload } from '../workload.js'

const MANY = 100_000
const KINDS = 32

type Message = { amount: number }
type Varied = Ref<Record<string, (message: Message) => number>>

/** Objects of many hidden classes. */
const shapes: Message[] = Array.from({ length: KINDS }, (_, kind) => ({
  [`field${kind}`]: kind,
  amount: 1,
}))
const methods = ['first', 'second', 'third', 'fourth']

/** Servers that share no definition, no handler's code and no shape of state. */
function startVaried(self: Process): Promise<Varied[]> {
  return Promise.all(
    shapes.map((_, kind) => {
      const code = `return state.total${kind} += message.amount`
      const handlers = methods.map((method) => [method, new Function('state', 'message', code)])
      const init = (): object => ({ [`total${kind}`]: 0 })
      return self.start(defineServer({ init, handlers: Object.fromEntries(handlers) })) as never
    }),
  )
}

async function totalOf(self: Process, servers: readonly Varied[]): Promise<number> {
  let total = 0
  for (const server of servers) total += await self.call(server, 'first', { amount: 0 })
  return total
}

function idler(self: Process): Pid {
  return self.spawn((idle) => idle.receive())
}

async function wallTime(code: string): Promise<number> {
  const args = ['--input-type=module', '--eval', code]
  const cwd = new URL('../../..', import.meta.url)
  const times: number[] = []
  for (let run = 0; run < 15; run++) {
    times.push(await milliseconds(() => execFileSync(process.execPath, args, { cwd })))
  }
  return median(times)
}

export const processWidth: Workload[] = [
  {
    name: 'start_up',
    unit: 'ms',
    goal: 50,
    measure: async () =>
      (await wallTime("import { startNode } from 'rookery'; await startNode()")) -
      (await wallTime('')),
  },
  {
    name: 'varied_cast',
    unit: '/s',
    measure: rateOnNode(1_024_000, async (self, count) => {
      const servers = await startVaried(self)
      for (let sent = 0; sent < count; sent++) {
        const server = servers[sent % KINDS] as Varied
        self.cast(server, methods[(sent >> 5) & 3] as string, shapes[sent % 31] as Message)
        if (sent % 1024 === 0) await self.drain(server)
      }
      assert.equal(await totalOf(self, servers), count)
    }),
  },
  {
    name: 'varied_call',
    unit: '/s',
    measure: rateOnNode(500_000, async (self, count) => {
      const servers = await startVaried(self)
      for (let made = 0; made < count; made++) {
        const method = methods[(made >> 5) & 3] as string
        await self.call(servers[made % KINDS] as Varied, method, shapes[made % 31] as Message)
      }
      assert.equal(await totalOf(self, servers), count)
    }),
  },
  {
    name: 'async_call',
    unit: '/s',
    measure: rateOnNode(500_000, async (self, count) => {
      const Echo = defineServer({ init() {}, handlers: { echo: async (_, n: number) => n } })
      const echo = await self.start(Echo)
      let total = 0
      for (let made = 0; made < count; made++) total += await self.call(echo, 'echo', 1)
      assert.equal(total, count)
    }),
  },
  {
    name: 'for_await',
    unit: '/s',
    measure: rateOnNode(1_000_000, async (self, count) => {
      let seen = 0
      self.send(self.pid, shapes[0])
      for await (const message of self) {
        seen += (message as Message).amount
        if (seen === count) return
        self.send(self.pid, shapes[seen % KINDS])
      }
    }),
  },
  {
    name: 'selective_receive',
    unit: '/s',
    measure: rateOnNode(500_000, async (self, count) => {
      for (let sent = 0; sent < count; sent++) {
        self.send(self.pid, sent)
        assert.ok((await self.receive((message) => message === sent, 1000)) === sent)
      }
    }),
  },
  {
    name: 'call_full_mailbox',
    unit: '/s',
    measure: onNode(async (self) => {
      for (let sent = 1; sent < MANY; sent++) self.send(self.pid, sent)
      const counter = await self.start(Counter)
      const result = await rate(500_000, (count) => calls(self, counter, count))
      assert.equal(await self.call(counter, 'add', 0), 3_000_000)
      return result
    }),
  },
  {
    name: 'million_timers',
    unit: 'ms',
    measure: timeOnNode(async (self) => {
      const counter = await self.start(
        defineServer({
          init: () => ({ left: 10 * MANY }),
          handlers: {},
          info: (state, _, server) => --state.left === 0 && server.stop(),
        }),
      )
      for (let set = 0; set < 10 * MANY; set++) self.sendAfter(self.random() * 1000, counter, set)
      self.monitor(counter)
      await self.receive()
    }),
  },
  {
    name: 'supervise_100k',
    unit: 'ms',
    measure: timeOnNode(async (self) => {
      const children = Array.from({ length: MANY }, () => child(Counter))
      const supervisor = await self.start(defineSupervisor({ children, maxRestarts: MANY }))
      const before = await self.call(supervisor, 'whichChildren')
      for (const { pid } of before) self.exit(pid as Pid, 'kill')
      let restarted = 0
      while (restarted < MANY) {
        await self.sleep(10)
        const now = await self.call(supervisor, 'whichChildren', undefined, { timeout: 60_000 })
        restarted = now.filter(({ pid }) => pid !== undefined).length
      }
      self.monitor(supervisor)
      self.exit(supervisor, 'shutdown')
      await self.receive()
      assert.equal(self.node.processes().length, 1)
    }),
  },
  {
    name: 'links_100k',
    unit: 'ms',
    measure: timeOnNode(async (self) => {
      const hub = self.spawn((linker) => {
        for (let made = 0; made < MANY; made++) {
          const pid = idler(linker)
          linker.link(pid)
          self.monitor(pid)
        }
        linker.stop('done')
      })
      for (let ended = 0; ended < MANY; ended++) await self.receive()
      assert.ok(!self.isAlive(hub) && self.node.processes().length === 1)
    }),
  },
  {
    name: 'monitors_100k',
    unit: 'ms',
    measure: timeOnNode(async (self) => {
      const target = idler(self)
      const monitors = Array.from({ length: MANY }, () => self.monitor(target))
      self.exit(target, 'kill')
      await self.receive()
      for (const monitor of monitors) self.demonitor(monitor)
      assert.equal(await self.receive(0), undefined)
    }),
  },
  {
    name: 'stop_million',
    unit: 'ms',
    measure: async () => {
      const node = await startNode()
      for (let made = 0; made < 10 * MANY; made++) await node.start(Counter)
      const time = await milliseconds(() => node.stop())
      assert.equal(node.processes().length, 0)
      return time
    },
  },
]
