// Tests that need one node and no network.

import { simulate } from 'rookery/testing'

/** A logger that keeps its lines, as `{ level, message, ...fields }`. */
export function recordingLogger(lines) {
  const levels = ['debug', 'info', 'warn', 'error']
  const record = (level) => (fields, message) => lines.push({ ...fields, level, message })
  return Object.fromEntries(levels.map((level) => [level, record(level)]))
}

/** Runs `body` as a process on a simulated node. `problems()` gives the warnings and errors. */
export function onNode(body) {
  return () =>
    simulate({ seed: 1 }, async (sim) => {
      const lines = []
      const node = await sim.startNode({ logger: recordingLogger(lines) })
      const problems = () => lines.filter(({ level }) => level === 'warn' || level === 'error')
      await node.run((self) => body(self, { node, sim, problems }))
    })
}

/** A body that takes messages for ever. */
export async function idle(self) {
  for (;;) await self.receive()
}

/** Monitors now, and resolves with the reason that `pid` ends with. */
export async function endOf(self, pid) {
  const ref = self.monitor(pid)
  return (await self.receive((message) => message?.ref === ref)).reason
}

/** Everything that is in the mailbox once the node has gone quiet. */
export async function flush(self) {
  await self.sleep(1)
  const messages = []
  for (let next = await self.receive(0); next !== undefined; next = await self.receive(0)) {
    messages.push(next)
  }
  return messages
}

/** Resolves with what `promise` rejects with, and throws if it does not reject. */
export function rejection(promise) {
  return promise.then(
    (value) => {
      throw new Error(`expected a rejection, but got ${String(value)}`)
    },
    (error) => error,
  )
}
