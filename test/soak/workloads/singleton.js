// A supervised child with a global name, on every node. Each holder acts only after the last act
// of every holder with a lower token, and once all has healed one of them acts.

import assert from 'node:assert/strict'
import { notYet } from '../outage.js'

export function singleton(run) {
  const reigns = new Map()

  async function collect(node) {
    const acts = await node.evaluate(({ recorded }) => recorded.acted.splice(0))
    for (const { token, at } of acts) {
      if (!reigns.has(token)) {
        reigns.set(token, { node: node.name, first: at })
        run.count('singleton: holders')
      }
      const reign = Object.assign(reigns.get(token), { last: at })
      assert.equal(reign.node, node.name, `two nodes had the token ${token}`)
      for (const [other, { first, last }] of reigns) {
        const inOrder = other === token || (other < token ? last < at : at < first)
        assert.ok(inOrder, `the holders of the tokens ${other} and ${token} acted out of order`)
      }
    }
    run.count('singleton: acts checked', acts.length)
    return acts
  }

  return {
    clients: 1,
    everyMs: 300,
    step: collect,
    async audit() {
      const began = process.hrtime.bigint()
      await run.real.advance(200)
      const acts = (await Promise.all(run.fleet.nodes.map(collect))).flat()
      if (!acts.some(({ at }) => at > began)) throw notYet('no singleton acts')
    },
  }
}
