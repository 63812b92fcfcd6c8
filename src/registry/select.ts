import { anything, checkDefined, checkFields, oneOf } from '../actor/arguments.js'
import { contextOf } from '../actor/context.js'
import { checkPid, type ProcessId } from '../actor/pid.js'
import type { AnyPid, Context, Defined, Key, Pid } from '../actor/types.js'
import { type Registry, registryOf } from './registry.js'
import type { Registration } from './table/key-entry.js'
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
  /** `undefined` for a shared key. */
  pid: Pid | undefined
  value: unknown
}

const CHECKS = { type: oneOf(...KEY_TYPES), scope: oneOf('l', 'g'), term: anything, pid: checkPid }

/** The registrations that match at the moment of the call. `ANY` in the term is a wildcard. */
export function select<Given>(
  ctx: Context,
  pattern: Selection & Defined<Given, keyof Selection, 'term' | 'pid'>,
): Selected[] {
  const { runtime } = contextOf(ctx)
  const registry = registryOf(runtime)
  checkFields('the pattern', pattern, CHECKS)
  checkDefined(pattern, ['term', 'pid'])
  const { type, scope, term = ANY, pid } = pattern
  const indexes = [...registry.table.local, ...registry.table.global].filter(
    (index) => index.type === (type ?? index.type) && index.scope === (scope ?? index.scope),
  )
  const holder = pid && runtime.adopt(pid as ProcessId)
  const registrations = matching(registry, indexes, new Pattern(runtime, term), holder)
  return registrations.map((registration) => ({
    key: registration.entry.key,
    pid: registration.pid,
    value: registry.valueOf(registration),
  }))
}

function matching(
  registry: Registry,
  indexes: KeyIndex[],
  pattern: Pattern,
  pid: ProcessId | undefined,
): Registration[] {
  if (pid?.origin === registry.table.runtime.origin && !pattern.exact) {
    const own = registry.registrationsOf(pid)
    return own.filter(({ entry }) => indexes.includes(entry.index) && pattern.matches(entry.path))
  }
  const registrations: Registration[] = []
  for (const index of indexes) {
    for (const entry of pattern.search(index.entries)) {
      for (const registration of pid === undefined ? entry.registrations() : [entry.heldBy(pid)]) {
        if (registration !== undefined) registrations.push(registration)
      }
    }
  }
  return registrations
}
