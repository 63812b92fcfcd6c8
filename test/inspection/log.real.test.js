import assert from 'node:assert/strict'
import {
  appendFileSync,
  existsSync,
  readdirSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs'
import { join } from 'node:path'
import { startNode } from 'rookery'
import { test } from 'uvu'
import { logOf, problemsOf } from '../support/inspection.js'
import { Program, ROOT, scratchFolder } from '../support/real/command.js'
import { realTime, untilEqual } from '../support/until.js'

const MIB = 2 ** 20

function filesOf(dataDir) {
  const folder = join(dataDir, 'log')
  return readdirSync(folder)
    .sort()
    .map((name) => readFileSync(join(folder, name), 'utf8'))
}

function run(source) {
  const start = "import { startNode } from 'rookery';"
  return new Program(['--input-type=module', '-e', start + source], { cwd: ROOT }).finish()
}

test('the files are rotated, stay within logBytes across restarts, and lose no line between', async () => {
  const dataDir = scratchFolder()
  for (let round = 0; round < 2; round++) {
    const node = await startNode({ dataDir, logBytes: MIB })
    for (let n = 0; n < 15_000; n++) node.log.info({ n }, 'line')
    await node.stop()
  }
  const text = filesOf(dataDir).join('')
  assert.ok(text.length <= MIB && text.length > 0.8 * MIB, `${text.length} bytes`)
  const lines = text.trimEnd().split('\n').map(JSON.parse)
  const kept = lines.flatMap(({ n }) => n ?? [])
  assert.deepEqual(
    kept,
    kept.map((_n, index) => 15_000 - kept.length + index),
  )
  assert.equal(lines.at(-1).msg, 'the node has stopped')
})

test('the last line before a SIGKILL is there, with its escapes made harmless', async () => {
  const dataDir = scratchFolder()
  await run(`
    const node = await startNode({ dataDir: ${JSON.stringify(dataDir)} })
    node.log.info({}, 'last \\x1b[2J\\x9b\\u202e words')
    process.kill(process.pid, 'SIGKILL')`)
  assert.match(filesOf(dataDir).at(-1), /"last \\u001b\[2J\\u009b\\u202e words"\}\n$/)
})

test('half a line from a power cut does not swallow the next', async () => {
  const dataDir = scratchFolder()
  await (await startNode({ dataDir })).stop()
  appendFileSync(join(dataDir, 'log/000001.jsonl'), '{"level":"in')
  await (await startNode({ dataDir })).stop()
  assert.match(filesOf(dataDir)[0], /\n\{"level":"in\n\{"level":"info"/)
})

test('a start that is refused writes no log', async () => {
  const secret = 'a secret of sixteen characters'
  const first = await startNode({ listen: 0, secret })
  const dataDir = scratchFolder()
  await assert.rejects(startNode({ dataDir, listen: first.address, secret }), /in use/)
  await first.stop()
  assert.equal(existsSync(join(dataDir, 'log')), false)
})

test('a log that cannot be written stops nothing, is reported, and catches up', async () => {
  const dataDir = scratchFolder()
  writeFileSync(join(dataDir, 'log'), 'in the way')
  const node = await startNode({ name: 'a', dataDir })
  await node.ready()
  node.log.info({}, 'meanwhile')
  assert.deepEqual(await problemsOf(node), ['disk a'])
  rmSync(join(dataDir, 'log'))
  await untilEqual(realTime, () => problemsOf(node), [])
  assert.match(filesOf(dataDir)[0], /meanwhile/)
  await node.stop()
})

test('a search reads no other file, not even through a link', async () => {
  const dataDir = scratchFolder()
  const node = await startNode({ dataDir })
  writeFileSync(join(dataDir, 'log/notes.txt'), '{"msg":"needle"}\n')
  symlinkSync(join(dataDir, 'log/notes.txt'), join(dataDir, 'log/000000.jsonl'))
  node.log.info({ own: true }, 'needle')
  assert.deepEqual(
    (await logOf(node, node.name, 'needle')).map(({ own }) => own),
    [true],
  )
  await node.stop()
})

test('a plain node loads neither pino nor prom-client, and prints only warnings', async () => {
  const { stdout, stderr } = await run(`
    import { createRequire } from 'node:module'
    const loaded = () => Object.keys(createRequire(import.meta.url).cache).join()
    const node = await startNode({ name: 'a' })
    await node.ready()
    node.log.info({}, 'quiet')
    node.log.warn({}, 'loud')
    console.log(/pino|prom-client/.test(loaded()))
    await (await startNode({ dataDir: ${JSON.stringify(scratchFolder())} })).stop()
    console.log(/pino/.test(loaded()))`)
  assert.deepEqual([stdout, stderr], ['false\ntrue\n', 'rookery a: loud\n'])
})

test('stderr, where warnings go by default, hides what the log hides', async () => {
  const { stderr } = await run(`
    const secret = 'hunter2 of the whole cluster'
    const node = await startNode({ name: 'a', secret })
    const cause = new Error('cannot reach postgres://ann:hunter2@db/orders')
    node.log.warn({ user: 'ann', form: { password: 'hunter2' }, apiKey: 'hunter2' }, secret)
    node.log.error({ err: new Error(secret, { cause }) }, 'failed')
    await node.stop()`)
  assert.doesNotMatch(stderr, /hunter2/)
  assert.match(stderr, /^rookery a: \[hidden\] user='ann' form=\{ password: '\[hidden\]' \}/)
  assert.match(stderr, /failed\n +Error: \[hidden\]\n +at .*caused by .*ann:\[hidden\]@db/s)
})

test("a foreign file whose name is a number too does not stop the node's log", async () => {
  const dataDir = scratchFolder()
  await (await startNode({ dataDir })).stop()
  for (const name of ['0000002', '9'.repeat(30)]) {
    writeFileSync(join(dataDir, `log/${name}.jsonl`), '')
  }
  await (await startNode({ dataDir })).stop()
  const text = readFileSync(join(dataDir, 'log/000001.jsonl'), 'utf8')
  assert.equal(text.match(/the node has started/g).length, 2)
})

test.run()
