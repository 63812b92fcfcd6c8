import type { Runtime } from '../../actor/runtime.js'
import type { KeyEntry } from './entry.js'
import type { PathMap } from './path-map.js'
import { atomOf, isPlainObject, isTuple, type Path, pathOf, termOf, textOf } from './term.js'

/** In a pattern, matches anything at its place. */
export const ANY: unique symbol = Symbol('ANY')

type Test = (term: unknown) => boolean

/** A term with `ANY` in any of its places. */
export class Pattern {
  /** Whether it has no `ANY`. */
  readonly exact: boolean
  readonly #runtime: Runtime
  readonly #term: unknown
  readonly #test: Test

  constructor(runtime: Runtime, term: unknown) {
    // Refuses what is cyclic or no term, before anything else walks it.
    textOf(runtime, term, ANY)
    this.#runtime = runtime
    this.#term = term
    this.exact = !isOpen(term)
    this.#test = compile(runtime, term)
  }

  matches(path: Path): boolean {
    return this.#term === ANY || this.#test(termOf(this.#runtime, path))
  }

  /** Looks only at the tuples that agree with the pattern's fixed elements. */
  search(slots: PathMap<KeyEntry>): KeyEntry[] {
    const runtime = this.#runtime
    const term = this.#term
    if (this.exact) {
      const slot = slots.get(pathOf(runtime, term))
      return slot === undefined ? [] : [slot]
    }
    const fixed = isTuple(term)
      ? term.map((part) => (isOpen(part) ? undefined : atomOf(runtime, part)))
      : []
    const candidates = term === ANY ? slots.values() : slots.candidates(fixed)
    return candidates.filter((slot) => this.matches(slot.path))
  }
}

function isOpen(pattern: unknown): boolean {
  if (Array.isArray(pattern)) return pattern.some(isOpen)
  return pattern === ANY || (isPlainObject(pattern) && Object.values(pattern).some(isOpen))
}

function compile(runtime: Runtime, pattern: unknown): Test {
  if (pattern === ANY) return () => true
  if (!isOpen(pattern)) {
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
  const fields = Object.entries(pattern as object).map(
    ([name, part]) => [name, compile(runtime, part)] as const,
  )
  return (term) =>
    isPlainObject(term) &&
    Object.keys(term).length === fields.length &&
    fields.every(([name, test]) => Object.hasOwn(term, name) && test(term[name]))
}
