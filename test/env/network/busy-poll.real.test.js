import { setTimeout as sleep } from 'node:timers/promises'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { BusyPoll } from '../../../dist/env/network/busy-poll.js'

const isTurning = () => process.getActiveResourcesInfo().includes('Immediate')

/** After how many of the sends the event loop was polled. */
async function turnsAfter(lookout, sends, answered) {
  let turned = 0
  for (let left = sends; left > 0; left--) {
    lookout.sent()
    if (isTurning()) turned++
    if (answered) lookout.received()
    await sleep(2)
    await sleep(1)
    assert.not(isTurning())
  }
  return turned
}

test('the event loop polls after a send while answers come at once, and then sleeps', async () => {
  assert.is(await turnsAfter(new BusyPoll(), 50, true), 50)
})

test('it seldom polls for a peer that does not answer in time, and again once it does', async () => {
  const lookout = new BusyPoll()
  assert.ok((await turnsAfter(lookout, 100, false)) < 10)
  assert.ok((await turnsAfter(lookout, 100, true)) > 50)
})

test.run()
