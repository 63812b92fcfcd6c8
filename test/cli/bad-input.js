// The properties of bad-input.real.test.js, each of which runs in a capped process.

import assert from 'node:assert/strict'
import { once } from 'node:events'
import { truncateSync, writeFileSync } from 'node:fs'
import { connect } from 'node:net'
import { buffer } from 'node:stream/consumers'
import { brotliDecompressSync } from 'node:zlib'
import fc from 'fast-check'
import { startNode } from 'rookery'
import { serveMetrics } from 'rookery/metrics'
import { UsageError } from '../../dist/cli/command.js'
import { commands } from '../../dist/cli/commands.js'
import { linesOf } from '../../dist/cli/lines.js'
import { startObserver } from '../../dist/cli/observe/server.js'
import { LineScan } from '../../dist/env/log/line-scan.js'
import { realNetwork } from '../../dist/env/network/real-network.js'
import { holdsFor } from '../support/real/capped.js'

const oneOf = (words) => fc.constantFrom(...words.split(' '))
const joined = (pieces, maxLength) =>
  fc.array(pieces, { maxLength, size: 'max' }).map((list) => list.join(''))

/** What an argument or a variable can hold, which is anything but NUL. */
const odd = fc.oneof(
  fc.string({ unit: 'binary' }).map((text) => text.replaceAll('\0', '')),
  oneOf(
    '1 0 -1 1.5 1e9 65536 99999999999999999999 7n : [ [::1 [::1]:1 a:b:1 127.0.0.1:1 , __proto__',
  ),
  fc.constantFrom('', ' ', '\x1b[2J', '\r\n', '\ufeff1', '\u202e'),
  oneOf('9 a : ( -').map((text) => text.repeat(100_000)),
)

/** With a secret that is too short, a command that has taken its arguments ends before it dials. */
export async function argumentsAndVariables() {
  process.env.ROOKERY_SECRET = 'short'
  realNetwork.dial = realNetwork.listen = () => process.exit(3)
  const names = Object.keys(commands).filter((name) => !/^(kv|log)/.test(name))
  const flag = oneOf(
    '--seeds --name --listen --advertise --port --limit --state --node -m -e -F -- -',
  )
  const word = fc.oneof(
    flag,
    odd,
    fc.tuple(flag, odd).map((pair) => pair.join('=')),
  )
  const input = fc.tuple(fc.constantFrom(...names), fc.array(word, { maxLength: 3 }), odd)
  const endings = new Set()
  await holdsFor(input, 1500, async ([name, words, seeds]) => {
    process.env.ROOKERY_SEEDS = seeds
    const { command } = await commands[name].load()
    // Without any seed, a shell would run.
    const given = name === 'shell' || words.length % 2 === 1 ? ['--seeds', '127.0.0.1:1'] : []
    const running = async () => command.run([...given, ...words])
    await assert.rejects(running, (error) => {
      assert.ok(error instanceof UsageError || error.code === 'badArgument', error)
      assert.doesNotMatch(error.message, /\n/)
      endings.add(/ROOKERY_SE\w+/.exec(error.message)?.[0])
      return true
    })
  })
  assert.ok(endings.has('ROOKERY_SECRET') && endings.has('ROOKERY_SEEDS'))
}

export function pipedLines() {
  const text = joined(fc.constantFrom('a', 'é', '😀', '\n', '\r\n', '\0'), 40)
  return holdsFor(fc.tuple(text, fc.integer({ min: 1, max: 9 })), 500, async ([whole, size]) => {
    const bytes = Buffer.from(`\ufeff${whole}`)
    function* pieces(endless) {
      for (let at = 0; at < bytes.length; at += size) yield bytes.subarray(at, at + size)
      while (endless) yield Buffer.alloc(100, 0xff)
    }
    const all = async (endless) => {
      const lines = []
      for await (const line of linesOf(pieces(endless), 1000)) lines.push(line)
      return lines
    }
    const expected = whole.split(/\r?\n/)
    const message = `line ${expected.length} is longer than 1,000 characters`
    await assert.rejects(all(true), { code: 'tooLarge', message })
    assert.deepEqual(await all(false), expected.at(-1) === '' ? expected.slice(0, -1) : expected)
  })
}

function search(query, parts) {
  const scan = new LineScan(query, parts)
  const found = []
  for (let step; !step?.done; ) {
    step = scan.next()
    if (step.lines !== undefined) found.push(brotliDecompressSync(step.lines))
  }
  return Buffer.concat(found).toString()
}

