// Looks at what a handler assigned, before Immer finishes the draft. Immer visits every index of an
// array and makes a patch for each new one, so `draft.list[1e9] = 1` would exhaust the heap.
//
// Immer's public API can only walk a whole draft, through proxies, which would cost every change
// many times its time. So this file reads Immer's own records, and package.json pins its version.

import { RookeryError } from '../../env/errors.js'
import { isPlainObject } from '../../registry/table/term.js'

/** An encoded hole takes three bytes, so this many fill a state of 1 MiB. */
const MAX_HOLES = 350_000
const DRAFT_STATE = Symbol.for('immer-state')

interface DraftState {
  readonly scope_: { readonly drafts_: readonly DraftState[] }
  readonly parent_: DraftState | undefined
  /** The draft's key in its parent. For a member of a Set, the member itself. */
  key_: unknown
  readonly modified_: boolean
  readonly base_: object
  readonly copy_: object
  /** The keys that were set or deleted. A Set has none. */
  readonly assigned_: ReadonlyMap<unknown, boolean> | undefined
}

/**
 * `flipsZero`: 0 was replaced by -0 or the reverse, for which Immer makes no patch. `hasHoles`: an
 * array has holes, which the patches fill with `undefined`, so a copy of the state will lack them.
 */
export function inspectDraft(draft: object): { flipsZero: boolean; hasHoles: boolean } {
  const assigned = new Set<object>()
  let flipsZero = false
  let holes = 0
  const note = (value: unknown): void => {
    if (typeof value !== 'object' || value === null || stateOf(value) !== undefined) return
    // Immer does not look into what is frozen.
    if (!Object.isFrozen(value)) assigned.add(value)
  }
  for (const { modified_, base_, copy_, assigned_ } of draftsOf(draft)) {
    if (!modified_) continue
    if (copy_ instanceof Set) for (const member of copy_) note(member)
    if (assigned_ === undefined) continue
    if (Array.isArray(copy_)) holes += newHoles(base_ as unknown[], copy_, assigned_.keys())
    for (const key of assigned_.keys()) {
      const value = valueAt(copy_, key)
      flipsZero ||= value === 0 && Object.is(valueAt(base_, key), -value)
      note(value)
    }
  }
  for (const value of assigned) {
    const items = itemsOf(value)
    if (Array.isArray(value)) holes += Math.max(0, value.length - items.length)
    for (const item of items) note(item)
  }
  if (holes <= MAX_HOLES) return { flipsZero, hasHoles: holes > 0 }
  const message = `the state has no room for arrays with ${holes} holes; use a Map`
  throw new RookeryError('tooLarge', message)
}

/**
 * Call it before a draft is finished. Immer then reads `set[member]` for each member of a Set,
 * which finds nothing, and throws if the member has no conversion to a string.
 */
export function clearSetMemberKeys(draft: object): void {
  for (const state of draftsOf(draft)) if (state.parent_?.base_ instanceof Set) state.key_ = ''
}

function draftsOf(draft: object): readonly DraftState[] {
  return (stateOf(draft) as DraftState).scope_.drafts_
}

/** Immer counts the indices that a shorter `length` removed as assigned. */
function newHoles(base: unknown[], copy: unknown[], assigned: Iterable<unknown>): number {
  let holes = Math.max(0, copy.length - base.length)
  for (const key of assigned) {
    const index = Number(String(key))
    if (!(index < copy.length)) continue
    if (index >= base.length && index in copy) holes--
    else if (index < base.length && !(index in copy)) holes++
  }
  return holes
}

function stateOf(value: object): DraftState | undefined {
  return (value as { [DRAFT_STATE]?: DraftState })[DRAFT_STATE]
}

function valueAt(container: object, key: unknown): unknown {
  return container instanceof Map ? container.get(key) : (container as never)[key as never]
}

function itemsOf(value: object): unknown[] {
  if (value instanceof Map || value instanceof Set) return [...value.values()]
  return Array.isArray(value) || isPlainObject(value) ? Object.values(value) : []
}
