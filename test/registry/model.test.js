// Random calls and exits, against a list of rows that follows gproc's rules in the plainest way.

import assert from 'node:assert/strict'
import { isDeepStrictEqual } from 'node:util'
import fc from 'fast-check'
import { registry } from 'rookery'
import { simulate } from 'rookery/testing'
import { test } from 'uvu'
import { agent, agents } from '../support/agents.js'

const TYPES = ['n', 'p', 'c', 'a', 'r', 'rc']
const TERMS = ['x', ['x', 1], ['x', 2]]
const fail = (code) => {
  throw Object.assign(new Error(code), { code })
}
const isAggregate = ([type]) => type === 'a' || type === 'rc'

/** A row without a pid is a shared key. */
class Model {
  rows = []
  standbys = []

  of(key) {
    return this.rows.filter((row) => isDeepStrictEqual(row.key, key))
  }

  own(pid, key) {
    return this.of(key).find((row) => row.pid === pid) ?? fail('notFound')
  }

  valueOf({ key, value }) {
    const [type, scope, term] = key
    if (type === 'rc') return this.of(['r', scope, term]).length
    if (type !== 'a') return value
    return this.of(['c', scope, term]).reduce((sum, row) => sum + row.value, 0)
  }

  reg(pid, key, value) {
    const unique = key[0] === 'n' || isAggregate(key)
    if (this.of(key).some((row) => row.pid === pid || (unique && pid && row.pid))) fail('taken')
    this.rows.push({ key, pid, value, initial: value })
  }

  ensureReg(pid, key, value) {
    const row = this.of(key).find((other) => other.pid === pid)
    if (row) row.value = value
    else this.reg(pid, key, value)
    return row ? 'updated' : 'new'
  }

  unreg(pid, key) {
    this.rows.splice(this.rows.indexOf(this.own(pid, key)), 1)
    const heir = this.standbys.find((standby) => isDeepStrictEqual(standby.key, key))
    if (heir) this.reg(heir.pid, key)
  }

  setValue(pid, key, value) {
    if (isAggregate(key)) fail('badArgument')
    this.own(pid, key).value = value
  }

  updateCounter(pid, key, by) {
    if (key[0] !== 'c') fail('badArgument')
    this.own(pid, key).value += by
    return this.own(pid, key).value
  }

  resetCounter(pid, key) {
    const before = this.updateCounter(pid, key, 0)
    const row = this.own(pid, key)
    row.value = row.initial
    return { before, after: row.value }
  }

  giveAway(pid, key, to) {
    const row = this.own(pid, key)
    if (to === pid) return
    if (this.of(key).some((other) => other.pid === to)) fail('taken')
    this.rows = [...this.rows.filter((other) => other !== row), { ...row, pid: to }]
  }

  standby(pid, key) {
    if (this.of(key).length === 0) this.reg(pid, key)
    else this.standbys.push({ pid, key })
  }

  exit(pid) {
    this.standbys = this.standbys.filter((standby) => standby.pid !== pid)
    for (const { key } of this.rows.filter((row) => row.pid === pid)) this.unreg(pid, key)
  }

  dropServedStandbys() {
    this.standbys = this.standbys.filter(({ pid, key }) => this.of(key)[0]?.pid !== pid)
  }
}

const OWNED = [
  'reg',
  'reg',
  'reg',
  'ensureReg',
  'unreg',
  'setValue',
  'updateCounter',
  'resetCounter',
]
const SHARED = { regShared: 'reg', unregShared: 'unreg', updateSharedCounter: 'updateCounter' }
const OTHER = ['giveAway', 'giveToEnded', 'standby', 'exit']

const steps = fc.array(
  fc.record({
    call: fc.constantFrom(...OWNED, ...Object.keys(SHARED), ...OTHER),
    who: fc.nat(2),
    whom: fc.nat(2),
    type: fc.constantFrom('n', 'c', ...TYPES),
    term: fc.constantFrom(TERMS[1], ...TERMS),
    number: fc.integer({ min: -9, max: 9 }),
  }),
  { maxLength: 120, size: 'max' },
)

async function result(action) {
  try {
    return { value: await action() }
  } catch (error) {
    return { code: error.code ?? error }
  }
}

async function play(sim, scope, script) {
  const node = await sim.startNode()
  await node.ready()
  const [ended, ...selves] = await agents(node, node, node, node)
  ended.stop()
  const model = new Model()
  for (const { call, who, whom, type, term, number } of script) {
    const self = selves[who]
    const { pid } = self
    const key = [type, scope, term]
    const value = isAggregate(key) && /reg/i.test(call) ? undefined : number
    const agree = async (real, modelled) =>
      assert.deepEqual(await result(real), await result(modelled), `${call} of ${key}`)
    if (call === 'exit') {
      self.stop()
      model.exit(pid)
      selves[who] = await agent(node)
    } else if (call === 'standby') {
      void registry.standby(self, ['n', scope, term])
      model.standby(pid, ['n', scope, term])
    } else if (call in SHARED) {
      const shared = [type === 'p' ? 'p' : 'c', scope, term]
      await agree(
        () => registry[call](node, shared, number),
        () => model[SHARED[call]](undefined, shared, number),
      )
    } else if (call === 'giveToEnded') {
      await agree(
        () => registry.giveAway(self, key, ended.pid),
        () => model.unreg(pid, key),
      )
    } else {
      const arg = call === 'giveAway' ? selves[whom].pid : value
      await agree(
        () => registry[call](self, key, arg),
        () => model[call](pid, key, arg),
      )
    }
    model.dropServedStandbys()
    if (scope === 'g') await sim.advance(20)
    compare(node, model, scope)
  }
}

function compare(node, model, scope) {
  for (const key of TYPES.flatMap((type) => TERMS.map((term) => [type, scope, term]))) {
    const rows = model.of(key).map((row) => ({ pid: row.pid, value: model.valueOf(row) }))
    const held = rows.filter(({ pid }) => pid !== undefined)
    const single = key[0] === 'n' || isAggregate(key) ? rows[0] : rows.find(({ pid }) => !pid)
    assert.deepEqual(registry.lookupValues(node, key), held)
    assert.equal(registry.where(node, key), held[0]?.pid)
    assert.equal(registry.getValue(node, key), single?.value)
  }
  assert.equal(registry.select(node, {}).length, model.rows.length)
}

for (const [scope, numRuns] of Object.entries({ l: 100, g: 25 })) {
  test(`random calls and exits in scope ${scope} agree with a plain model`, async () => {
    const property = fc.asyncProperty(steps, (script) =>
      simulate({ seed: 1 }, (sim) => play(sim, scope, script)),
    )
    await fc.assert(property, { seed: 7, numRuns, includeErrorInReport: true })
  })
}

test.run()
