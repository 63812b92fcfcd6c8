// Whatever a handler does to a value that can travel, all copies of the state agree afterwards.

import assert from 'node:assert/strict'
import fc from 'fast-check'
import pino from 'pino'
import { defineLeader, fail, isPid, leaderOf } from 'rookery'
import { simulate } from 'rookery/testing'
import { test } from 'uvu'
import { until } from '../../support/until.js'

class Declined extends RangeError {}

/** Each makes a new value around `inner`. */
const WRAPPERS = {
  object: (inner) => ({ inner, zero: 0 }),
  bare: (inner) => Object.assign(Object.create(null), { inner }),
  array: (inner) => [0, inner],
  holes: (inner) => Object.assign([], { 2: inner }),
  mapValue: (inner) => new Map(Object.entries({ inner, zero: 0 })),
  mapKey: (inner) => new Map([[inner, 1]]),
  set: (inner) => new Set([inner, 'other']),
  cause: (inner) => new Error('outer', { cause: inner }),
  errorField: (inner) => Object.assign(new Declined('outer'), { inner }),
  aggregate: (inner) => new AggregateError([inner], 'many'),
  shallowlyFrozen: (inner) => Object.freeze({ inner }),
  twice: (inner) => [inner, inner],
  getter: (inner) => ({
    get inner() {
      return inner
    },
  }),
}
const LEAVES = {
  number: () => 0,
  text: () => 'text',
  bigint: () => 2n ** 70n,
  object: () => ({}),
  array: () => [],
  date: () => new Date(0),
  error: () => new TypeError('first'),
  buffer: () => Buffer.from('abcd'),
  floats: () => new Float64Array(2),
  arrayBuffer: () => new ArrayBuffer(2),
  view: () => new DataView(new ArrayBuffer(4), 1),
}

const build = ({ leaf, wrappers }) =>
  wrappers.reduce((inner, name) => WRAPPERS[name](inner), LEAVES[leaf]())
const isObject = (value) => typeof value === 'object' && value !== null && !isPid(value)
const isBinary = (value) => ArrayBuffer.isView(value) || value instanceof ArrayBuffer
const bytesOf = (value) => new Uint8Array(value.buffer ?? value, value.byteOffset, value.byteLength)

function entriesOf(value) {
  if (value instanceof Map || value instanceof Set) return [...value.entries()]
  const keys = value instanceof Error ? Object.getOwnPropertyNames(value) : Object.keys(value)
  return (Array.isArray(value) ? keys : keys.sort()).map((key) => [key, value[key]])
}

/** All that a handler can see of a value, as text. It does not pass through the codec. */
function describe(value) {
  if (!isObject(value)) return Object.is(value, -0) ? '-0' : `${typeof value} ${value}`
  if (isBinary(value)) return `${value.constructor.name}(${bytesOf(value)})`
  if (value instanceof Date) return `Date(${value.getTime()})`
  const collection = [Map, Set].find((kind) => value instanceof kind)
  const kind = (collection ?? Object.getPrototypeOf(value)?.constructor)?.name
  return `${kind}(${entriesOf(value).flat().map(describe)})`
}

function objectsIn(value) {
  if (!isObject(value)) return []
  if (isBinary(value) || value instanceof Date) return [value]
  return [value, ...entriesOf(value).flat().flatMap(objectsIn)]
}

/** Changes one of the objects in `root` in place. False if that object is frozen. */
function change(root, { target, way }) {
  const objects = objectsIn(root)
  const value = objects[objects.length - 1 - (target % objects.length)]
  try {
    if (isBinary(value)) bytesOf(value)[0]++
    else if (value instanceof Date) value.setTime(value.getTime() + 1)
    else if (value instanceof Map) value.set('zero', [-0, 1, {}][way])
    else if (value instanceof Set) value.add([-0, 1, {}][way])
    else if (Array.isArray(value)) value[[0, 0, value.length + 1][way]] = [-0, 1, 2][way]
    else if (value instanceof Error && way === 1) delete value.message
    else if (value instanceof Error && way === 2) value.message += '!'
    else value.zero = [-0, 1, new Date(0)][way]
    return true
  } catch {
    return false
  }
}

const recipes = fc.record({
  leaf: fc.constantFrom(...Object.keys(LEAVES)),
  wrappers: fc.array(fc.constantFrom(...Object.keys(WRAPPERS)), { maxLength: 3 }),
})
const ACTIONS = [
  'assign',
  'assignArg',
  'alias',
  'change',
  'changeSlowly',
  'changeAndFail',
  'changeAndThrow',
  'changeKept',
  'changeCopy',
  'changeReply',
]
const steps = fc.record({
  action: fc.constantFrom(...ACTIONS, 'change', 'assign'),
  recipe: recipes,
  target: fc.nat(3),
  way: fc.nat(2),
  node: fc.nat(1),
})

