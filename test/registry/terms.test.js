import assert from 'node:assert/strict'
import fc from 'fast-check'
import { groups, registry } from 'rookery'
import { test } from 'uvu'
import { ExactSum } from '../../dist/registry/table/exact-sum.js'
import { onNode } from '../support/on-node.js'

const { ANY, reg, select, unreg, where } = registry
const terms = (ctx, pattern) => select(ctx, pattern).map(({ key }) => key[2])

test(
  'terms that only look alike are different keys, and each comes back as it was',
  onNode((self, { node }) => {
    const other = node.spawn(() => {})
    const long = Array.from({ length: 40 }, (_, index) => index)
    const parts = [
      ...[1, '1', 1n, true, 'true', null, 'null', '', Number.NaN, Number.POSITIVE_INFINITY],
      ...[[], {}, '[]', '\0[]', [1], [[1]], { 0: 1 }, Uint8Array.of(1), '\ud800', '\ud801'],
      ...[self.pid, other, String(self.pid), { bigint: '1' }, long, long.slice(1), 2n ** 200n],
      JSON.parse('{"__proto__": 1}'),
    ]
    const all = [...parts, ...parts.map((part) => ['in', part]), ...parts.map((a) => ({ a }))]
    for (const [index, term] of all.entries()) reg(self, ['n', 'l', term], index)
    for (const { key, value } of select(self, {})) assert.deepEqual(key[2], all[value])
    for (const term of all) unreg(self, ['n', 'l', term])
    assert.deepEqual(select(self, {}), [])
  }),
)

test(
  'the order of fields, the sign of zero and the class of bytes make no difference',
  onNode((self) => {
    reg(self, ['n', 'l', ['x', { a: 0, b: Buffer.from('hi') }]])
    assert.equal(where(self, ['n', 'l', ['x', { b: Uint8Array.of(104, 105), a: -0 }]]), self.pid)
  }),
)

test(
  'changing a term after use, or one that a read gave, changes no key',
  onNode((self) => {
    const flat = ['user', 1]
    const deep = ['user', { id: [1] }]
    reg(self, ['n', 'l', flat])
    reg(self, ['n', 'l', deep])
    flat[1] = 2
    deep[1].id.push(2)
    for (const term of terms(self, {})) term.pop()
    assert.deepEqual(terms(self, {}), [
      ['user', 1],
      ['user', { id: [1] }],
    ])
  }),
)

test(
  'what is cyclic, too deep, too wide or no term is refused, and changes nothing',
  onNode(async (self) => {
    const cyclic = []
    cyclic.push(cyclic)
    let deep = 0
    let doubling = 0
    for (let level = 0; level < 1000; level++) deep = { deep }
    for (let level = 0; level < 50; level++) doubling = [doubling, doubling]
    const unsupported = [undefined, () => {}, Symbol('s'), ANY, new Date(0), new Map(), self]
    const bad = [cyclic, deep, doubling, new Array(2), new Array(1e9), { a: undefined }]
    for (const term of [...bad, ...unsupported, ...unsupported.map((part) => ['in', part])]) {
      assert.throws(() => reg(self, ['p', 'l', term]), { code: 'badArgument' })
      assert.throws(() => where(self, ['n', 'l', term]), { code: 'badArgument' })
      assert.throws(() => groups.join(self, term), { code: 'badArgument' })
      await assert.rejects(reg(self, ['p', 'g', term]), { code: 'badArgument' })
      await assert.rejects(reg(self, ['n', 'g', term]), { code: 'badArgument' })
    }
    assert.throws(() => select(self, { term: cyclic }), { code: 'badArgument' })
    assert.throws(() => groups.join(self, 'x'.repeat(70_000)), { code: 'tooLarge' })
    assert.deepEqual([select(self, {}), groups.which(self)], [[], []])
  }),
)

test(
  'ANY matches anything at its place, at any depth',
  onNode((self) => {
    const all = ['a', ['a'], ['a', 1], ['a', 2], ['b', 1], ['a', 1, 'x'], ['a', { id: 1, n: [2] }]]
    for (const term of all) reg(self, ['p', 'l', term])
    const found = (term) => terms(self, { term })
    assert.equal(found(ANY).length, all.length)
    assert.deepEqual(found(['a', ANY]), [all[2], all[3], all[6]])
    assert.deepEqual(found([ANY, 1]), [all[2], all[4]])
    assert.deepEqual(found(['a', ANY, 'y']), [])
    assert.deepEqual(found(['a', { id: ANY, n: [ANY] }]), [all[6]])
    assert.deepEqual(found(['a', { id: ANY }]), [])
    assert.deepEqual(found(['a', 2]), [all[3]])
  }),
)

test('a sum is the double nearest to the true sum of what is left in it', () => {
  const SCALE = 2 ** 200
  const term = fc
    .tuple(
      fc.integer({ min: -(2 ** 53) + 1, max: 2 ** 53 - 1 }),
      fc.integer({ min: -120, max: 60 }),
    )
    .map(([digits, exponent]) => digits * 2 ** exponent)
  const property = fc.property(fc.array(fc.tuple(term, fc.boolean())), (steps) => {
    const sum = new ExactSum()
    for (const [value] of steps) sum.add(value)
    let exact = 0n
    for (const [value, stays] of steps) {
      if (stays) exact += BigInt(value * SCALE)
      else sum.add(-value)
    }
    assert.equal(sum.value, Number(exact) / SCALE)
  })
  fc.assert(property, { seed: 1, numRuns: 2000 })
})

test.run()
