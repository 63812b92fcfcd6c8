// Rookery's own groups and local names begin with 'rookery.' or 'rookery/'. A program may look them
// up, but may not take one.

import { quote, RookeryError } from '../env/errors.js'
import type { Key } from './types.js'

const OWN = Symbol('a name of Rookery')
const OWN_LEADER = /^rookery(\.kv|\/operations|\/ids\/\d+)$/

export function checkNotReserved(what: string, name: unknown): void {
  if (typeof name !== 'string' || !/^rookery[./]/.test(name)) return
  const message = `the ${what} ${quote(name)} is reserved: names that begin with 'rookery.' or 'rookery/' are Rookery's own`
  throw new RookeryError('badArgument', message)
}

/** Only the names in use are reserved, since a program's leader may have state stored under any other. */
export function checkLeaderNotReserved(name: unknown): void {
  if (typeof name !== 'string' || !OWN_LEADER.test(name)) return
  const message = `the leader name ${quote(name)} is reserved for one of Rookery's own leaders`
  throw new RookeryError('badArgument', message)
}

/** A reserved local name that `checkKeyNotReserved` accepts. */
export function ownLocalName(term: string): readonly ['n', 'l', string] {
  return Object.assign(['n', 'l', term] as const, { [OWN]: true })
}

export function checkKeyNotReserved(key: Key): void {
  if (key[0] === 'n' && key[1] === 'l' && !(OWN in key)) checkNotReserved('local name', key[2])
}