function defineStore(name, initial, kept) {
  const assign = (draft, value) => {
    kept.push(value)
    draft.value = value
    return value
  }
  return defineLeader({
    name,
    initial,
    leaderHandlers: {
      assign: (draft, { recipe }) => assign(draft, build(recipe)),
      assignArg: (draft, { value }) => assign(draft, value),
      alias(draft, step) {
        draft.alias = draft.value
        change([draft.alias], step)
      },
      change(draft, step) {
        draft.count++
        change(draft, step)
      },
      async changeSlowly(draft, step, self) {
        change(draft, step)
        await self.sleep(20)
      },
      changeAndFail: (draft, step) => fail(new Error(`${change(draft, step)}`)),
      changeAndThrow(draft, step) {
        throw new Error(`${change(draft, step)}`)
      },
      changeKept: (_draft, step) => change(kept, step),
      onLeader: describe,
    },
    handlers: { changeCopy: change, changeReply: (state) => state, onCopy: describe },
  })
}

test('after any change in place, all copies agree, and a call that failed changed nothing', () =>
  simulate({ seed: 1 }, async (sim) => {
    const nodes = await sim.cluster(2, { logger: false })
    let runs = 0
    const check = async (first, script) => {
      const name = `store ${++runs}`
      const initial = { count: 0, value: build(first) }
      const Store = defineStore(name, initial, [initial])
      const pids = await Promise.all(nodes.map((node) => node.start(Store)))
      const call = (index, method, arg) => nodes[index].call(pids[index], method, arg)
      const agreed = async () => {
        const views = []
        for (const index of [0, 1])
          views.push(await call(index, 'onLeader'), await call(index, 'onCopy'))
        for (const view of views) assert.equal(view, views[0])
        return views[0]
      }
      let before = await agreed()
      for (const step of script) {
        const { action, node } = step
        const leader = nodes.findIndex((one) => one.name === leaderOf(nodes[0], name))
        const outcome = await call(node, action, { ...step, value: build(step.recipe) }).then(
          (reply) => ({ reply }),
          (error) => ({ error }),
        )
        change([outcome.reply], step)
        if (action === 'changeAndThrow') {
          await until(sim, () => leaderOf(nodes[0], name) === nodes[1 - leader].name)
          pids[leader] = await nodes[leader].start(Store)
        } else if (action.startsWith('assign')) {
          assert.ifError(outcome.error)
        }
        const after = await agreed()
        if (outcome.error || /Copy|Reply|Kept/.test(action)) assert.equal(after, before)
        before = after
      }
      for (const [index, pid] of pids.entries()) nodes[index].exit(pid, 'kill')
    }
    const property = fc.asyncProperty(
      recipes,
      fc.array(steps, { minLength: 6, maxLength: 10 }),
      check,
    )
    await fc.assert(property, { seed: 1, numRuns: 50, endOnFailure: true })
  }))

test('a refused change in place does not reach a commit that is still being written', () =>
  simulate({ seed: 1 }, async (sim) => {
    const nodes = await sim.cluster(2, { logger: false })
    const Store = defineStore('store', {}, [])
    const leader = await nodes[0].start(Store)
    await nodes[0].call(leader, 'onLeader')
    const follower = await nodes[1].start(Store)
    const assigned = nodes[0].call(leader, 'assignArg', { value: Buffer.of(1) })
    const changed = nodes[0].call(leader, 'changeSlowly', { target: 0 })
    await assert.rejects(changed, { code: 'badArgument' })
    assert.deepEqual(await assigned, Buffer.of(1))
    assert.equal(await nodes[1].call(follower, 'onLeader'), describe({ value: Buffer.of(1) }))
    assert.equal(await nodes[1].call(follower, 'onCopy'), describe({ value: Buffer.of(1) }))
  }))

test('an error of the state can be logged with pino, which marks it while it does', () =>
  simulate({ seed: 1 }, async (sim) => {
    const node = await sim.startNode()
    const lines = []
    const logger = pino({}, { write: (line) => lines.push(JSON.parse(line).err.message) })
    const leaderHandlers = { log: ({ err }) => logger.error({ err }) }
    const initial = { err: new Error('first') }
    await node.call(await node.start(defineLeader({ name: 'log', initial, leaderHandlers })), 'log')
    assert.deepEqual(lines, ['first'])
  }))

test('a member of a Set can be read and changed, though it has no conversion to a string', () =>
  simulate({ seed: 1 }, async (sim) => {
    const nodes = await sim.cluster(2)
    const stateWith = (inner) => ({
      members: new Set([WRAPPERS.bare(inner), { toString: 'text', inner }, [WRAPPERS.bare(0)]]),
    })
    const Store = defineLeader({
      name: 'store',
      initial: stateWith(1),
      leaderHandlers: {
        count: (draft) => [...draft.members].length,
        add: (draft) => void draft.members.add('last'),
        increment(draft) {
          for (const member of draft.members) if (member.inner) member.inner++
        },
      },
      handlers: { onCopy: describe },
    })
    const pids = await Promise.all(nodes.map((node) => node.start(Store)))
    for (const [index, node] of nodes.entries()) {
      assert.equal(await node.call(pids[index], 'count'), 3)
      await node.call(pids[index], 'increment')
      assert.equal(await node.call(pids[index], 'onCopy'), describe(stateWith(index + 2)))
    }
    await nodes[0].call(pids[0], 'add')
    const expected = describe({ members: stateWith(3).members.add('last') })
    for (const [index, node] of nodes.entries()) {
      assert.equal(await node.call(pids[index], 'count'), 4)
      assert.equal(await node.call(pids[index], 'onCopy'), expected)
    }
  }))

test.run()
