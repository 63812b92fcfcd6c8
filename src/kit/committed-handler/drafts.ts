// Immer, as committed handlers use it: a draft for each handler, and patches that give every copy
// of the state the same value.

import { createRequire } from 'node:module'
import { dirname, join } from 'node:path'
import type * as Library from 'immer'
import { ProcessId } from '../../actor/pid.js'
import { clearSetMemberKeys, inspectDraft } from './draft-inspection.js'

export type Patch = Library.Patch

const PLAIN_FIELD = { enumerable: true, writable: true, configurable: true }

let loaded: { readonly library: typeof Library; readonly immer: Library.Immer } | undefined

/** Loads Immer on first use, so that a program without committed handlers does not pay for it. */
function load(): NonNullable<typeof loaded> {
  if (loaded !== undefined) return loaded
  const require = createRequire(import.meta.url)
  // Immer's production build renames the fields that `inspectDraft` reads.
  const build = join(dirname(require.resolve('immer')), 'immer.cjs.development.js')
  const library: typeof Library = require(build)
  library.enableMapSet()
  library.enablePatches()
  loaded = { library, immer: new library.Immer({ autoFreeze: true }) }
  return loaded
}

export function isDraftable(value: unknown): boolean {
  return load().library.isDraftable(value)
}

export function frozen<T>(value: T): T {
  return load().library.freeze(value, true)
}

export function openDraft(state: object): object {
  return load().immer.createDraft(state)
}

/** Throws `tooLarge` if the handler made a very sparse array. */
export function closeDraft(draft: object): { state: object; patches: Patch[]; hasHoles: boolean } {
  const { flipsZero, hasHoles } = inspectDraft(draft)
  clearSetMemberKeys(draft)
  let patches: Patch[] = []
  const state = load().immer.finishDraft(draft, (made) => {
    patches = made
  })
  return { state, patches: flipsZero ? replacement(state) : patches, hasHoles }
}

/** The patches that replace the whole state. */
export function replacement(state: object): Patch[] {
  return [{ op: 'replace', path: [], value: state }]
}

export function applyPatches(state: object, patches: readonly Patch[]): object {
  if (patches.length === 0) return state
  const { immer } = load()
  // Given a patch of the whole state, Immer would make and finish a draft of its own.
  const whole = patches.findLastIndex(({ path }) => path.length === 0)
  const draft = openDraft(whole < 0 ? state : patches[whole]?.value)
  immer.applyPatches(draft, patches.slice(whole + 1))
  clearSetMemberKeys(draft)
  return frozen(immer.finishDraft(draft))
}

/**
 * A value as it is now, without the drafts in it, which die with their handler. Unlike Immer's
 * `current`, this copies a shared object once and skips an array's holes.
 */
export function detach(value: unknown): unknown {
  if (typeof value !== 'object' || value === null) return value
  const { library } = load()
  const copies = new Map<unknown, object>()
  const copyOf = (part: unknown): unknown => {
    if (!library.isDraftable(part) || Object.isFrozen(part)) return part
    if (library.isDraft(part) && !library.isModified(part)) return library.original(part)
    if (!copies.has(part)) copies.set(part, emptyLike(part as object))
    return copies.get(part)
  }
  const root = copyOf(value)
  // The loop also reaches the entries that it adds, so no depth overflows the stack.
  for (const [source, copy] of copies as Map<object, object>) {
    if (copy instanceof Map)
      for (const [key, item] of source as typeof copy) copy.set(copyOf(key), copyOf(item))
    else if (copy instanceof Set) for (const item of source as typeof copy) copy.add(copyOf(item))
    else {
      for (const key of Object.keys(source)) {
        const field = copyOf(Reflect.get(source, key))
        if (key === '__proto__') Object.defineProperty(copy, key, { ...PLAIN_FIELD, value: field })
        else (copy as Record<string, unknown>)[key] = field
      }
    }
  }
  return root
}

function emptyLike(value: object): object {
  if (Array.isArray(value)) return new Array(value.length)
  if (value instanceof Map) return new Map()
  return value instanceof Set ? new Set() : Object.create(Object.getPrototypeOf(value))
}

/**
 * Whether the patch has the same effect on a decoded copy. Immer finds members of sets and keys
 * of maps by identity, turns the keys along a path into strings, and refuses two of those.
 */
export function isReplayable({ op, path, value }: Patch): boolean {
  if (op === 'remove' && !keepsIdentity(value)) return false
  return path.every((key, depth) => {
    if (key === '__proto__' || key === 'constructor') return false
    if (depth === path.length - 1) return keepsIdentity(key)
    return typeof key === 'string' || typeof key === 'number'
  })
}

function keepsIdentity(value: unknown): boolean {
  return typeof value !== 'object' || value === null || value instanceof ProcessId
}
