// Immer, as the leader uses it: a draft for each handler, and patches that give every copy the
// same state.

import { createRequire } from 'node:module'
import type * as Library from 'immer'
import { ProcessId } from '../actor/pid.js'

export type Patch = Library.Patch

let loaded: { readonly library: typeof Library; readonly immer: Library.Immer } | undefined

/** On first use, so that programs without leaders do not pay for loading it. */
function load(): NonNullable<typeof loaded> {
  if (loaded !== undefined) return loaded
  const library: typeof Library = createRequire(import.meta.url)('immer')
  library.enableMapSet()
  library.enablePatches()
  loaded = { library, immer: new library.Immer({ autoFreeze: true }) }
  return loaded
}

export function isDraftable(value: unknown): boolean {
  return load().library.isDraftable(value)
}

export function frozen(state: object): object {
  return load().library.freeze(state, true)
}

export function openDraft(state: object): object {
  return load().immer.createDraft(state)
}

export function closeDraft(draft: object): { state: object; patches: readonly Patch[] } {
  let patches: readonly Patch[] = []
  const state = load().immer.finishDraft(draft, (made) => {
    patches = made
  })
  return { state, patches }
}

export function replacement(state: object): Patch[] {
  return [{ op: 'replace', path: [], value: state }]
}

export function applyPatches(state: object, patches: readonly Patch[]): object {
  return patches.length === 0 ? state : frozen(load().immer.applyPatches(state, patches))
}

/** A value as it is now, without the drafts in it, which die with their handler. */
export function detach(value: unknown): unknown {
  if (typeof value !== 'object' || value === null) return value
  const { library, immer } = load()
  const box = immer.createDraft({ value: undefined as unknown })
  box.value = value
  return library.current(box).value
}

/**
 * Whether the patch does on a decoded copy what it did here. Immer finds members of sets and keys
 * of maps by identity, turns the keys along a path into strings, and refuses two of those.
 */
export function isFaithful({ op, path, value }: Patch): boolean {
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
