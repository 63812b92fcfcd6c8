import assert from 'node:assert/strict'
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { brotliDecompressSync } from 'node:zlib'
import fc from 'fast-check'
import { test } from 'uvu'
import { LineScan } from '../../../dist/env/log/line-scan.js'
import { withTemporaryFolder } from '../../support/real/temporary-folder.js'

function scan(query, parts) {
  const search = new LineScan(query, parts)
  let text = ''
  for (;;) {
    const { lines, count, done } = search.next()
    if (lines !== undefined) text += brotliDecompressSync(lines)
    if (done) return { lines: text.split('\n').slice(0, -1), count }
  }
}

const textOf = (lines) => lines.map((line) => `${line}\n`).join('')
const find = (pattern, lines, flags) =>
  scan({ patterns: [pattern], ...flags }, [{ text: textOf(lines) }]).lines

test('it finds what testing each line by itself finds', () => {
  const joined = (maxLength, ...pieces) =>
    fc.array(fc.constantFrom(...pieces), { maxLength }).map((list) => list.join(''))
  const line = joined(6, 'abc', 'ABC', 'a', 'b', ' ', '.', '-', 'é', 'É', '7')
  const pattern = joined(
    5,
    ...String.raw`abc ab a c é . .* * + ? {2} {0,1} | ^ $ (abc) (a|bc) (?!abc) (?<=a) [^a] [^-a] [a-c] [\s\S] \s \D \W \b \. \d \x61bc`.split(
      ' ',
    ),
  ).filter((source) => {
    try {
      return Boolean(new RegExp(source))
    } catch {
      return false
    }
  })
  const flags = fc.record({ ignoreCase: fc.boolean(), invert: fc.boolean() })
  const agrees = (source, lines, { ignoreCase, invert }) => {
    const expression = new RegExp(source, ignoreCase ? 'i' : '')
    const expected = lines.filter((each) => expression.test(each) !== invert)
    assert.deepEqual(find(source, lines, { ignoreCase, invert }), expected)
  }
  fc.assert(fc.property(pattern, fc.array(line), flags, agrees), { seed: 1, numRuns: 2000 })
})

test("grep's other flags and classes mean what they do there", () => {
  const lines = ['a.c', 'abc', 'abc 12', 'xabc', '']
  assert.deepEqual(find('a.c', lines, { fixed: true }), ['a.c'])
  assert.deepEqual(find('abc', lines, { whole: 'word' }), ['abc', 'abc 12'])
  assert.deepEqual(find('abc|', lines, { whole: 'line' }), ['abc', ''])
  assert.deepEqual(find('[[:space:]][[:digit:]]+$', lines), ['abc 12'])
  const odd = ['é.', 'a b', 'a\tb']
  assert.deepEqual(find('^[[:print:]]+$', odd), ['é.', 'a b'])
  assert.deepEqual(find('^[[:graph:]]+$', odd), ['é.'])
  assert.deepEqual(find('[[:cntrl:]]', odd), ['a\tb'])
  assert.deepEqual(find('\\<abc', lines), ['abc', 'abc 12'])
  assert.deepEqual(find('x', lines, { invert: true, maxCount: 2 }), ['a.c', 'abc'])
  assert.deepEqual(scan({ patterns: ['x', '12'], countOnly: true }, [{ text: textOf(lines) }]), {
    lines: [],
    count: 2,
  })
  assert.throws(() => find('(', lines), { code: 'badArgument', message: /unterminated group/ })
})

test('lines that straddle blocks, a torn last line and a missing file are no trouble', () =>
  withTemporaryFolder((folder) => {
    const lines = Array.from({ length: 100_000 }, (_, n) => `${n} ${'é'.repeat(n % 13)} end`)
    const path = join(folder, 'log')
    writeFileSync(path, textOf(lines).slice(0, -1))
    const found = scan({ patterns: ['^\\d+ é* end$'] }, [{ path: `${path}.gone` }, { path }])
    assert.deepEqual(found, { lines, count: lines.length })
  }))

test('each of several patterns has its own groups', () => {
  const query = { patterns: ['(?:x)?(a)\\1', '(b)\\1'] }
  assert.deepEqual(scan(query, [{ text: 'aa\nb\nbb\n' }]).lines, ['aa', 'bb'])
})

test('a class that would not mean what it does to grep is refused', () => {
  for (const pattern of ['[[:digits:]]', '[:digit:]', '[]a]']) {
    assert.throws(() => find(pattern, []), { code: 'badArgument', message: /class/ })
  }
})

test.run()
