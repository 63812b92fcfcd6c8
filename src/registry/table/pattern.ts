import type { Runtime } from '../../actor/runtime.js'
import type { KeyEntry } from './key-entry.js'
import type { PathMap } from './path-map.js'
import { atomOf, isPlainObject, isTuple, type Path, pathOf, termOf, textOf } from './term.js'

/** In a pattern, matches anything at its place. */
export const ANY: unique symbol = Symbol('ANY')

type Test = (term: unknown) => boolean

/** A term with `ANY` in any of its places. */
export class Pattern {
  /** Whether the pattern has no `ANY`. */
  readonly exact: boolean
  readonly #runtime: Runtime
  readonly #term: unknown
  readonly #test: Test

  constructor(runtime: Runtime, term: unknown) {
    // `textOf` throws for a cyclic or invalid term, on which the recursion below would not end.
    textOf(runtime, term, ANY)
    this.#runtime = runtime
    this.#term = term
    this.exact = !hasWildcard(term)
    this.#test = compile(runtime, term)
  }

  matches(path: Path): boolean {
    return this.#term === ANY || this.#test(termOf(this.#runtime, path))
  }

  /** Looks only at the tuples that agree with the pattern's fixed elements. */
  search(entries: PathMap<KeyEntry>): KeyEntry[] {
    const runtime = this.#runtime
    const term = this.#term
    if (this.exact) {
      const entry = entries.get(pathOf(runtime, term))
      return entry === undefined ? [] : [entry]
    }
    const fixed = isTuple(term)
      ? term.map((part) => (hasWildcard(part) ? undefined : atomOf(runtime, part)))
      : []
    const candidates = term === ANY ? entries.values() : entries.candidates(fixed)
    return candidates.filter((entry) => this.matches(entry.path))
  }
}

function hasWildcard(pattern: unknown): boolean {
  if (Array.isArray(pattern)) return pattern.some(hasWildcard)
  return pattern === ANY || (isPlainObject(pattern) && Object.values(pattern).some(hasWildcard))
}

function compile(runtime: Runtime, pattern: unknown): Test {
  if (pattern === ANY) return () => true
  if (!hasWildcard(pattern)) {
    const atom = atomOf(runtime, pattern)
    return (term) => atomOf(runtime, term) === atom
  }
  if (Array.isArray(pattern)) {
    const tests = pattern.map((part) => compile(runtime, part))
    return (term) =>
      Array.isArray(term) &&
      term.length === tests.length &&
      tests.every((test, index) => test(term[index]))
  }
  const fields = Object.entries(pattern as object)
  const tests = fields.map(([name, part]) => [name, compile(runtime, part)] as const)
  return (term) =>
    isPlainObject(term) &&
    Object.keys(term).length === fields.length &&
    tests.every(([name, test]) => Object.hasOwn(term, name) && test(term[name]))
}
