// Rookery's own groups and local names begin with 'rookery.' or 'rookery/'. A program may look them
// up, but may not take one.

import { quote, RookeryError } from '../env/errors.js'
import type { Key } from './types.js'

const OWN = Symbol('a name of Rookery')

export function checkNotReserved(what: string, name: unknown): void {
  if (typeof name !== 'string' || !/^rookery[./]/.test(name)) return
  const message = `the ${what} ${quote(name)} is reserved: names that begin with 'rookery.' or 'rookery/' are Rookery's own`
  throw new RookeryError('badArgument', message)
}

/** A reserved local name that `checkKeyNotReserved` accepts. */
export function ownLocalName(term: string): readonly ['n', 'l', string] {
  return Object.assign(['n', 'l', term] as const, { [OWN]: true })
}

export function checkKeyNotReserved(key: Key): void {
  if (key[0] === 'n' && key[1] === 'l' && !(OWN in key)) checkNotReserved('local name', key[2])
}
