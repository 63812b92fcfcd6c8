import { RookeryError } from '../../api.js'
import { quote } from '../../kit/index.js'

/** The leaders of the KV, the operations and the ids. */
const OWN_LEADER = /^rookery(\.kv|\/operations|\/ids\/\d+)$/

/** Only the names in use are reserved: a program may have a state stored under any other. */
export function checkLeaderNotReserved(name: unknown): void {
  if (typeof name !== 'string' || !OWN_LEADER.test(name)) return
  const message = `the leader name ${quote(name)} is reserved for one of Rookery's own leaders`
  throw new RookeryError('badArgument', message)
}
