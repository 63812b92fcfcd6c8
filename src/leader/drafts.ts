// Immer, as the leader uses it: a draft for each handler, and patches that give every copy the
// same state.

import { current, enableMapSet, enablePatches, freeze, Immer, type Patch } from 'immer'
import { ProcessId } from '../actor/pid.js'

export type { Patch }

enableMapSet()
enablePatches()
const immer = new Immer({ autoFreeze: true })

export function openDraft(state: object): object {
  return immer.createDraft(state)
}

export function closeDraft(draft: object): { state: object; patches: readonly Patch[] } {
  let patches: readonly Patch[] = []
  const state = immer.finishDraft(draft, (made) => {
    patches = made
  })
  return { state, patches: patches.every(isFaithful) ? patches : replacement(state) }
}

export function replacement(state: object): Patch[] {
  return [{ op: 'replace', path: [], value: state }]
}

export function applyPatches(state: object, patches: readonly Patch[]): object {
  return patches.length === 0 ? state : freeze(immer.applyPatches(state, patches), true)
}

/** A value as it is now, without the drafts in it, which die with their handler. */
export function detach(value: unknown): unknown {
  if (typeof value !== 'object' || value === null) return value
  const box = immer.createDraft({ value: undefined as unknown })
  box.value = value
  return current(box).value
}

/**
 * Whether the patch does on a decoded copy what it did here. Immer finds members of sets and keys
 * of maps by identity, turns the keys along a path into strings, and refuses two of those.
 */
function isFaithful({ op, path, value }: Patch): boolean {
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
