import assert from 'node:assert/strict'
import { startNode } from 'rookery'
import { operationsClient } from 'rookery/operations'
import { test } from 'uvu'
import { manage, noting, throwing, untilStatus } from '../../support/apps/operations.js'
import { rookery, scratchFolder } from '../../support/real/command.js'
import { realTime } from '../../support/until.js'

const secret = 'the secret of a test cluster'
const HOSTILE = 'red\u001b[31m\u009b2J\nfake line'
const ids = {}
let node

const ops = (...args) =>
  rookery(['ops', ...args], '', { env: { ROOKERY_SECRET: secret, ROOKERY_SEEDS: node.address } })

test.before(async () => {
  node = await startNode({ name: 'a', listen: 0, secret, dataDir: scratchFolder(), logger: false })
  const retried = { run: throwing(HOSTILE), retry: () => 3_600_000 }
  const operations = {
    done: noting([], ['one'], {}, 'done'),
    busy: noting([], ['hang'], { hang: { run: (_data, op) => op.self.sleep(Infinity) } }, 'busy'),
    retried: noting([], [HOSTILE], { [HOSTILE]: retried }, HOSTILE),
  }
  await manage(realTime, [node], { operations: Object.values(operations) })
  const client = operationsClient(node)
  const strange = noting([], ['one'], {}, 'strange')
  for (const [name, operation] of Object.entries({ ...operations, strange })) {
    ids[name] = await client.submit(operation, {})
  }
  await client.result(ids.done)
  await untilStatus(realTime, client, ids.busy, { state: 'running' })
  await untilStatus(realTime, client, ids.retried, { state: 'running', node: undefined })
})

test.after(() => node.stop())

test('list has the state, step, attempts, node and last error of each, with stored text escaped', async () => {
  const { code, stdout } = await ops('list')
  const [, done, busy, retried, strange, ...rest] = stdout.split('\n')
  assert.deepEqual([code, rest], [0, ['']])
  assert.match(done, new RegExp(`^${ids.done} +done +succeeded +- +- +a$`))
  assert.match(busy, / busy +running +hang +1 +a$/)
  assert.match(retried, /running +red\\u001b.* 1 +- +due in \d+ s; Error: red\\u001b\[31m\\u009b/)
  assert.match(strange, /submitted +one .* no manager knows the operation 'strange'$/)
  assert.doesNotMatch(stdout, /[^\P{Cc}\n]/u)
})

test('list filters by state and number, and its JSON keeps ids and text whole', async () => {
  const { stdout, stderr } = await ops(
    'list',
    '--json',
    '--state',
    'Running,succeeded',
    '--limit',
    '1',
  )
  const [{ id, name, error }, ...rest] = JSON.parse(stdout)
  assert.deepEqual([id, name, error.message, rest], [String(ids.retried), HOSTILE, HOSTILE, []])
  assert.doesNotMatch(stdout, /[^\P{Cc}\n]/u)
  assert.match(stderr, /newest 1/)
})

test('show has one operation, and fails for an id that there is not', async () => {
  const [shown, missing] = await Promise.all([ops('show', `${ids.busy}n`), ops('show', '17')])
  assert.match(shown.stdout, /^state +running\nstep +hang\nattempts +1\nnode +a$/m)
  assert.deepEqual([missing.code, missing.stdout], [1, ''])
  assert.match(missing.stderr, /there is no operation 17/)
})

test('cancel works until the first step has started', async () => {
  const [early, late] = await Promise.all(
    [ids.strange, ids.busy].map((id) => ops('cancel', `${id}`)),
  )
  assert.deepEqual([early.code, early.stdout], [0, `cancelled ${ids.strange}\n`])
  assert.equal((await operationsClient(node).status(ids.strange)).state, 'cancelled')
  assert.equal(late.code, 1)
  assert.match(late.stderr, /too late/)
})

test('a wrong id, state or limit is wrong usage', async () => {
  const cases = [
    [['show'], /ID is missing/],
    [['cancel', '9.2e18'], /is no id/],
    [['list', '--state', 'done'], /is no state/],
    [['list', '--limit', '0'], /--limit/],
  ]
  for (const [args, message] of cases) {
    const { code, stderr } = await ops(...args)
    assert.equal(code, 2)
    assert.match(stderr, message)
  }
})

test.run()
