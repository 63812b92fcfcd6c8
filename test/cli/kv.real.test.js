import assert from 'node:assert/strict'
import { execFileSync } from 'node:child_process'
import { readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs'
import { readFile } from 'node:fs/promises'
import { join } from 'node:path'
import { startNode } from 'rookery'
import { kvClient } from 'rookery/kv'
import { test } from 'uvu'
import { encodeValue } from '../../dist/codec/codec.js'
import { Program, ROOKERY, rookery, scratchFolder } from '../support/real/command.js'
import { freePorts } from '../support/real/free-ports.js'
import { realTime, until } from '../support/until.js'

const secret = 'the secret of this test'
const env = { ROOKERY_SECRET: secret }
const folder = scratchFolder()
const config = join(folder, 'cluster.conf')
let servers
let seeds

const kv = (args, input) => rookery(['kv', ...args, '--config', config], input, { env })
const said = (stdout) => ({ code: 0, stdout, stderr: '' })

async function serve(number, ...flags) {
  const data = join(folder, `data${number}`)
  const args = ['kv', 'serve', '--data', data, '--config', config, '--node', number, ...flags]
  const server = new Program([ROOKERY, ...args], { env })
  await until(realTime, () => server.stderr.includes('serves the KV store'))
  return server
}

async function stop(server) {
  server.child.kill('SIGTERM')
  assert.equal((await server.closed)[0], 0, server.stderr)
}

async function withClient(body) {
  const node = await startNode({ hidden: true, seeds, secret, logger: false })
  try {
    await body(kvClient(node))
  } finally {
    await node.stop()
  }
}

test.before(async () => {
  const [metricsPort, ...ports] = await freePorts(4)
  seeds = ports.map((port) => `127.0.0.1:${port}`)
  const lines = ports.map(
    (port, at) => `node.${at + 1}.ip = 127.0.0.1\nnode.${at + 1}.port = ${port}`,
  )
  writeFileSync(config, `node_count = 3\n${lines.join('\n')}\n`)
  servers = await Promise.all([serve('1', '--metrics', `${metricsPort}`), serve('2'), serve('3')])
  // This one has no console, and must run on all the same.
  servers[2].child.stdin.end()
})

test.after(() => Promise.all(servers.map(stop)))

test('insert, lookup, update and delete work at each level, and history lists them', async () => {
  assert.deepEqual(await kv(['insert', '5', 'USA', 'ONE']), said('ok\n'))
  assert.deepEqual(await kv(['lookup', '5', 'QUORUM']), said('USA\n'))
  const lines = '\ufeffUPDATE 5 USA "United States" all\r\n\r\n# a note\r\nlookup 5\r\ndelete 5 ALL'
  assert.deepEqual(await kv([], lines), said('ok\nUnited States\nok\n'))
  const { stdout } = await kv(['history', '--json'])
  const history = stdout.trim().split('\n').map(JSON.parse)
  assert.deepEqual(
    history.map(({ key, level, outcome }) => `${key} ${level} ${outcome}`),
    ['ONE', 'QUORUM', 'ALL', 'QUORUM', 'ALL'].map((level) => `5 ${level} ok`),
  )
  const absent = await kv(['lookup', '5'])
  assert.deepEqual([absent.code, absent.stdout], [1, ''])
})

test('scan and show list keys as text, from a client and on a console', async () => {
  assert.deepEqual(await kv(['put', 'temp/a', '-5', 'all']), said('ok\n'))
  assert.deepEqual(await kv(['put', 'temp/\x1b[2J', 'two\nlines', 'all']), said('ok\n'))
  const listing = 'temp/\\u001b[2J\ttwo\\u000alines\ntemp/a\t-5\n'
  assert.deepEqual(await kv(['scan', 'temp/']), said(listing))
  const shown = /^Members:\n( {2}node\d: up, 2 keys\n){3}Keys on node2:\n.*\n {2}temp\/a\t-5\n$/
  assert.match((await kv(['show', '2'])).stdout, shown)
  servers[1].type('show')
  await until(realTime, () => shown.test(servers[1].stdout))
  const [url] = /http:\S+metrics/.exec(servers[0].stderr)
  assert.match(await (await fetch(url)).text(), /^rookery_kv_keys\S* 2$/m)
})

test('a wrong request gets the usage or the limit, and later lines still run', async () => {
  for (const [args, code, message] of [
    [['insert', '5'], 2, /it is: insert KEY VALUE \[LEVEL\]/],
    [
      ['put', '5', 'United', 'States'],
      2,
      /'States' is no level: use ONE, QUORUM, ALL, or put quotes/,
    ],
    [['fetch', '5'], 2, /'fetch' is no command/],
    [['put', 'k'.repeat(1025), 'v'], 1, /1 KiB/],
    [['insert', 'temp/a', 'again'], 1, /temp\/a/],
    [['show', 'nobody'], 1, /there are node1, node2, node3/],
    [['serve', '--data', folder, '--node', '4'], 2, /--node must be a number from 1 to 3/],
    [['serve', '--node', '1'], 2, /--data is missing/],
  ]) {
    const result = await kv(args)
    assert.deepEqual([result.code, result.stdout], [code, ''])
    assert.match(result.stderr, message)
  }
  const { code, stdout, stderr } = await kv([], 'lookup\nput "open\nlookup temp/a')
  assert.deepEqual([code, stdout], [1, '-5\n'])
  assert.match(stderr, /^line 1: .*\nline 2: .*\n$/)
})

test('an export brings every type of value back, and a damaged one writes nothing', async () => {
  const values = [
    'text \u2028 \ud800',
    JSON.parse('{"__proto__":[1,null]}'),
    ...[null, -0, Number.NaN, 2n ** 70n, new Date(5), { absent: undefined }, Buffer.from('bytes')],
    new Map([[1, new Set([Float64Array.of(0.5)])]]),
    Object.assign(new TypeError('stored'), { code: 'E' }),
  ]
  const entries = values.map((value, index) => [`type/${index.toString(16)}`, value])
  const file = join(folder, 'backup.jsonl')
  await withClient(async (client) => {
    for (const [key, value] of entries) await client.put(key, value)
    const exported = await kv(['export', file, '--prefix', 'type/'])
    assert.deepEqual(exported, { code: 0, stdout: '', stderr: 'Exported 11 keys.\n' })
    const backup = readFileSync(file, 'utf8')
    assert.equal((await kv(['export', '--prefix', 'type/'])).stdout, backup)
    for (const [key] of entries) await client.delete(key)

    writeFileSync(file, backup.slice(0, -20))
    const damaged = await kv(['import', file])
    assert.equal(damaged.code, 1)
    assert.match(damaged.stderr, /backup\.jsonl, line 11: /)
    assert.equal(await client.get('type/0'), undefined)

    const imported = await kv(['import'], `\ufeff${backup.replaceAll('\n', '\r\n\r\n')}`)
    assert.deepEqual(imported, { code: 0, stdout: '', stderr: 'Imported 11 keys.\n' })
    const restored = []
    for await (const entry of client.scan('type/')) restored.push(entry)
    assert.deepEqual(restored, entries)
  })
})

test('a stored value with more parts than put takes is imported, read and exported', async () => {
  // The first release had no limit on parts. JSON cannot hold a Set, so its line has the encoded bytes.
  const sets = Array.from({ length: 500_000 }, () => new Set())
  const encoded = Buffer.from(encodeValue(sets, 'value', Number.POSITIVE_INFINITY)).toString(
    'base64',
  )
  const backup = `${JSON.stringify({ key: 'parts', encoded })}\n`
  await withClient(async (client) => {
    await assert.rejects(client.put('parts', sets), { code: 'tooLarge' })
    assert.equal((await kv(['import'], backup)).stderr, 'Imported 1 key.\n')
    assert.equal((await client.get('parts')).length, sets.length)
    const { stdout, stderr } = await kv(['export', '--prefix', 'parts'])
    assert.ok(stdout === backup, stderr)
    await client.delete('parts')
  })
})

test('an export names the file that it cannot write, and replaces no link or device', async () => {
  for (const file of [join(folder, 'missing', 'backup.jsonl'), folder]) {
    const { code, stderr } = await kv(['export', file])
    assert.ok(code === 1 && stderr.includes(`${file}'`) && !stderr.includes('.partial'), stderr)
  }
  const [link, pipe, target] = ['link', 'pipe', 'target'].map((name) => join(folder, name))
  writeFileSync(target, '')
  symlinkSync(target, link)
  execFileSync('mkfifo', [pipe])
  const [piped] = await Promise.all([
    readFile(pipe, 'utf8'),
    kv(['export', pipe]),
    kv(['export', link]),
  ])
  assert.match(piped, /temp\/a/)
  assert.equal(readFileSync(target, 'utf8'), piped)
})

test('piped commands stop at a line that is not UTF-8, and store nothing of it', async () => {
  const lines = Buffer.from('lookup temp/a\nput latin caf\xe9\nlookup temp/a\n', 'latin1')
  const { code, stdout, stderr } = await kv([], lines)
  assert.deepEqual([code, stdout], [1, '-5\n'])
  assert.match(stderr, /line 2 is not UTF-8/)
  assert.equal((await kv(['lookup', 'latin'])).code, 1)
})

test('with a node stopped, ALL says how many answered, and an old backup is kept', async () => {
  await stop(servers.pop())
  const file = join(folder, 'kept.jsonl')
  writeFileSync(file, 'the old backup')
  const [write, backup] = await Promise.all([
    kv(['put', 'k', 'v', 'ALL']),
    kv(['export', file, '--level', 'all']),
  ])
  assert.deepEqual([write.code, backup.code], [1, 1])
  assert.match(write.stderr, /2 of .*3/)
  assert.equal(readFileSync(file, 'utf8'), 'the old backup')
  assert.ok(!readdirSync(folder).some((name) => name.endsWith('.partial')))
  servers.push(await serve('3'))
  assert.deepEqual(await kv(['lookup', 'temp/a', 'ALL']), said('-5\n'))
})

test.run()
