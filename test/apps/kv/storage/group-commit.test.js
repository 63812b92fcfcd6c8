import assert from 'node:assert/strict'
import { test } from 'uvu'
import { GroupCommit } from '../../../../dist/apps/kv/storage/group-commit.js'

/** A GroupCommit whose ticks and commits the test ends by hand. One commit is under way. */
function committing() {
  const commits = []
  const ticks = []
  const table = {
    get() {},
    close() {},
    commit: () => new Promise((succeed, fail) => commits.push({ succeed, fail })),
  }
  const rows = new GroupCommit(
    table,
    { setImmediate: (tick) => ticks.push(tick) },
    { beforeCommit() {}, failed() {} },
  )
  const settle = async () => {
    await new Promise(setImmediate)
    for (const tick of ticks.splice(0)) tick()
  }
  const outcome = (flushed) => Promise.race([flushed, settle().then(() => 'pending')])
  rows.set('first', Buffer.of(1))
  ticks.shift()()
  return { rows, commits, settle, outcome }
}

test('a commit that is under way can be read, is waited for, and holds back the next', async () => {
  const { rows, commits, settle, outcome } = committing()
  assert.deepEqual(rows.get('first'), Buffer.of(1))
  assert.equal(await outcome(rows.flushed()), 'pending')
  rows.set('second', Buffer.of(2))
  await settle()
  assert.equal(commits.length, 1)
})

test('a commit that fails takes the changes that were made after it along', async () => {
  const { rows, commits } = committing()
  rows.set('second', Buffer.of(2))
  const flushed = rows.flushed()
  commits[0].fail(new Error('no room'))
  assert.equal(await flushed, false)
  assert.equal(rows.get('second'), undefined)
})

test('a table that has been closed confirms no commit', async () => {
  const { rows, commits, outcome } = committing()
  const flushed = rows.flushed()
  rows.close()
  commits[0].succeed()
  assert.equal(await outcome(flushed), 'pending')
})

test.run()