export function patterns() {
  const piece = oneOf(
    String.raw`abc a é . * + ? | ( ) [ ] [^ { } {2} {9,1} {99999999999} \ \1 \< \> \k<n> (?<n> (?<= (?: [:digit:] [:x:] - ^ $ \u \c`,
  )
  const query = fc.record({
    patterns: fc.array(fc.oneof(joined(piece, 6), odd), { minLength: 1, maxLength: 2 }),
    ignoreCase: fc.boolean(),
    whole: fc.constantFrom(undefined, 'word', 'line'),
  })
  const text = 'abc 1\n\né-a\n'
  const short = ({ patterns }) => patterns.every(({ length }) => length < 1000)
  return holdsFor(query.filter(short), 3000, (each) => {
    let sides
    try {
      sides = [false, true].map((invert) => search({ ...each, invert }, [{ text }]))
    } catch (error) {
      assert.equal(error.code, 'badArgument', error)
      return assert.match(error.message, /^\P{Cc}{1,400}$/u)
    }
    assert.deepEqual(sides.join('').split('\n').sort(), text.split('\n').sort())
  })
}

export async function logFiles() {
  const damage = fc.oneof(
    fc.uint8Array({ maxLength: 200, size: 'max' }),
    fc
      .tuple(fc.nat(400_000), fc.constantFrom(0, 0xff, 0x0d, 0x0a, 0x61))
      .map((run) => Buffer.alloc(...run)),
  )
  const pattern = fc.constantFrom('^{"whole":\\d+}$', 'whole', '[w][^x][o].e')
  await holdsFor(fc.tuple(fc.array(damage, { maxLength: 5 }), pattern), 150, ([pieces, source]) => {
    const lines = pieces.map((_piece, index) => `{"whole":${index}}\n`)
    const parts = pieces.flatMap((piece, index) => [Buffer.from(`\n${lines[index]}`), piece])
    writeFileSync('log', Buffer.concat(parts))
    assert.equal(search({ patterns: [source] }, [{ path: 'log' }]), lines.join(''))
  })
  // More than the caps, without a line end.
  writeFileSync('log', '')
  truncateSync('log', 256 * 2 ** 20)
  await holdsFor(fc.constant(), 1, () => {
    assert.equal(search({ patterns: ['whole'] }, [{ path: 'log' }]), '')
  })
}

/** Resolves with whatever the server says before it hangs up. */
async function exchange(port, bytes) {
  const socket = connect(port, '127.0.0.1')
  await once(socket, 'connect')
  socket.write(bytes)
  if (!bytes.includes('\r\nconnection: close\r\n\r\n')) socket.end()
  return buffer(socket).then(String, () => '')
}

export async function httpRequests() {
  const node = await startNode({ name: 'a' })
  const observer = await startObserver(node.runtime, 0)
  const { port, search: token } = new URL(observer.url)
  const metricsPort = (await serveMetrics(node, 0)).address.split(':')[1]
  const path = oneOf(
    '/ // * /% /\\ /../main.js http://[ /metrics /api/cluster /api/tree /api/process /api/processes /api/registry /api/listings',
  )
  const value = fc.oneof(odd, oneOf('a <a.1> <a.99999999999999999999> <b.1>'))
  const field = fc
    .tuple(oneOf('node pid under limit since text by'), value)
    .map(([name, text]) => `&${new URLSearchParams({ [name]: text })}`)
  const head = (method, target) =>
    Buffer.from(`${method} ${target} HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n\r\n`)
  const request = fc
    .tuple(oneOf('GET GET GET GET POST X'), path, joined(field, 3))
    .map(([method, target, fields]) => head(method, `${target}${token}${fields}`))
  const damaged = fc
    .tuple(request, fc.nat(80), fc.uint8Array())
    .map(([bytes, at, noise]) => Buffer.concat([bytes.subarray(0, at), noise]))
  const statuses = new Set()
  const input = fc.tuple(
    fc.constantFrom(port, port, metricsPort),
    fc.oneof(request, request, damaged),
  )
  await holdsFor(input, 600, async ([to, bytes]) => {
    const answer = await exchange(to, bytes)
    assert.match(answer, /^(HTTP\/1\.1 (200|4\d\d) |$)/)
    assert.doesNotMatch(answer, /[^\P{Cc}\r\n]|\n +at /u)
    statuses.add(answer.slice(9, 12))
  })
  for (const status of ['200', '400', '404', '405']) assert.ok(statuses.has(status), status)
  assert.match(await exchange(port, head('GET', `/api/cluster${token}`)), /"name":"a"/)
  assert.match(await exchange(port, head('GET', `/api/tree${token}&node=a&limit=-1`)), /^\S+ 400/)
  assert.match(await exchange(metricsPort, head('GET', '/metrics')), /rookery_processes/)
  await Promise.all([observer.close(), node.stop()])
}
