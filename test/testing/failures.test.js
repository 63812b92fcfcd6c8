import assert from 'node:assert/strict'
import { readFile } from 'node:fs/promises'
import { setTimeout as realSleep, setImmediate as realTurn } from 'node:timers/promises'
import { defineServer } from 'rookery'
import { simulate } from 'rookery/testing'
import { test } from 'uvu'

const withNode = (body, options = {}) =>
  simulate(options, async (sim) => body(sim, await sim.startNode()))

test('a failure keeps its error, and adds the seed, the replay command and the last events', async () => {
  const thrown = new TypeError('boom')
  const failing = async (sim, node) => {
    await sim.advance(1500)
    sim.skew(node, 5)
    throw thrown
  }
  await assert.rejects(withNode(failing, { seed: 77 }), (error) => error === thrown)
  assert.equal(thrown.seed, 77)
  for (const text of [thrown.message, thrown.stack]) {
    assert.match(text, /boom.*1\.5\d\d s {2}test {2}skew by 5 ms n1.*seed 77/s)
    assert.match(text, /ROOKERY_SEED=77 node .*failures\.test\.js/)
  }
})

test('what is thrown need be no error, and the test need not be async', async () => {
  const failing = () => {
    throw 'a string'
  }
  await assert.rejects(simulate({ seed: 5 }, failing), /a string.*seed 5/s)
  assert.equal(await simulate({}, () => 42), 42)
})

test('without a seed, one is taken from ROOKERY_SEED or else picked', async () => {
  const seedOf = (options) => simulate(options, async (sim) => sim.seed)
  delete process.env.ROOKERY_SEED
  assert.notEqual(await seedOf({}), await seedOf({}))
  process.env.ROOKERY_SEED = ' 123 '
  assert.deepEqual([await seedOf({}), await seedOf({ seed: 4 })], [123, 4])
  process.env.ROOKERY_SEED = 'twelve'
  await assert.rejects(seedOf({}), /ROOKERY_SEED must be a whole number/)
  delete process.env.ROOKERY_SEED
})

test('a deadlock fails, and says who waits for what', async () => {
  const Relay = defineServer({
    name: 'relay',
    init: () => null,
    handlers: {
      pass: (_, [to, ...rest], self) => self.call(to, 'pass', rest, { timeout: Infinity }),
    },
  })
  const deadlock = async (_sim, node) => {
    const [a, b] = [await node.start(Relay), await node.start(Relay)]
    node.spawn((self) => self.sleep(Infinity), { label: 'sleeper' })
    await node.run((self) => {
      self.cast(a, 'pass', [b, a])
      return self.receive((message) => message === 'done')
    })
  }
  const { message } = await withNode(deadlock).catch((error) => error)
  assert.match(message, /can never finish/)
  assert.match(message, /the test waits on n1 for the end of a run/)
  assert.match(message, /\(relay\) waits for a call of 'pass' on <n1\.\d+>, with 1 in its mailbox/)
  assert.match(message, /\(sleeper\) waits for the end of a sleep/)
  assert.match(message, /> waits for a message that matches/)
})

const REAL = {
  'a long real timer': (signal) => realSleep(60_000, null, { signal }),
  'a short real timer': () => realSleep(1),
  'a real turn': () => realTurn(),
  'a file': () => readFile(new URL(import.meta.url)),
}

for (const [what, wait] of Object.entries(REAL)) {
  test(`a test or a process that awaits ${what} is told so`, async () => {
    for (const inProcess of [false, true]) {
      const controller = new AbortController()
      let work
      const waiting = () => {
        work = wait(controller.signal).catch(() => {})
        return work
      }
      const body = (_sim, node) => (inProcess ? node.run(waiting) : waiting())
      await assert.rejects(withNode(body), /real timer or real I\/O.*use sim\.advance/s)
      // Node tells only the kinds of work under way, so a leftover would hide the next run's own.
      controller.abort()
      await work
    }
  })
}

test('a test that goes on for ever fails at its time limit', async () => {
  const forEver = async (_sim, node) => {
    for (;;) await node.sleep(1000)
  }
  await assert.rejects(withNode(forEver, { timeLimit: 9000 }), /not finished in 9 s.*a sleep/s)
})

const Keeper = defineServer({
  init: () => null,
  handlers: { keep: (_state, message) => message.list.push('mine now') },
})
const receiver = async (self) => {
  await self.sleep(5)
  for await (const message of self) message.list.push('mine now')
}

const CHANGES = {
  'a field': (message) => Object.assign(message, { extra: undefined }),
  'a nested array': (message) => message.list[0].push(1),
  'a Map': (message) => message.map.set('key', 2),
  'a Date': (message) => message.date.setTime(1),
  'a typed array': (message) => message.bytes.fill(1),
}

function richMessage() {
  const message = {
    list: [[]],
    map: new Map([['key', 1]]),
    date: new Date(0),
    bytes: new Uint8Array(2),
  }
  return Object.assign(message, { itself: message })
}

const WAYS = {
  'a busy process': async (_sim, node) => {
    const pid = node.spawn(receiver)
    return (message) => node.send(pid, message)
  },
  'a waiting process': async (sim, node) => {
    const pid = node.spawn(receiver)
    await sim.advance(10)
    return (message) => node.send(pid, message)
  },
  'a server': async (_sim, node) => {
    const pid = await node.start(Keeper)
    return (message) => node.cast(pid, 'keep', message)
  },
}

for (const [whom, open] of Object.entries(WAYS)) {
  const sendAnd = (change) =>
    withNode(async (sim, node) => {
      const send = await open(sim, node)
      const message = richMessage()
      send(message)
      change(message)
      await sim.advance(10)
      return message
    })

  test(`changing a message after sending it to ${whom} fails the test`, async () => {
    for (const [what, change] of Object.entries(CHANGES)) {
      await assert.rejects(sendAnd(change), /to <n1\.\d+> was changed after it was sent/, what)
    }
  })

  test(`${whom} may change what it has received`, async () => {
    assert.deepEqual((await sendAnd(() => {})).list, [[], 'mine now'])
  })
}

test('a finished simulation leaves nothing running, and no rejection unhandled', async () => {
  await realSleep(20)
  const before = process.getActiveResourcesInfo()
  let signal
  const node = await withNode(async (sim, node) => {
    node.spawn(async (self) => {
      signal = self.signal
      for (;;) await self.sleep(0)
    })
    node.sleep(1000).then(() => assert.fail('the simulation went on'))
    await sim.advance(10)
    return node
  })
  await realSleep(20)
  assert.deepEqual([signal.aborted, node.processes()], [true, []])
  assert.deepEqual(process.getActiveResourcesInfo(), before)
})

test.run()
