// The workloads that XState's actors can express, on its lightest kinds of actor.

import assert from 'node:assert/strict'
import { createActor, fromCallback, fromTransition } from 'xstate'
import { bytesEach, type Rival, rate } from '../workload.js'

const counter = fromTransition(
  (total: number, event: { type: 'add'; amount: number }) => total + event.amount,
  0,
)

export const xstateCast: Rival = {
  name: 'XState',
  measure: () =>
    rate(2_000_000, (count) => {
      const actor = createActor(counter).start()
      for (let sent = 0; sent < count; sent++) actor.send({ type: 'add', amount: 1 })
      assert.equal(actor.getSnapshot().context, count)
    }),
}

export const xstateSpawn: Rival = {
  name: 'XState',
  measure: () =>
    rate(300_000, (count) => {
      const idle = fromCallback(() => {})
      let ended = 0
      for (let made = 0; made < count; made++) {
        const actor = createActor(idle)
        actor.subscribe({ complete: () => ended++ })
        actor.start().stop()
      }
      assert.equal(ended, count)
    }),
}

export const xstateIdle: Rival = {
  name: 'XState',
  async measure() {
    const count = 200_000
    const actors: unknown[] = []
    const bytes = await bytesEach(count, () => {
      for (let made = 0; made < count; made++) actors.push(createActor(counter).start())
    })
    assert.equal(actors.length, count)
    return bytes
  },
}
