// The waits and callbacks on which the later layers are built. None of them is public.

import assert from 'node:assert/strict'
import { getEventListeners } from 'node:events'
import { test } from 'uvu'
import { after, runAs } from '#dist/actor/callbacks.js'
import { coalesce } from '#dist/actor/scheduling/coalesce.js'
import { Condition } from '#dist/actor/scheduling/condition.js'
import { deadlineIn, NO_DEADLINE, within } from '#dist/actor/scheduling/deadline.js'
import { endOf, idle, onNode, rejection } from '../../support/on-node.js'

const never = new Promise(() => {})
const late = () => new Error('late')

/** A process that does nothing, as the internal object that owns callbacks. */
const spawnOwner = (self) => self.spawn(idle).actor

test(
  'a condition tests only the waiters of the notified key, until their predicate holds',
  onNode(async ({ runtime }) => {
    const condition = new Condition()
    const tested = []
    let value = 0
    const reaches = (key, wanted) => {
      const predicate = () => tested.push(key) && value === wanted
      return condition.until(runtime, key, predicate, deadlineIn(runtime, 100))
    }
    const waits = [reaches('a', 0), reaches('a', 2), reaches('b', 2)]
    tested.length = 0
    for (value = 1; value <= 3; value++) condition.notify('a')
    assert.deepEqual(await Promise.all(waits), [true, true, false])
    condition.notify('b')
    assert.deepEqual(tested, ['a', 'a'])
  }),
)

test(
  'a condition gives false once its signal aborts, and leaves no listener',
  onNode(async (self) => {
    const condition = new Condition()
    const controller = new AbortController()
    const deadline = { ...NO_DEADLINE, signal: controller.signal }
    const both = () => [
      condition.until(self.runtime, 'a', () => false, deadline),
      condition.wait(self, 'a', () => false, deadline),
    ]
    const earlier = both()
    controller.abort()
    assert.deepEqual(await Promise.all([...earlier, ...both()]), [false, false, false, false])
    assert.equal(getEventListeners(controller.signal, 'abort').length, 0)
  }),
)

test(
  "a process's wait for a condition resolves when it holds, and ends with the process",
  onNode(async (self) => {
    const condition = new Condition()
    const owner = spawnOwner(self)
    let ready = false
    const own = condition.wait(self, 'a', () => ready)
    const other = condition.wait(owner, 'a', () => ready && assert.fail('still subscribed'))
    self.exit(owner.pid, 'shutdown')
    ready = true
    condition.notify('a')
    assert.equal(await own, true)
    assert.equal((await rejection(other)).code, 'stopped')
  }),
)

test(
  "a wait inside a user's call gives false at its timeout, and rejects when its signal aborts",
  onNode(async (self) => {
    const condition = new Condition()
    const controller = new AbortController()
    const wait = (predicate) => condition.waitInCall(self, 'a', predicate, 100, controller.signal)
    let ready = false
    const waits = [wait(() => true), wait(() => ready), wait(() => false)]
    ready = true
    condition.notify('a')
    assert.deepEqual(await Promise.all(waits), [true, true, false])
    const pending = wait(() => false)
    controller.abort(new Error('aborted'))
    await assert.rejects(pending, /aborted/)
  }),
)

test(
  'within settles as its promise does, or rejects at the deadline',
  onNode(async (self) => {
    const { runtime } = self
    const run = (promise) => within(runtime, deadlineIn(runtime, 100), promise, late)
    assert.equal(await run(self.sleep(90).then(() => 7)), 7)
    await assert.rejects(run(Promise.reject(new Error('own'))), /own/)
    await assert.rejects(run(self.sleep(110)), /late/)
  }),
)

test(
  'within rejects when its signal aborts or has aborted, and leaves no listener',
  onNode(async ({ runtime }) => {
    const controller = new AbortController()
    const run = (promise) =>
      within(runtime, { ...NO_DEADLINE, signal: controller.signal }, promise, late)
    await run(Promise.resolve())
    assert.equal(getEventListeners(controller.signal, 'abort').length, 0)
    const pending = run(never)
    controller.abort()
    await assert.rejects(pending, /late/)
    await assert.rejects(run(never), /late/)
    assert.equal(getEventListeners(controller.signal, 'abort').length, 0)
  }),
)

test(
  'only a keepAlive deadline keeps the program running',
  onNode(async ({ runtime }) => {
    const keepsAlive = (options) => {
      void within(runtime, { ...deadlineIn(runtime, 100), ...options }, never, late).catch(() => {})
      return Number.isFinite(runtime.timers.msUntilKeepAliveTimer())
    }
    assert.deepEqual([keepsAlive({}), keepsAlive({ keepAlive: true })], [false, true])
  }),
)

test('coalesce runs once for all earlier calls, and again for a call during the run', () => {
  const tasks = []
  let runs = 0
  const request = coalesce(
    (task) => tasks.push(task),
    () => ++runs === 1 && request(),
  )
  request()
  request()
  assert.deepEqual([tasks.length, runs], [1, 0])
  for (const task of tasks) task()
  assert.deepEqual([tasks.length, runs], [2, 2])
})

test(
  'after fires once, unless it is cancelled or its owner ends, and leaves no exit hook',
  onNode(async (self) => {
    const [owner, ended] = [spawnOwner(self), spawnOwner(self)]
    const fired = []
    after(owner, 10, () => fired.push('due'))
    after(owner, 10, () => fired.push('cancelled'))()
    after(ended, 10, () => fired.push('ended'))
    self.exit(ended.pid, 'shutdown')
    await self.sleep(5)
    assert.deepEqual(fired, [])
    await self.sleep(50)
    assert.deepEqual(fired, ['due'])
    assert.deepEqual(owner.listExitHooks(), [])
  }),
)

test(
  'a callback that throws or rejects crashes its owner, after which none runs',
  onNode(async (self) => {
    const error = new Error('broken')
    const throwing = () => {
      throw error
    }
    for (const run of [runAs, (owner, work) => after(owner, 1, work)]) {
      for (const work of [throwing, async () => throwing()]) {
        const owner = spawnOwner(self)
        const reason = endOf(self, owner.pid)
        run(owner, work)
        assert.equal(await reason, error)
        let ran = false
        runAs(owner, () => {
          ran = true
        })
        assert.equal(ran, false)
      }
    }
  }),
)

test.run()
