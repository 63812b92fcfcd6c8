import type { Runtime } from '../../actor/runtime.js'
import type { Key } from '../../actor/types.js'
import { badArgument } from '../../env/errors.js'
import type { KeyEntry } from './entry.js'
import { KeyIndex } from './key-index.js'
import { pathOf } from './term.js'

export const KEY_TYPES: readonly Key[0][] = ['n', 'p', 'c', 'a', 'r', 'rc']

/** Who holds what, as far as this node knows: local keys, global keys and groups. */
export class RegistryTable {
  readonly runtime: Runtime
  /** In the order of `KEY_TYPES`. */
  readonly local: readonly KeyIndex[]
  readonly global: readonly KeyIndex[]
  readonly groups: KeyIndex
  /** The shelves whose holdings come from their holders' nodes. */
  readonly replicated: readonly KeyIndex[]

  constructor(runtime: Runtime) {
    this.runtime = runtime
    this.local = KEY_TYPES.map((type) => new KeyIndex(runtime, type, 'l'))
    this.global = KEY_TYPES.map((type) => new KeyIndex(runtime, type, 'g'))
    this.groups = new KeyIndex(runtime, 'group', 'g')
    this.replicated = [this.groups, ...this.global.filter(({ type }) => type !== 'n')]
  }

  shelf(type: Key[0], scope: Key[1]): KeyIndex {
    return (scope === 'l' ? this.local : this.global)[KEY_TYPES.indexOf(type)] as KeyIndex
  }

  /** Checks all of a user's key but its term. */
  shelfOf(key: Key): KeyIndex {
    const shaped = Array.isArray(key) && key.length === 3 && (key[1] === 'l' || key[1] === 'g')
    const shelf = shaped ? this.shelf(key[0], key[1]) : undefined
    if (shelf !== undefined) return shelf
    throw badArgument('key', "['n', 'p', 'c', 'a', 'r' or 'rc'; 'l' or 'g'; a term]", key)
  }

  /** The caller must give a new slot a holding or a listener. */
  open(key: Key): KeyEntry {
    return this.shelfOf(key).open(pathOf(this.runtime, key[2]))
  }

  find(key: Key): KeyEntry | undefined {
    return this.shelfOf(key).slots.get(pathOf(this.runtime, key[2]))
  }
}
