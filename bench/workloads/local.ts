// The twins of otp_bench.erl's workloads on one node.

import assert from 'node:assert/strict'
import type { Pid, Process, Signal } from 'rookery'
import { Counter, calls, casts } from '../counter.js'
import { onNode, rateOnNode } from '../on-node.js'
import { otp } from '../peers/otp.js'
import { xstateCast, xstateIdle, xstateSpawn } from '../peers/xstate.js'
import { bytesEach, type Workload } from '../workload.js'

const MILLION = 1_000_000

async function ring(main: Process, hops: number): Promise<void> {
  let seen = 0
  const hop = async (self: Process, next: Pid): Promise<void> => {
    for (;;) {
      const token = (await self.receive()) as number | 'stop'
      if (token === 'stop') return self.send(next, 'stop')
      seen++
      if (token === 0) self.send(main.pid, 'done')
      else self.send(next, token - 1)
    }
  }
  const first = main.spawn(async (self) => hop(self, (await self.receive()) as Pid))
  let last = first
  for (let size = 1; size < 1000; size++) {
    const next = last
    last = main.spawn((self) => hop(self, next))
  }
  main.send(first, last)
  main.send(first, hops)
  await main.receive()
  main.send(first, 'stop')
  assert.equal(seen, hops + 1)
}

async function pingPong(main: Process, messages: number): Promise<void> {
  const echo = main.spawn(async (self) => {
    for (let round = 0; round < messages / 2; round++) {
      const ping = (await self.receive()) as { type: 'ping'; from: Pid }
      self.send(ping.from, 'pong')
    }
  })
  let pongs = 0
  for (let round = 0; round < messages / 2; round++) {
    main.send(echo, { type: 'ping', from: main.pid })
    if ((await main.receive()) === 'pong') pongs++
  }
  assert.equal(pongs, messages / 2)
}

async function spawnAndWatch(main: Process, count: number): Promise<void> {
  let ended = 0
  for (let made = 0; made < count; made += 1000) {
    for (let index = 0; index < 1000; index++) main.monitor(main.spawn(() => {}))
    for (let index = 0; index < 1000; index++) {
      const signal = (await main.receive()) as Signal
      if (signal.type === 'DOWN' && signal.reason === 'normal') ended++
    }
  }
  assert.equal(ended, count)
}

async function receiveLoop(self: Process): Promise<void> {
  while ((await self.receive()) !== 'stop');
}

function idleBytes(make: (main: Process) => unknown): () => Promise<number> {
  return onNode(async (main) => {
    const bytes = await bytesEach(MILLION, async () => {
      for (let made = 0; made < MILLION; made++) await make(main)
      await main.drain(main.pid)
    })
    assert.equal(main.node.processes().length, MILLION + 1)
    return bytes
  })
}

export const local: Workload[] = [
  { name: 'ring', unit: '/s', measure: rateOnNode(2 * MILLION, ring), rivals: [otp('ring', 2)] },
  {
    name: 'receive',
    unit: '/s',
    measure: rateOnNode(MILLION, pingPong),
    rivals: [otp('receive', 2)],
  },
  {
    name: 'cast',
    unit: '/s',
    measure: rateOnNode(2 * MILLION, async (main, count) => {
      const counter = await main.start(Counter)
      await casts(main, counter, count, () => main.cast(counter, 'add', 1))
    }),
    rivals: [otp('cast', 4), xstateCast],
  },
  {
    name: 'call',
    unit: '/s',
    measure: rateOnNode(500_000, async (main, count) => {
      const counter = await main.start(Counter)
      await calls(main, counter, count)
      assert.equal(await main.call(counter, 'add', 0), count)
    }),
    rivals: [otp('call', 5)],
  },
  {
    name: 'spawn',
    unit: '/s',
    measure: rateOnNode(300_000, spawnAndWatch),
    rivals: [otp('spawn', 2), xstateSpawn],
  },
  {
    name: 'idle_bytes',
    unit: 'B',
    measure: idleBytes((main) => main.start(Counter)),
    rivals: [otp('idle_bytes', 5), xstateIdle],
  },
  {
    name: 'idle_loop_bytes',
    unit: 'B',
    measure: idleBytes((main) => main.spawn(receiveLoop)),
    rivals: [otp('idle_bytes', 2)],
  },
]
