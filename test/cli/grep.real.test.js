import assert from 'node:assert/strict'
import { once } from 'node:events'
import { appendFileSync } from 'node:fs'
import { createServer } from 'node:net'
import { join } from 'node:path'
import { test } from 'uvu'
import { reaching } from '../support/inspection.js'
import { rookery } from '../support/real/command.js'
import { withRealCluster } from '../support/real/real-cluster.js'

const say = (member, ...messages) =>
  member.evaluate(({ node }, texts) => {
    for (const text of texts) node.log.info({}, text)
  }, messages)

/** As 'node message'. */
const messagesOf = (stdout) =>
  Array.from(
    stdout.matchAll(/^(\w+):(.*)$/gm),
    ([, node, line]) => `${node} ${JSON.parse(line).msg}`,
  )

test("it searches every node, on disk or in memory, with grep's flags and exit codes", () =>
  withRealCluster(async (real) => {
    const [one, two] = await real.cluster(2)
    const three = await real.startNode({ seeds: [one.address] })
    await three.evaluate(({ node }) => node.ready())
    await Promise.all([say(one, 'apple pie', 'Apple tart'), say(three, 'apple é.c')])
    appendFileSync(join(two.dataDir, 'log/000001.jsonl'), 'raw \x1b[2J pear\r\n')
    const grep = (...args) => rookery(['grep', ...args], '', reaching(real, two))
    // Each pattern has a space, which the random ids in the logs cannot have.
    const [plain, counts] = await Promise.all([grep('ap+le '), grep('-ic', 'apple ')])
    const [inverse, raw] = await Promise.all([grep('-v', '"level"'), grep(' pear')])
    const [fixed, none] = await Promise.all([grep('-F', 'é.c'), grep('-F', 'ap+le ')])
    const [names, json] = await Promise.all([
      grep('-l', '-e', ' pear', '-e', 'e tart'),
      grep('--json', '-i', '-m', '1', '--node', 'n1', 'APPLE '),
    ])
    assert.deepEqual(messagesOf(plain.stdout).sort(), ['n1 apple pie', 'n3 apple é.c'])
    assert.deepEqual([plain.code, plain.stderr], [0, ''])
    assert.equal(counts.stdout, 'n1:2\nn2:0\nn3:1\n')
    assert.deepEqual(messagesOf(fixed.stdout), ['n3 apple é.c'])
    assert.deepEqual(none, { code: 1, stdout: '', stderr: '' })
    assert.equal(raw.stdout, 'n2:raw \\u001b[2J pear\\u000d\n')
    assert.equal(inverse.stdout, raw.stdout)
    assert.equal(names.stdout, 'n1\nn2\n')
    assert.equal(JSON.parse(json.stdout).msg, 'apple pie')
    const damaged = await grep('--json', '--node', 'n2', '--node', 'n9', ' pear')
    assert.deepEqual(JSON.parse(damaged.stdout), { node: 'n2', damaged: 'raw \x1b[2J pear\r' })
    assert.match(damaged.stderr, /'n9' was not searched: there is no such node/)
    await three.stop()
    const afterLeaving = await grep('-c', 'apple ')
    assert.deepEqual([afterLeaving.code, afterLeaving.stdout], [0, 'n1:1\nn2:0\n'])
    await one.stop()
    const withoutVoter = await grep(' pear')
    assert.match(withoutVoter.stderr, /n1 was not searched: it has been stopped/)
    assert.equal(withoutVoter.code, 2)
  }))

test('nodes that are dead or silent are named, and all lines of the rest are printed in order', () =>
  withRealCluster(async (real) => {
    const [one, two, three] = await real.cluster(3)
    const sent = Array.from({ length: 30_000 }, (_, n) => `line ${n}`)
    await say(one, ...sent)
    await two.kill()
    three.suspend()
    const { code, stdout, stderr } = await rookery(['grep', 'line \\d'], '', reaching(real, one))
    assert.deepEqual(
      messagesOf(stdout),
      sent.map((text) => `n1 ${text}`),
    )
    assert.match(stderr, /n2 was not searched: it is down/)
    assert.match(stderr, /n3 was not searched/)
    assert.equal(code, 2)
  }))

test('a pattern that takes too long is stopped, while the node and other searches go on', () =>
  withRealCluster(async (real) => {
    const [one] = await real.cluster(1)
    await say(one, `${'a'.repeat(80)}!`)
    await one.evaluate(({ state }) => {
      let last = performance.now()
      state.longestGap = 0
      setInterval(() => {
        state.longestGap = Math.max(state.longestGap, performance.now() - last)
        last = performance.now()
      }, 10)
    })
    const order = []
    const grep = (pattern) =>
      rookery(['grep', pattern], '', reaching(real, one)).finally(() => order.push(pattern))
    const [slow, quick] = await Promise.all([grep('(a+)+b'), grep('aaa!')])
    assert.deepEqual([order, slow.code, quick.code], [['aaa!', '(a+)+b'], 2, 0])
    assert.match(slow.stderr, /n1 was not searched: the pattern takes too long/)
    assert.ok((await one.evaluate(({ state }) => state.longestGap)) < 1000)
    const busyMs = await one.evaluate(async ({ node }) => {
      const before = process.cpuUsage()
      await node.sleep(500)
      return process.cpuUsage(before).user / 1000
    })
    assert.ok(busyMs < 150, `the stopped search still takes ${busyMs} ms of 500`)
  }))

test('an invalid pattern, a file and a missing pattern are wrong usage', async () => {
  for (const [args, message] of [
    [['('], /'\(' is no regular expression \(unterminated group\); -F/],
    [['x', 'notes.txt'], /one argument too many/],
    [[], /PATTERN is missing/],
    [['-m', 'many', 'x'], /-m takes a whole number/],
    [['x'], /--seeds or ROOKERY_SEEDS/],
  ]) {
    const { code, stderr } = await rookery(['grep', ...args])
    assert.match(stderr, message)
    assert.equal(code, 2)
  }
})

test('a tool whose seed never answers says so within three seconds', async () => {
  const mute = createServer((socket) => socket.on('error', () => {}).resume())
  await once(mute.listen(0, '127.0.0.1'), 'listening')
  const seed = `127.0.0.1:${mute.address().port}`
  const start = performance.now()
  const { code, stderr } = await rookery(['grep', 'x', '--seeds', seed])
  const elapsedMs = performance.now() - start
  mute.close()
  assert.ok(stderr.includes(`no seed was reached:\n  ${seed}`), stderr)
  assert.equal(code, 2)
  assert.ok(elapsedMs < 3000, `${elapsedMs} ms`)
})

test('-e takes a pattern that begins with a dash, and -h leaves the node out', () =>
  withRealCluster(async (real) => {
    const [one] = await real.cluster(1)
    await say(one, 'ran with --force -h')
    const grep = (...args) => rookery(['grep', ...args], '', reaching(real, one))
    const [dashed, bare] = await Promise.all([grep('-ie', '--force'), grep('-h', '-e', '-h"')])
    assert.deepEqual(messagesOf(dashed.stdout), ['n1 ran with --force -h'])
    assert.equal(JSON.parse(bare.stdout).msg, 'ran with --force -h')
  }))

test.run()
