import type { Atom, Path } from './term.js'

type Branch<T> = Map<Atom, Branch<T> | T>

/**
 * Items by their path. Tuples of one length form a trie, which branches only as deep as two of them
 * agree: ['user', 7, 'cart'] costs no Map of its own unless there is another ['user', 7, …].
 */
export class PathMap<T extends { readonly path: Path }> {
  /** A trie for each length of tuple. Index 0 has the paths that are a single atom. */
  readonly #roots: (Branch<T> | undefined)[] = []

  get(path: Path): T | undefined {
    if (!Array.isArray(path)) return this.#roots[0]?.get(path as Atom) as T | undefined
    let found: Branch<T> | T | undefined = this.#roots[path.length]
    let depth = 0
    while (found instanceof Map) found = found.get(path[depth++])
    if (found === undefined) return undefined
    for (; depth < path.length; depth++) {
      if (atomAt(found.path, depth) !== path[depth]) return undefined
    }
    return found
  }

  /** The map must not have an item with the same path. */
  add(item: T): void {
    const { path } = item
    const length = lengthOf(path)
    this.#roots[length] ??= new Map()
    let branch = this.#roots[length]
    for (let depth = 0; ; depth++) {
      const atom = atomAt(path, depth)
      let next = depth + 1 < length ? branch.get(atom) : undefined
      if (next === undefined) {
        branch.set(atom, item)
        return
      }
      if (!(next instanceof Map)) {
        next = new Map([[atomAt(next.path, depth + 1), next]])
        branch.set(atom, next)
      }
      branch = next
    }
  }

  /** The item must be in the map. */
  delete({ path }: T): void {
    removeFrom(this.#roots[lengthOf(path)] as Branch<T>, path, 0)
  }

  values(): T[] {
    const items: T[] = []
    for (const root of this.#roots) collect(root, [], 0, items)
    return items
  }

  /** Iterates without copying. An item that is added or deleted meanwhile may or may not appear. */
  *[Symbol.iterator](): Iterator<T> {
    const open: Iterator<Branch<T> | T | undefined>[] = [this.#roots.values()]
    for (let branch = open.at(-1); branch !== undefined; branch = open.at(-1)) {
      const { done, value } = branch.next()
      if (done) open.pop()
      else if (value instanceof Map) open.push(value.values())
      else if (value !== undefined) yield value
    }
  }

  /** A superset of the tuples that match `atoms`, in which `undefined` matches any atom. */
  candidates(atoms: readonly (Atom | undefined)[]): T[] {
    const items: T[] = []
    collect(this.#roots[atoms.length], atoms, 0, items)
    return items
  }
}

function lengthOf(path: Path): number {
  return Array.isArray(path) ? path.length : 0
}

function atomAt(path: Path, depth: number): Atom {
  return Array.isArray(path) ? path[depth] : (path as Atom)
}

function removeFrom<T>(branch: Branch<T>, path: Path, depth: number): void {
  const atom = atomAt(path, depth)
  const next = depth + 1 < lengthOf(path) ? branch.get(atom) : undefined
  if (next instanceof Map) {
    removeFrom(next, path, depth + 1)
    if (next.size > 0) return
  }
  branch.delete(atom)
}

function collect<T>(
  node: Branch<T> | T | undefined,
  atoms: readonly (Atom | undefined)[],
  depth: number,
  items: T[],
): void {
  const atom = atoms[depth]
  if (!(node instanceof Map)) {
    if (node !== undefined) items.push(node)
  } else if (atom !== undefined) collect(node.get(atom), atoms, depth + 1, items)
  else for (const next of node.values()) collect(next, atoms, depth + 1, items)
}
