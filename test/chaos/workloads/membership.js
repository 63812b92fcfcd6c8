// Watches every seed. NODE_UP and NODE_DOWN alternate and agree with `nodes()`; a node that is gone
// is noticed in time; and once the faults stop, all are up everywhere and stay so.

import assert from 'node:assert/strict'
import { untilEqual } from '../../support/until.js'

/** The promise is 5 s. What the node sent last may still be on its way for a while. */
const NOTICED_WITHIN_MS = 5000 + 1000
const STEADY_MS = 6000

export default {
  always: true,
  create(chaos) {
    const { sim, names } = chaos
    const told = new WeakMap()
    /** For each node, since when it has been awake. */
    const awake = new WeakMap()
    const lastRunning = new Map()
    let steady = false

    async function watch(self) {
      const up = told.get(self.node)
      self.monitorNodes()
      for await (const { type, node } of self) {
        const about = `${self.node.name} got ${type} for ${node}`
        if (up.has(node) === (type === 'NODE_UP')) chaos.fail(`${about} out of order`)
        if (steady) chaos.fail(`${about} long after the last fault`)
        if (!up.delete(node)) up.add(node)
        chaos.count(`membership: ${type}`)
      }
    }

    function checkView(node) {
      const reached = node.nodes()
      assert.equal(
        new Set([node.name, ...reached]).size,
        reached.length + 1,
        `${node.name} lists ${reached}`,
      )
      for (const name of reached) {
        const goneMs = sim.elapsed() - Math.max(lastRunning.get(name) ?? Infinity, awake.get(node))
        if (goneMs > NOTICED_WITHIN_MS)
          assert.fail(`${node.name} lists ${name}, gone for ${goneMs} ms`)
      }
    }

    return {
      started(node) {
        told.set(node, new Set())
        awake.set(node, sim.elapsed())
        node.spawn(watch, { label: 'node watcher' })
      },
      check() {
        for (const name of names) if (!chaos.down.has(name)) lastRunning.set(name, sim.elapsed())
        for (const node of chaos.nodes()) {
          if (chaos.isPaused(node)) awake.set(node, sim.elapsed())
          else checkView(node)
        }
      },
      async settle() {
        const everyone = names.map((name) => `${name} ${name}:7000 up`)
        for (const node of chaos.nodes()) {
          const members = () =>
            node
              .status()
              .members.map(({ name, address, state }) => `${name} ${address} ${state}`)
              .sort()
          await untilEqual(sim, members, everyone, { within: 10_000, every: 100 })
          await untilEqual(sim, () => [...told.get(node)].sort(), node.nodes().sort())
        }
        steady = true
        await sim.advance(STEADY_MS)
      },
    }
  },
}
