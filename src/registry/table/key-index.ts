import type { Actor } from '../../actor/actor.js'
import type { Runtime } from '../../actor/runtime.js'
import type { Key } from '../../actor/types.js'
import { Budget } from '../../store/budget.js'
import { KeyEntry, type KeyListener, type Registration } from './key-entry.js'
import { KeyIndexAccount } from './key-index-account.js'
import { PathMap } from './path-map.js'
import { copyOf, globalTextOf, type Path, parsePath, termOf } from './term.js'

export type KeyIndexType = Key[0] | 'group'

/**
 * The keys of one type and scope, or all groups. Every change is complete before a listener is
 * told of it, because a listener may end a process and so change the index again.
 */
export class KeyIndex {
  readonly runtime: Runtime
  readonly type: KeyIndexType
  readonly scope: Key[1]
  readonly entries = new PathMap<KeyEntry>()
  /** `undefined` for local keys, which the memory budget does not count. */
  readonly account: KeyIndexAccount | undefined
  /** Is told of changes to every key, before the key's own listeners. */
  observer: KeyListener | undefined = undefined

  constructor(runtime: Runtime, type: KeyIndexType, scope: Key[1]) {
    this.runtime = runtime
    this.type = type
    this.scope = scope
    this.account = scope === 'g' ? new KeyIndexAccount(runtime.service(Budget)) : undefined
  }

  /** Finds or creates the entry. The caller must give a new entry a registration or a listener. */
  open(path: Path): KeyEntry {
    return this.entries.get(path) ?? this.create(path)
  }

  /** As `open`, for the text of a term that came from another node. */
  openText(text: string): KeyEntry {
    const path = parsePath(this.runtime, text)
    return this.entries.get(path) ?? this.create(path, text)
  }

  findText(text: string): KeyEntry | undefined {
    return this.entries.get(parsePath(this.runtime, text))
  }

  create(path: Path, text: string = this.#textOfPath(path)): KeyEntry {
    const entry = new KeyEntry(this, copyOf(path), text)
    this.entries.add(entry)
    this.account?.chargeEntry(entry, 1)
    return entry
  }

  /** Throws 'overloaded' unless the memory budget lets a process of this node take this key. */
  admit(path: Path, value: unknown): void {
    this.account?.admitKey(path, this.entries.get(path)?.text ?? this.#textOfPath(path), value)
  }

  /** The registration lasts until it is removed or `holder` ends. */
  add(registration: Registration, holder?: Actor): void {
    this.#insert(registration, holder)
    this.#announce(registration)
  }

  remove(registration: Registration): void {
    this.replace(registration, undefined)
  }

  /** Replaces `old` atomically: no listener sees the key free between the two holders. */
  replace(old: Registration, next: Registration | undefined, holder?: Actor): void {
    const { entry } = old
    this.account?.chargeRegistration(old, -1)
    old.exitHook?.remove()
    entry.delete(old)
    if (next !== undefined) this.#insert(next, holder)
    else this.#deleteIfUnused(entry)
    this.observer?.removed?.(old)
    const { listeners } = entry
    if (listeners !== undefined) for (const listener of listeners) listener.removed?.(old)
    if (next !== undefined) this.#announce(next)
    if (listeners !== undefined) for (const listener of listeners) listener.settled?.()
  }

  setValue(registration: Registration, value: unknown): void {
    const { entry, value: before } = registration
    this.account?.chargeRegistration(registration, -1)
    entry.setValue(registration, value)
    this.account?.chargeRegistration(registration, 1)
    this.observer?.changed?.(registration, before)
    if (entry.listeners === undefined) return
    for (const listener of entry.listeners) listener.changed?.(registration, before)
  }

  /** Returns the function that removes the listener. */
  listen(entry: KeyEntry, listener: KeyListener): () => void {
    entry.listeners ??= new Set()
    entry.listeners.add(listener)
    return () => {
      if (!entry.listeners?.delete(listener) || entry.listeners.size > 0) return
      entry.listeners = undefined
      this.#deleteIfUnused(entry)
    }
  }

  #textOfPath(path: Path): string {
    return this.scope === 'l' ? '' : globalTextOf(this.runtime, termOf(this.runtime, path))
  }

  #insert(registration: Registration, holder: Actor | undefined): void {
    registration.exitHook = holder?.addExitHook(registration)
    registration.entry.insert(registration)
    this.account?.chargeRegistration(registration, 1)
  }

  #announce(registration: Registration): void {
    const { entry, pid } = registration
    // A listener that was told of the previous holder's removal may have ended the new holder.
    if (entry.heldBy(pid) !== registration) return
    this.observer?.added?.(registration)
    if (entry.listeners === undefined) return
    for (const listener of entry.listeners) {
      if (entry.heldBy(pid) === registration) listener.added?.(registration)
    }
  }

  #deleteIfUnused(entry: KeyEntry): void {
    if (entry.size > 0 || entry.listeners !== undefined) return
    this.entries.delete(entry)
    this.account?.chargeEntry(entry, -1)
  }
}
