import type { Runtime } from '../../actor/runtime.js'
import type { Key } from '../../actor/types.js'
import { badArgument } from '../../env/errors.js'
import type { KeyEntry } from './key-entry.js'
import { KeyIndex } from './key-index.js'
import { pathOf } from './term.js'

export const KEY_TYPES: readonly Key[0][] = ['n', 'p', 'c', 'a', 'r', 'rc']

/** Who holds what, as far as this node knows: local keys, global keys and groups. */
export class RegistryTable {
  readonly runtime: Runtime
  /** `local` and `global` have an index for each of `KEY_TYPES`, in that order. */
  readonly local: readonly KeyIndex[]
  readonly global: readonly KeyIndex[]
  readonly groups: KeyIndex
  /** The indexes whose registrations each holder's node replicates: all global ones but names. */
  readonly replicated: readonly KeyIndex[]

  constructor(runtime: Runtime) {
    this.runtime = runtime
    this.local = KEY_TYPES.map((type) => new KeyIndex(runtime, type, 'l'))
    this.global = KEY_TYPES.map((type) => new KeyIndex(runtime, type, 'g'))
    this.groups = new KeyIndex(runtime, 'group', 'g')
    this.replicated = [this.groups, ...this.global.filter(({ type }) => type !== 'n')]
  }

  index(type: Key[0], scope: Key[1]): KeyIndex {
    return (scope === 'l' ? this.local : this.global)[KEY_TYPES.indexOf(type)] as KeyIndex
  }

  /** Throws `badArgument` unless the key's type and scope are valid. The term is not checked. */
  indexOf(key: Key): KeyIndex {
    const shaped = Array.isArray(key) && key.length === 3 && (key[1] === 'l' || key[1] === 'g')
    const index = shaped ? this.index(key[0], key[1]) : undefined
    if (index !== undefined) return index
    throw badArgument('key', "['n', 'p', 'c', 'a', 'r' or 'rc'; 'l' or 'g'; a term]", key)
  }

  /** Finds or creates the entry. The caller must give a new entry a registration or a listener. */
  open(key: Key): KeyEntry {
    return this.indexOf(key).open(pathOf(this.runtime, key[2]))
  }

  find(key: Key): KeyEntry | undefined {
    return this.indexOf(key).entries.get(pathOf(this.runtime, key[2]))
  }
}
