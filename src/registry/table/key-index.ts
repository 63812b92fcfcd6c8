import type { Actor } from '../../actor/actor.js'
import type { Runtime } from '../../actor/runtime.js'
import type { Key } from '../../actor/types.js'
import { damaged } from '../../codec/tokens.js'
import { Budget } from '../../store/budget.js'
import { KeyEntry, type Listener, type Registration } from './entry.js'
import { KeyIndexAccount } from './key-index-account.js'
import { PathMap } from './path-map.js'
import {
  copyOf,
  globalTextOf,
  LONGEST_GLOBAL_TEXT,
  type Path,
  parseTerm,
  pathOf,
  termOf,
} from './term.js'

export type KeyIndexType = Key[0] | 'group'

/**
 * The keys of one type and scope, or the groups. Every change is complete before a listener hears
 * of it, since a listener may end a process and so change the shelf again.
 */
export class KeyIndex {
  readonly runtime: Runtime
  readonly type: KeyIndexType
  readonly scope: Key[1]
  readonly slots = new PathMap<KeyEntry>()
  /** Local keys have none. */
  readonly account: KeyIndexAccount | undefined
  /** Hears of every slot, before the slot's own listeners do. */
  observer: Listener | undefined = undefined

  constructor(runtime: Runtime, type: KeyIndexType, scope: Key[1]) {
    this.runtime = runtime
    this.type = type
    this.scope = scope
    this.account = scope === 'g' ? new KeyIndexAccount(runtime.service(Budget)) : undefined
  }

  /** The slot, made if need be. The caller must give a new one a holding or a listener. */
  open(path: Path): KeyEntry {
    return this.slots.get(path) ?? this.create(path)
  }

  /** `open`, for a term that came from another node. */
  openText(text: string): KeyEntry {
    const path = this.#pathOfText(text)
    return this.slots.get(path) ?? this.create(path, text)
  }

  findText(text: string): KeyEntry | undefined {
    return this.slots.get(this.#pathOfText(text))
  }

  create(path: Path, text: string = this.#textOfPath(path)): KeyEntry {
    const slot = new KeyEntry(this, copyOf(path), text)
    this.slots.add(slot)
    this.account?.chargeSlot(slot, 1)
    return slot
  }

  /** Throws 'overloaded' unless the memory budget lets a process of this node take this key. */
  admit(path: Path, value: unknown): void {
    this.account?.admitHolding(path, this.slots.get(path)?.text ?? this.#textOfPath(path), value)
  }

  /** It lasts until it is removed or `holder` ends. */
  add(holding: Registration, holder?: Actor): void {
    this.#insert(holding, holder)
    this.#announce(holding)
  }

  remove(holding: Registration): void {
    this.replace(holding, undefined)
  }

  /** There is no moment at which the slot has neither. */
  replace(old: Registration, next: Registration | undefined, holder?: Actor): void {
    const { slot } = old
    this.account?.chargeHolding(old, -1)
    old.tie?.remove()
    slot.extract(old)
    if (next !== undefined) this.#insert(next, holder)
    else this.#sweep(slot)
    this.observer?.removed?.(old)
    const { listeners } = slot
    if (listeners !== undefined) for (const listener of listeners) listener.removed?.(old)
    if (next !== undefined) this.#announce(next)
    if (listeners !== undefined) for (const listener of listeners) listener.settled?.()
  }

  setValue(holding: Registration, value: unknown): void {
    const { slot, value: before } = holding
    this.account?.chargeHolding(holding, -1)
    slot.revalue(holding, value)
    this.account?.chargeHolding(holding, 1)
    this.observer?.changed?.(holding, before)
    if (slot.listeners === undefined) return
    for (const listener of slot.listeners) listener.changed?.(holding, before)
  }

  /** Returns the way to stop listening. */
  listen(slot: KeyEntry, listener: Listener): () => void {
    slot.listeners ??= new Set()
    slot.listeners.add(listener)
    return () => {
      if (!slot.listeners?.delete(listener) || slot.listeners.size > 0) return
      slot.listeners = undefined
      this.#sweep(slot)
    }
  }

  #pathOfText(text: string): Path {
    try {
      if (text.length <= LONGEST_GLOBAL_TEXT)
        return pathOf(this.runtime, parseTerm(this.runtime, text))
    } catch {
      // The parser's own error would quote the text.
    }
    throw damaged('a term')
  }

  #textOfPath(path: Path): string {
    return this.scope === 'l' ? '' : globalTextOf(this.runtime, termOf(this.runtime, path))
  }

  #insert(holding: Registration, holder: Actor | undefined): void {
    holding.tie = holder?.addExitHook(holding)
    holding.slot.insert(holding)
    this.account?.chargeHolding(holding, 1)
  }

  #announce(holding: Registration): void {
    const { slot, pid } = holding
    // The holder may have been ended by the news of its predecessor.
    if (slot.heldBy(pid) !== holding) return
    this.observer?.added?.(holding)
    if (slot.listeners === undefined) return
    for (const listener of slot.listeners) {
      if (slot.heldBy(pid) === holding) listener.added?.(holding)
    }
  }

  #sweep(slot: KeyEntry): void {
    if (slot.size > 0 || slot.listeners !== undefined) return
    this.slots.delete(slot)
    this.account?.chargeSlot(slot, -1)
  }
}
