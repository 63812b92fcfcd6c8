import { simulate } from 'rookery/testing'
import { test } from 'uvu'
import { limitOn, storeOf } from '../../support/embedded-store.js'
import { storeContract } from '../../support/suites/store-contract.js'

const SETUPS = {
  'one node': async (sim) => {
    const node = await sim.startNode({ listen: undefined })
    return [node, node]
  },
  'two of three voters with disks': async (sim) => (await sim.cluster(3)).slice(0, 2),
  'a hidden node and one that does not listen': async (sim) => {
    const [{ address }] = await sim.cluster(3, { dataDir: undefined })
    const options = { listen: undefined, seeds: [address] }
    return Promise.all([sim.startNode({ ...options, hidden: true }), sim.startNode(options)])
  },
}

for (const [name, setUp] of Object.entries(SETUPS)) {
  storeContract(
    (title, body) => test(`${title}, on ${name}`, body),
    (body) =>
      simulate({ seed: 1 }, async (sim) => {
        const nodes = await setUp(sim)
        await body({
          stores: nodes.map(storeOf),
          limit: (ms) => limitOn(nodes[0], ms),
          sleep: (ms) => sim.advance(ms),
          now: () => sim.elapsed(),
        })
      }),
  )
}

test.run()
