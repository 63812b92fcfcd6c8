import { anything, checkDefined, checkFields, oneOf } from '../actor/arguments.js'
import { contextOf } from '../actor/context.js'
import { checkPid, type ProcessId } from '../actor/pid.js'
import type { Runtime } from '../actor/runtime.js'
import type { AnyPid, Context, Defined, Key, Pid } from '../actor/types.js'
import { registryOf } from './registry.js'
import type { Registration } from './table/entry.js'
import type { KeyIndex } from './table/key-index.js'
import { ANY, Pattern } from './table/pattern.js'
import { KEY_TYPES } from './table/table.js'

export interface Selection {
  type?: Key[0]
  scope?: Key[1]
  term?: unknown
  pid?: AnyPid
}

export interface Selected {
  key: Key
  /** A shared key has none. */
  pid: Pid | undefined
  value: unknown
}

const CHECKS = { type: oneOf(...KEY_TYPES), scope: oneOf('l', 'g'), term: anything, pid: checkPid }

/** What matches at the moment of the call. `ANY` in the term matches anything at that place. */
export function select<Given>(
  ctx: Context,
  pattern: Selection & Defined<Given, keyof Selection, 'term' | 'pid'>,
): Selected[] {
  const { runtime } = contextOf(ctx)
  const registry = registryOf(runtime)
  checkFields('the pattern', pattern, CHECKS)
  checkDefined(pattern, ['term', 'pid'])
  const { type, scope, term = ANY, pid } = pattern
  const shelves = [...registry.table.local, ...registry.table.global].filter(
    (shelf) => shelf.type === (type ?? shelf.type) && shelf.scope === (scope ?? shelf.scope),
  )
  const holder = pid && runtime.adopt(pid as ProcessId)
  return matching(runtime, shelves, new Pattern(runtime, term), holder).map((holding) => ({
    key: holding.slot.key,
    pid: holding.pid,
    value: registry.valueOf(holding),
  }))
}

function matching(
  runtime: Runtime,
  shelves: KeyIndex[],
  pattern: Pattern,
  pid: ProcessId | undefined,
): Registration[] {
  if (pid?.origin === runtime.origin && !pattern.exact) {
    return registryOf(runtime)
      .holdingsOf(pid)
      .filter(({ slot }) => shelves.includes(slot.shelf) && pattern.matches(slot.path))
  }
  const holdings: Registration[] = []
  for (const shelf of shelves) {
    for (const slot of pattern.search(shelf.slots)) {
      for (const holding of pid === undefined ? slot.holdings() : [slot.heldBy(pid)]) {
        if (holding !== undefined) holdings.push(holding)
      }
    }
  }
  return holdings
}
