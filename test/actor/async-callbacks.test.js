// A rejection that nothing handles ends the OS process, and with it this file's tests.

import assert from 'node:assert/strict'
import { startNode } from 'rookery'
import { test } from 'uvu'
import { onNode } from '../support/on-node.js'
import { realTime, until } from '../support/until.js'

const rejects = () => Promise.reject(new Error('boom'))

test(
  'an async predicate is refused, and the message stays',
  onNode(async (self) => {
    self.send(self.pid, 'kept')
    await assert.rejects(self.receive(rejects), {
      code: 'badArgument',
      message: /match must not be async/,
    })
    assert.equal(await self.receive(0), 'kept')
  }),
)

test('a logger that rejects is reported on stderr', async () => {
  const { error } = console
  const printed = []
  console.error = (_format, line) => printed.push(line)
  const node = await startNode({ logger: { debug() {}, info() {}, warn: rejects, error() {} } })
  try {
    node.log.warn({}, 'a warning')
    await until(realTime, () => printed.length > 0)
    assert.match(printed[0], /the logger threw while it logged: a warning\n.*boom/)
  } finally {
    await node.stop()
    console.error = error
  }
})

test.run()
