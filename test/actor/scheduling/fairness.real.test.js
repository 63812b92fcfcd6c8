// On the real event loop. Progress is counted in ticks and messages, so a slow machine passes too.

import assert from 'node:assert/strict'
import { setImmediate as nextTick } from 'node:timers/promises'
import { defineServer, registry, startNode } from 'rookery'
import { test } from 'uvu'
import { endOf, idle } from '../../support/on-node.js'

const Echo = defineServer({
  init() {},
  handlers: {
    echo: (_state, value) => value,
    spin: (_state, _arg, self) => self.cast(self.pid, 'spin'),
  },
})

function onRealNode(body) {
  return async () => {
    const node = await startNode({ logger: false })
    try {
      await node.run(body)
    } finally {
      await node.stop()
    }
  }
}

function burn(ms) {
  const end = performance.now() + ms
  while (performance.now() < end);
}

const HOGS = {
  'two processes that only message each other': async (self) => {
    const other = self.spawn(async (echo) => {
      for await (const from of echo) echo.send(from, 'pong')
    })
    for (;;) {
      self.send(other, self.pid)
      await self.receive()
    }
  },
  'a server that casts to itself': async (self) => self.cast(await self.start(Echo), 'spin'),
  'a loop of calls': async (self) => {
    const echo = await self.start(Echo)
    for (;;) await self.call(echo, 'echo')
  },
  'a loop that retries a call to nobody': async (self) => {
    while (!self.signal.aborted) await self.call(['n', 'l', 'nobody'], 'echo').catch(() => {})
  },
  'a loop that retries a global name that is taken': async (self) => {
    const name = ['n', 'g', 'taken']
    await self.start(Echo, undefined, { name })
    while (!self.signal.aborted) await registry.reg(self, name).catch(() => {})
  },
  'a loop that asks whether the node is ready': async (self) => {
    while (!self.signal.aborted) await self.node.ready().catch(() => {})
  },
  'a loop that takes a free name as a standby': async (self) => {
    for (;;) {
      await registry.standby(self, ['n', 'l', 'lock'])
      registry.unreg(self, ['n', 'l', 'lock'])
    }
  },
  'a loop that stands by for a global name that it holds': async (self) => {
    for (;;) await registry.standby(self, ['n', 'g', 'lock'])
  },
  'a loop that polls an empty mailbox': async (self) => {
    for (;;) await self.receive(0)
  },
  'a producer that always finds room': async (self) => {
    for (;;) await self.drain(self.pid)
  },
  'a chain of spawns': function again(self) {
    self.spawn(again)
  },
  'an ended process that retries for ever': async (self) => {
    self.stop()
    for (;;) await self.receive().catch(() => {})
  },
}

for (const [name, hog] of Object.entries(HOGS)) {
  test(
    `the event loop and other processes keep running beside ${name}`,
    onRealNode(async (self) => {
      const echo = await self.start(Echo)
      await self.node.ready()
      self.spawn(hog)
      await self.sleep(20)
      for (let tick = 0; tick < 10; tick++) {
        await nextTick()
        assert.equal(await self.call(echo, 'echo', tick), tick)
      }
    }),
  )
}

test(
  'with slow messages for many processes, only a few are handled between two ticks',
  onRealNode(async (self) => {
    let handled = 0
    const work = () => {
      burn(1)
      handled++
    }
    const Slow = defineServer({ init() {}, handlers: {}, info: work })
    const pids = []
    for (let made = 0; made < 100; made++) {
      pids.push(await self.start(Slow))
      pids.push(
        self.spawn(async (other) => {
          for (;;) work(await other.receive())
        }),
      )
    }
    for (const pid of [...pids, ...pids]) self.send(pid, 'work')
    const perTurn = []
    for (let before = 0; handled < 400; before = handled) {
      await nextTick()
      perTurn.push(handled - before)
    }
    // The first tick may still run on the long stride that quick messages have earned.
    assert.ok(perTurn[0] <= 100 && Math.max(...perTurn.slice(2)) <= 6, String(perTurn))
  }),
)

test(
  'a chain of a million links unwinds over several ticks',
  onRealNode(async (self) => {
    let first
    const last = await new Promise((resolve) => {
      let left = 1_000_000
      const extend = (link) => {
        if (--left > 0) link.spawn(extend, { link: true })
        else resolve(link.pid)
        return link.receive()
      }
      first = self.spawn(extend)
    })
    const ended = endOf(self, last)
    self.exit(first, 'boom')
    let ticks = 0
    for (; self.isAlive(last); ticks++) await nextTick()
    assert.equal(await ended, 'boom')
    assert.ok(ticks > 5, `${ticks} ticks`)
  }),
)

test(
  'the heap does not grow while a parent spawns, links, monitors and ends 100,000 at a time',
  onRealNode(async (self) => {
    self.trapExits = true
    const heaps = []
    for (let round = 0; round < 5; round++) {
      const pids = Array.from({ length: 100_000 }, () => self.spawn(idle, { link: true }))
      for (const pid of pids) self.monitor(pid)
      await self.sleep(0)
      for (const pid of pids.splice(0)) self.exit(pid, 'kill')
      for (let signal = 0; signal < 200_000; signal++) await self.receive()
      gc()
      heaps.push(process.memoryUsage().heapUsed)
    }
    // Eight bytes kept for each process would be 2.4 MB.
    assert.ok(heaps[4] - heaps[1] < 1_000_000, String(heaps))
  }),
)

test.run()
