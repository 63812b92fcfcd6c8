// Failure detection in simulated clusters of several sizes. Times are virtual.

import type { ActorNode } from 'rookery'
import { type Simulation, simulate } from 'rookery/testing'
import type { Workload } from '../workload.js'

const SIZES = [10, 50, 200]
const WATCH_MS = 10_000

interface Wired {
  runtime: { env: { network: { sockets: Set<{ send(bytes: Uint8Array): void }> } } }
}

async function untilMeshed(sim: Simulation, nodes: ActorNode[]): Promise<number> {
  const start = sim.elapsed()
  while (nodes.some((node) => node.nodes().length !== nodes.length - 1)) await sim.advance(50)
  return sim.elapsed() - start
}

function inCluster(
  size: number,
  measure: (sim: Simulation, nodes: ActorNode[]) => Promise<number>,
): () => Promise<number> {
  return () =>
    simulate({ seed: 1, timeLimit: 120_000 }, async (sim) => {
      const nodes: ActorNode[] = []
      while (nodes.length < size) {
        nodes.push(
          await sim.startNode({ seeds: nodes.length === 0 ? [] : ['n1:7000'], logger: false }),
        )
      }
      await untilMeshed(sim, nodes)
      await sim.advance(5000)
      return measure(sim, nodes)
    })
}

/** All that a node without a vote sends in an idle second. */
async function idleBytes(sim: Simulation, nodes: ActorNode[]): Promise<number> {
  let bytes = 0
  const { members } = (nodes[0] as ActorNode).status()
  const bystander = nodes.findLast(({ name }) => members.some((m) => m.name === name && !m.voter))
  for (const socket of (bystander as unknown as Wired).runtime.env.network.sockets) {
    const send = socket.send.bind(socket)
    socket.send = (frame) => {
      bytes += frame.length
      send(frame)
    }
  }
  await sim.advance(WATCH_MS)
  return (bytes * 1000) / WATCH_MS
}

/** Until the last node has noticed. */
function silence(sim: Simulation, nodes: ActorNode[]): Promise<number> {
  sim.crash(nodes.pop() as ActorNode)
  return untilMeshed(sim, nodes)
}

export const gossip: Workload[] = SIZES.flatMap((size): Workload[] => [
  { name: `gossip_idle_second_${size}`, unit: 'B', measure: inCluster(size, idleBytes) },
  { name: `gossip_silence_${size}`, unit: 'ms', measure: inCluster(size, silence), goal: 5000 },
])
