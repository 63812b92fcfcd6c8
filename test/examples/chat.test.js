import assert from 'node:assert/strict'
import { Duplex } from 'node:stream'
import { startNode } from 'rookery'
import { test } from 'uvu'
import { Session } from '../../build/examples/chat/session.js'
import { realTime, until } from '../support/until.js'

test('someone who floods a session is made to wait, and its mailbox stays short', async () => {
  const node = await startNode()
  const socket = new Duplex({ read() {}, write: (_bytes, _encoding, done) => done() })
  socket.destroySoon = socket.destroy
  let longest = 0
  await node.start(Session, socket)
  socket.on('data', () => {
    longest = Math.max(longest, node.processes()[0].mailbox)
  })
  for (let piece = 0; piece < 50; piece++) socket.push('\n'.repeat(1000))
  await until(realTime, () => longest > 0 && socket.readableLength === 0)
  await node.stop()
  assert.ok(longest < 10_000, `${longest} lines were waiting`)
})

test.run()
