// Tests of what happens between two simulated nodes.

import { defineProcess, defineServer, fail } from 'rookery'
import { overSeeds } from './embedded-store.js'
import { recordingLogger } from './on-node.js'

export const Probe = defineServer({
  name: 'probe',
  async init(arg, self) {
    if (arg === 'fail') throw new RangeError('no start')
    if (arg === 'hang') await self.sleep(Number.POSITIVE_INFINITY)
    return []
  },
  handlers: {
    echo: (_seen, value) => value,
    note: (seen, value) => void seen.push(value),
    seen: (seen) => seen,
    hang: (_seen, _arg, self) => self.sleep(Number.POSITIVE_INFINITY),
    closure: () => ({ run() {} }),
    decline: () => fail(Object.assign(new Error('declined'), { code: 'E_NO' })),
    crash() {
      throw Object.assign(new TypeError('boom'), { retry() {} })
    },
  },
  info: (seen, message) => void seen.push(message),
})

/** Sends `messages` to `to`, and ends. */
export const Sender = defineProcess({
  name: 'sender',
  async run({ to, messages }, self) {
    await self.receive()
    for (const message of messages) self.send(to, message)
  },
})

/** Runs `body` as a process on n1 that traps exits. `far` is a Probe on n2. */
export function betweenNodes(body, seeds = 3) {
  return overSeeds(seeds, async (sim) => {
    const lines = []
    const logger = recordingLogger(lines)
    const [a, b] = await sim.cluster(2, { exposes: [Probe, Sender], logger })
    await a.run(async (self) => {
      self.trapExits = true
      const far = await self.start(Probe, undefined, { on: b.name })
      await body(self, { sim, a, b, far, lines })
    })
  })
}
