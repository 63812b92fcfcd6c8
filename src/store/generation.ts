// The store's generation rises whenever the store may have lost committed writes. A counter that
// must never repeat a value reads it, and skips ahead when it has risen. The embedded store raises
// it in an unsafe recovery; after restoring etcd from a backup, an operator raises it by hand.

import { quote, RookeryError } from '../env/errors.js'
import { bookkeepingKey } from './bookkeeping.js'
import type { Entry } from './store.js'

export const GENERATION_KEY = bookkeepingKey('rebuilds')

/** Reads the entry of `GENERATION_KEY`. Without one, the generation is 0. */
export function parseGeneration(entry: Entry | undefined): number {
  const text = Buffer.from(entry?.value ?? []).toString()
  if (/^\s*\d*\s*$/.test(text)) return Number(text)
  const message = `the store's key ${GENERATION_KEY} must hold a whole number, but has ${quote(text)}`
  throw new RookeryError('refused', message)
}
