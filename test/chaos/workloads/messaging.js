// Sends, calls, monitors and links between all nodes. Messages arrive in order and at most once; a
// gap comes only with a DOWN; each monitor and link fires once; calls settle, and truthfully.

import assert from 'node:assert/strict'
import { defineServer } from 'rookery'
import { until, untilEqual } from '../../support/until.js'

const CALL_TIMEOUT_MS = 2000
const CALL_FAILURES = ['timeout', 'noproc', 'exited', 'noconnection']

/** Hands every number that it gets to the `hear` that it was started with. */
const Sink = defineServer({
  name: 'sink',
  init: (hear) => hear,
  info: (hear, message) => hear(message),
  handlers: {
    note: (hear, message) => hear(message),
    echo: (hear, message) => hear(message),
    quit: (_hear, _message, self) => self.stop(),
  },
})

export default {
  create(chaos) {
    /** Every sink that has been started, living or not. */
    const sinks = []
    const streams = []
    const watches = []
    const handled = new Set()
    const refused = new Set()

    function hear({ stream: id, number }) {
      const stream = streams[id]
      const where = `message ${number} of stream ${id} to ${stream.to}`
      if (number <= stream.heard) chaos.fail(`${where} came after ${stream.heard}`)
      if (refused.has(`${id} ${number}`)) chaos.fail(`${where} was handled after 'noproc'`)
      if (number > stream.heard + 1) {
        stream.gapped = true
        chaos.count('messaging: gaps')
      }
      handled.add(`${id} ${number}`)
      stream.heard = number
      chaos.count('messaging: messages')
      return number
    }

    async function startSink(node) {
      const { value: pid } = await chaos.outcome(node.start(Sink, hear), 'stopped', 'exited')
      if (pid !== undefined) sinks.push({ pid, node })
    }

    const isAlive = ({ pid, node }) => node.isAlive(pid)
    const someSink = () => chaos.pick(chaos.chance(0.9) ? sinks.filter(isAlive) : sinks)

    /** A burst from a process of its own, which monitors the sink before its first message. */
    async function converse(self, sink) {
      const stream = { to: sink.pid, heard: 0, gapped: false }
      const id = streams.push(stream) - 1
      const ref = self.monitor(sink.pid)
      let number = 0
      const next = () => {
        const padding = chaos.chance(0.002) ? new Uint8Array(300_000) : undefined
        return { stream: id, number: ++number, padding }
      }
      for (let bursts = chaos.between(1, 4); bursts > 0; bursts--) {
        for (let left = chaos.between(0, 4); left > 0; left--) {
          if (chaos.chance(0.5)) self.send(sink.pid, next())
          else self.cast(sink.pid, 'note', next())
        }
        await self.sleep(chaos.between(0, 100))
      }
      const call = self.call(sink.pid, 'echo', next(), { timeout: CALL_TIMEOUT_MS })
      const { value, code } = await chaos.outcome(call, ...CALL_FAILURES)
      chaos.count(`messaging: calls ${code ?? 'answered'}`)
      if (code === 'noproc') {
        refused.add(`${id} ${number}`)
        assert.ok(!handled.has(`${id} ${number}`), `a handler saw a call that got 'noproc'`)
      }
      if (code === undefined) {
        assert.equal(value, number)
        const down = await self.receive((message) => message.ref === ref, 0)
        if (stream.gapped) assert.ok(down, `stream ${id} has a gap, and no DOWN told of it`)
      }
      self.demonitor(ref)
      return code
    }

    /** Links to a sink and monitors it, and stays to hear anything that comes twice. */
    async function watch(self, sink) {
      const record = { node: self.node, pid: self.pid, sink, heard: [] }
      watches.push(record)
      self.trapExits = true
      self.link(sink.pid)
      self.monitor(sink.pid)
      for await (const { type, pid, reason } of self) {
        if (`${pid}` !== `${sink.pid}`) return
        if (record.heard.includes(type)) chaos.fail(`${self.pid} got a second ${type} of ${pid}`)
        if (reason !== 'noconnection' && isAlive(sink)) {
          chaos.fail(`${self.pid} got ${type} with ${reason} of ${pid}, which lives`)
        }
        record.heard.push(type)
        chaos.count(`messaging: ${type}`)
      }
    }

    return {
      async started(node) {
        await startSink(node)
        chaos.loop(node, 'sender', 200, async (self) => {
          const sink = someSink()
          if (sink === undefined) return
          if (chaos.chance(0.2)) self.spawn((watcher) => watch(watcher, sink))
          await converse(self, sink)
          if (chaos.chance(0.05)) {
            self.cast(sink.pid, 'quit')
            await startSink(node)
          }
        })
      },
      async settle() {
        const { sim } = chaos
        for (const node of chaos.nodes()) await startSink(node)
        const fresh = sinks.slice(-chaos.names.length)
        const talk = (node, sink) => node.run((self) => converse(self, sink))
        const codes = await Promise.all(
          chaos.nodes().flatMap((node) => fresh.map((sink) => talk(node, sink))),
        )
        assert.deepEqual(codes.filter(Boolean), [], 'calls fail after the faults have stopped')

        for (const { node, pid } of sinks) node.exit(pid, 'kill')
        await until(sim, () => !sinks.some(isAlive))
        const untold = () => watches.filter((each) => isAlive(each) && each.heard.length !== 2)
        await untilEqual(sim, untold, [], { within: 1000 })
      },
    }
  },
}
