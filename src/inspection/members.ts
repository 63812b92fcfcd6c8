import type { Runtime } from '../actor/runtime.js'
import { type ClusterMember, Peers } from '../cluster/peers.js'
import { quote, RookeryError } from '../env/errors.js'
import { Inspector } from './inspector.js'

const ANSWER_MS = 2000

/** Returns `name`, if it is this node's or a known member's, and throws otherwise. */
export function checkMember(runtime: Runtime, name: string): string {
  const members = runtime.service(Peers).members()
  const names = members.map((member) => member.name)
  if (name === runtime.origin.name || names.includes(name)) return name
  const message = `there is no node ${quote(name)} within reach; there are ${quote(names)}`
  throw new RookeryError('notFound', message)
}

/**
 * Visits, concurrently, every node that any node lists as up. Resolves with the members left out,
 * which are down or do not listen. Each node is asked for its members, since a tool that has just
 * joined knows only its seed. `visit` may resolve with further members to visit.
 */
export async function eachMember(
  runtime: Runtime,
  visit: (node: string) => Promise<readonly ClusterMember[] | void>,
): Promise<ClusterMember[]> {
  const inspector = runtime.service(Inspector)
  const peers = runtime.service(Peers)
  const leftOut = new Map<string, ClusterMember>()
  const visited = new Set<string>()
  const isConnected = (name: string): boolean =>
    peers.members().some((known) => known.name === name && known.state !== 'down')
  const visitAll = (members: readonly ClusterMember[] | void): Promise<unknown[]> => {
    const work: Promise<unknown>[] = []
    for (const member of members ?? []) {
      const { name, address, state } = member
      if (visited.has(name)) continue
      if (state === 'down' || (address === '' && !isConnected(name))) {
        if (!leftOut.get(name)?.left) leftOut.set(name, member)
        continue
      }
      leftOut.delete(name)
      visited.add(name)
      const theirs = inspector.ask(name, 'members', undefined, ANSWER_MS).catch(() => [])
      work.push(visit(name).then(visitAll), theirs.then(visitAll))
    }
    return Promise.all(work)
  }
  // A node may connect while the others are visited.
  for (let visits = 1; visits > 0; ) visits = (await visitAll(peers.members())).length
  return [...leftOut.values()]
}
