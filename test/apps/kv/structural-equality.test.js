import assert from 'node:assert/strict'
import { isDeepStrictEqual } from 'node:util'
import fc from 'fast-check'
import { test } from 'uvu'
import { isStructurallyEqual } from '#dist/apps/kv/structural-equality.js'
import { decodeValue, encodeValue } from '#dist/codec/codec.js'

/** Few leaves, so that two values are often equal. */
const { value: values } = fc.letrec((tie) => {
  const items = fc.array(tie('value'), { maxLength: 2 })
  const pairs = (keys) => fc.array(fc.tuple(keys, tie('value')), { maxLength: 2 })
  const leaves = [
    0,
    -0,
    Number.NaN,
    '0',
    0n,
    null,
    undefined,
    'x'.repeat(200),
    new Date(0),
    new Date(1),
    Buffer.of(0),
    Uint8Array.of(0),
    Uint8Array.of(1),
    new ArrayBuffer(1),
    new Error('a'),
    new Error('a'),
    new Error('b'),
    new TypeError('a'),
  ]
  return {
    value: fc.oneof(
      { maxDepth: 3 },
      fc.constantFrom(...leaves),
      items,
      items.map((members) => new Set(members)),
      pairs(tie('value')).map((entries) => new Map(entries)),
      pairs(fc.constantFrom('a', 'stack')).map(Object.fromEntries),
    ),
  }
})

function reversed(value) {
  if (Array.isArray(value)) return value.map(reversed)
  if (value instanceof Set || value instanceof Map)
    return new value.constructor(reversed([...value]).reverse())
  if (value?.constructor !== Object) return value
  return Object.fromEntries(reversed(Object.entries(value)).reverse())
}

/** Node 24.16's `isDeepStrictEqual` throws when it compares a Map's `undefined` key with an object. */
function withBoxedKeys(value) {
  if (Array.isArray(value)) return value.map(withBoxedKeys)
  if (value instanceof Set) return new Set(withBoxedKeys([...value]))
  if (value instanceof Map)
    return new Map(withBoxedKeys([...value].map(([key, item]) => [[key], item])))
  if (value?.constructor !== Object) return value
  return Object.fromEntries(withBoxedKeys(Object.entries(value)))
}

const decoded = (value) => decodeValue(encodeValue(value))

test('it agrees with isDeepStrictEqual, and ignores the order of fields, members and keys', () => {
  const property = fc.property(fc.array(values, { minLength: 10 }), (all) => {
    for (const one of all.map((value) => decoded(new Set([value])))) {
      assert.ok(isStructurallyEqual(one, decoded(reversed(one))))
      for (const other of all.map((value) => decoded(new Set([value])))) {
        const expected = isDeepStrictEqual(withBoxedKeys(one), withBoxedKeys(other))
        assert.equal(isStructurallyEqual(one, other), expected)
        assert.equal(isStructurallyEqual([...one], [...other]), expected)
      }
    }
  })
  fc.assert(property, { seed: 1, numRuns: 40 })
})

test('it reads each member of a Set once, in whatever order they are', () => {
  let reads = 0
  const member = (id) =>
    Object.defineProperty({}, 'id', { enumerable: true, get: () => ++reads && id })
  const members = () => Array.from({ length: 1000 }, (_, id) => member(id))
  assert.ok(isStructurallyEqual(new Set(members()), new Set(members().reverse())))
  assert.equal(reads, 2000)
})

test.run()
