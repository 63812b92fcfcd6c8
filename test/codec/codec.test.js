import assert from 'node:assert/strict'
import { inspect } from 'node:util'
import { runInNewContext } from 'node:vm'
import fc from 'fast-check'
import { RookeryError } from 'rookery'
import { test } from 'uvu'
import { decodeValue, encodeValue, portable } from '../../dist/codec/codec.js'

const MIB = 1024 * 1024
const roundTrip = (value) => decodeValue(encodeValue(value))
const nested = (levels, inner) => (levels === 0 ? inner : [nested(levels - 1, inner)])

const codeUnits = fc
  .array(fc.oneof(fc.nat(0xffff), fc.constantFrom(0xfeff, 0xd800, 0xdc00, 0)), { size: 'medium' })
  .map((units) => String.fromCharCode(...units))

const values = fc.anything({
  key: fc.oneof(codeUnits, fc.constantFrom('__proto__', 'constructor', 'toJSON', 'a', '1')),
  values: [
    codeUnits,
    fc.string({ unit: 'binary', size: 'medium' }),
    fc.double(),
    fc.integer({ min: -40, max: 300 }),
    fc.maxSafeInteger(),
    fc.bigInt(),
    fc.date({ noInvalidDate: true }),
    fc.uint8Array().map((bytes) => Buffer.from(bytes)),
    fc.constantFrom(undefined, null, true, -0, 0n, 2n ** 63n, -(2n ** 63n), -(7n ** 999n)),
  ],
  withMap: true,
  withSet: true,
  withNullPrototype: true,
  withTypedArray: true,
})

test('every value that can travel comes back exactly', () => {
  const property = fc.property(values, (value) => assert.deepEqual(roundTrip(value), value))
  fc.assert(property, { seed: 1, numRuns: 1000 })
})

test('a long string keeps its byte-order mark', () => {
  const text = `\ufeff${'x'.repeat(1000)}`
  assert.equal(roundTrip(text), text)
})

test('a value of several runs of tokens comes back exactly, and is refused if cut or extended', () => {
  const row = (id) => ({ id, name: 'é'.repeat(id % 300), bytes: Buffer.of(id), none: undefined })
  const value = Array.from({ length: 20_000 }, (_, id) => row(id))
  const bytes = encodeValue(value)
  assert.deepEqual(decodeValue(bytes), value)
  assert.throws(() => decodeValue(bytes.subarray(0, -1)), /damaged/)
  assert.throws(() => decodeValue(Buffer.concat([bytes, Buffer.of(0)])), /damaged/)
  for (const length of [65_532, 65_533, 65_534]) {
    assert.equal(roundTrip(Array(length).fill(null)).length, length)
  }
})

test('stored bytes keep their meaning', () => {
  const value = { a: [1, -2, 'x'], b: { a: 5n, b: null } }
  const hex = '9efe02a161a162fd0301fcfea178ff00d30000000000000005c0'
  assert.equal(Buffer.from(encodeValue(value)).toString('hex'), hex)
})

test('binaries keep their class, and share no memory with the original or the bytes', () => {
  const views = () => [
    Buffer.alloc(20_000, 1),
    new Float64Array([1, 2, 3]).subarray(1),
    new BigInt64Array([-1n]),
    new DataView(new ArrayBuffer(3)),
    new ArrayBuffer(2),
  ]
  const original = views()
  const bytes = encodeValue(original)
  original[0].fill(9)
  const copy = decodeValue(bytes)
  bytes.fill(0)
  assert.deepEqual(copy, views())
})

test('an error keeps its class, stack, code, fields and cause', () => {
  const cause = Object.assign(new TypeError('inner'), { code: 'E_INNER', path: '/x' })
  const error = new RookeryError('exited', 'outer', { cause: new AggregateError([cause], 'all') })
  const copy = roundTrip(error)
  assert.deepEqual(copy, error)
  assert.equal(copy.stack, error.stack)
  assert.ok(copy instanceof RookeryError && copy.cause instanceof AggregateError)
  assert.deepEqual(copy.cause.errors, [cause])
})

test('values of another realm travel', () => {
  const value = runInNewContext('({ list: [new Map([[1, new Date(5)]]), new Uint8Array(1)] })')
  assert.deepEqual(roundTrip(value), { list: [new Map([[1, new Date(5)]]), new Uint8Array(1)] })
})

test('what cannot travel is named by its field', () => {
  const cycle = { list: [] }
  cycle.list.push({ owner: cycle })
  const cases = [
    [{ a: [0, () => {}] }, /^value\.a\[1\] is a function/],
    [{ 'x y': Symbol() }, /^value\['x y'\] is a symbol/],
    [new Map([['k', Promise.resolve()]]), /^value\.get\('k'\) is an instance of Promise/],
    [{ user: new (class User {})() }, /^value\.user is an instance of User/],
    [[new (class Stack extends Array {})()], /^value\[0\] is an instance of Stack/],
    [new Error('x', { cause: /x/ }), /^value\.cause is an instance of RegExp/],
    [cycle, /^value\.list\[0\]\.owner is value again/],
  ]
  for (const [value, message] of cases) {
    assert.throws(() => encodeValue(value), { code: 'badArgument', message })
  }
})

test('a value may be 200 levels deep and 64 MiB large', () => {
  assert.deepEqual(roundTrip(nested(200, -1)), nested(200, -1))
  assert.throws(() => encodeValue(nested(201, 1)), { code: 'tooLarge', message: /200 levels/ })
  const bytes = Buffer.alloc(64 * MIB + 1)
  assert.equal(roundTrip(bytes.subarray(1)).length, 64 * MIB)
  assert.throws(() => encodeValue({ bytes }), { code: 'tooLarge', message: /value\.bytes/ })
})

test('a value may have 5,000,000 parts, of which an array takes two', () => {
  assert.ok(encodeValue(Array(4_999_998).fill(0)).length > 4_999_998)
  assert.throws(() => encodeValue(Array(4_999_999)), { code: 'tooLarge', message: /5000000 parts/ })
})

test('an error without a stack arrives without one', () => {
  const error = new Error('x')
  delete error.stack
  assert.equal(roundTrip(error).stack, undefined)
})

test('a reason that cannot travel keeps what can', () => {
  const error = Object.assign(new RangeError('no', { cause: () => {} }), { code: 7, run() {} })
  const copy = roundTrip(portable(error))
  assert.ok(copy instanceof RangeError)
  assert.deepEqual([copy.message, copy.code, copy.run], ['no', 7, undefined])
  assert.match(copy.cause, /Function/)
  assert.equal(portable(Symbol('why')), 'Symbol(why)')
})

test('bytes that were cut short are refused, and other damage pollutes no prototype', () => {
  const property = fc.property(values, fc.nat(), fc.nat(255), (value, place, byte) => {
    const bytes = encodeValue(value)
    assert.throws(() => decodeValue(bytes.subarray(0, place % bytes.length)))
    bytes[place % bytes.length] = byte
    try {
      decodeValue(bytes)
    } catch (error) {
      assert.match(error.message, /^the data is damaged/)
    }
    assert.deepEqual(Object.keys(Object.prototype), [])
  })
  fc.assert(property, { seed: 2, numRuns: 500 })
})

test('the error over damaged bytes, which is logged, quotes none of them', () => {
  const bytes = Buffer.concat([encodeValue({ card: '4111 1111' }), Buffer.of(0)])
  assert.throws(
    () => decodeValue(bytes),
    (error) => /damaged/.test(error.message) && !inspect(error).includes('4111'),
  )
})

test.run()
