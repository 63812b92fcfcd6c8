// A flood is read over many ticks. These tests count ticks, so load on the machine cannot fail
// them.

import assert from 'node:assert/strict'
import { setImmediate as nextTick } from 'node:timers/promises'
import { test } from 'uvu'
import { AsyncContext } from '../../../dist/actor/scheduling/async-context.js'
import { Scheduler } from '../../../dist/actor/scheduling/scheduler.js'
import { Connection } from '../../../dist/cluster/transport/connection.js'
import { Kind } from '../../../dist/cluster/transport/wire.js'

const RECORD_MS = 0.001

/** Two ends of a wire. The far one's clock moves by `costOf` each message that it takes in. */
function wired(costOf) {
  const far = { received: 0, work: 0, closedAt: undefined, frames: 0 }
  const clock = { workTime: () => far.work, setImmediate }
  const runtime = { env: { clock }, scheduler: new Scheduler(clock, new AsyncContext()) }
  const ends = [0, 1].map((side) => {
    const send = (frame) => {
      far.frames++
      setImmediate(() => ends[1 - side].message(frame))
    }
    const socket = { unsent: 0, attach() {}, destroy() {}, send }
    const closed = () => {
      far.closedAt = far.received
    }
    return new Connection({ runtime, acked() {}, closed }, socket, { name: 'peer' })
  })
  ends[0].signals = { receive() {} }
  ends[1].signals = {
    receive(_kind, _target, _ref, _detail, value) {
      far.received++
      far.work += costOf(value)
    },
  }
  const send = (value) => ends[0].send(Kind.send, 1, 0, undefined, value)
  const answer = (value) => ends[1].send(Kind.send, 1, 0, undefined, value)
  return Object.assign(far, { send, answer, hangUp: () => ends[1].closed('it hung up') })
}

/** The most work that the far end does in one tick, until `done`. */
async function longestTick(far, done) {
  let longest = 0
  while (!done()) {
    const before = far.work
    await nextTick()
    longest = Math.max(longest, far.work - before)
  }
  return longest
}

test('a flood of messages is taken in 2 ms at a time', async () => {
  const far = wired(() => RECORD_MS)
  for (let count = 0; count < 400_000; count++) far.send(count)
  assert.ok((await longestTick(far, () => far.received === 400_000)) < 2.1)
})

test('so is what had arrived when the socket closed, and the close comes after it', async () => {
  const far = wired(() => RECORD_MS)
  for (let count = 0; count < 100_000; count++) far.send(count)
  await longestTick(far, () => far.received > 5000)
  setImmediate(far.hangUp)
  assert.ok((await longestTick(far, () => far.closedAt !== undefined)) < 2.1)
  assert.equal(far.closedAt, 100_000)
})

test('the event loop runs after each huge message', async () => {
  const far = wired(() => 100)
  for (let count = 0; count < 4; count++) far.send(Buffer.alloc(8 * 1024 * 1024))
  assert.equal(await longestTick(far, () => far.received === 4), 100)
})

test('a single reply does not wait for the end of the tick, and a stream of them does', async () => {
  const far = wired(() => 0)
  far.send('question')
  await longestTick(far, () => far.received === 1)
  far.frames = 0
  for (let count = 0; count < 100; count++) {
    far.answer(count)
    await Promise.resolve()
  }
  assert.equal(far.frames, 1)
  await nextTick()
  assert.equal(far.frames, 2)
})

test.run()
