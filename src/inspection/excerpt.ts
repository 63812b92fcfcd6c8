// A bounded copy of any value, which can travel and keeps nothing of the original alive. It runs no
// getter, and of an error it takes only what describes it: other fields may hold users' data.

import { inspect, types } from 'node:util'
import { isPid } from '../actor/pid.js'
import { quote } from '../env/errors.js'
import { isTooLargeToPrint } from '../env/inspect-depth.js'

const DEEPEST = 12
/** The size that each value counts as, besides its text. */
const PART_SIZE = 8
const CUT = '…'
const HIDDEN = '[hidden]'
const SECRET_FIELD =
  /secret|pass(w(or)?d|phrase)|authorization|cookie|(api|private).?key|(api|auth|access|refresh).?token/i
const LONGEST_NAME = 64
const URL_PASSWORD = /(:\/\/[^\s:/]*:)[^\s/]+@/g

interface ExcerptRules {
  /** About how many characters it may have. */
  readonly size: number
  /** For a log: only what JSON has a form for, and no field whose name says that it is secret. */
  readonly forLog?: boolean
  /** Text that must not appear. */
  readonly secret?: string | undefined
}

export class Excerpt {
  readonly #rules: ExcerptRules
  readonly #ancestors = new Set<object>()
  /** About how many characters have been taken. */
  size = 0

  constructor(rules: ExcerptRules) {
    this.#rules = rules
  }

  of(value: unknown): unknown {
    this.size += PART_SIZE
    if (isTooLargeToPrint(value)) return this.text(quote(value))
    if (typeof value === 'string') return this.text(value)
    if (typeof value === 'bigint') return this.#rules.forLog ? this.text(`${value}`) : value
    if (typeof value === 'function' || typeof value === 'symbol') return quote(value)
    if (typeof value !== 'object' || value === null || isPid(value)) return value
    if (this.#ancestors.has(value)) return '[circular]'
    if (this.#ancestors.size === DEEPEST) return CUT
    this.#ancestors.add(value)
    try {
      return this.#object(value)
    } catch {
      return '[unreadable]'
    } finally {
      this.#ancestors.delete(value)
    }
  }

  /** A string takes at most half of the remaining size, so that later fields still fit. */
  text(given: string): string {
    if (isTooLargeToPrint(given)) return this.text(quote(given))
    const { secret, size, forLog } = this.#rules
    let text = secret === undefined ? given : given.replaceAll(secret, HIDDEN)
    if (forLog && text.includes('://')) text = text.replace(URL_PASSWORD, `$1${HIDDEN}@`)
    const room = Math.max(64, (size - this.size) >> 1)
    this.size += Math.min(text.length, room)
    // The prefix is copied through a Buffer, since V8's slice would keep the whole string alive.
    return text.length <= room ? text : Buffer.from(text.slice(0, room)).toString() + CUT
  }

  fields(value: object): Record<string, unknown> {
    const entries = this.#each(Object.keys(value), [CUT, CUT], (key) => {
      if (this.#hides(key)) return [this.text(key), HIDDEN]
      const field = Object.getOwnPropertyDescriptor(value, key)
      return [this.text(key), field?.get === undefined ? this.of(field?.value) : '[getter]']
    })
    return Object.fromEntries(entries)
  }

  #hides(key: unknown): boolean {
    return this.#rules.forLog === true && typeof key === 'string' && SECRET_FIELD.test(key)
  }

  #object(value: object): unknown {
    const { forLog } = this.#rules
    if (Array.isArray(value) || types.isSet(value)) {
      // A request's `rawHeaders` and a program's arguments have each name before its value.
      let before: unknown
      const items = this.#each(value as Iterable<unknown>, CUT, (item) => {
        const named = isName(before) && this.#hides(before)
        before = item
        return this.of(named ? HIDDEN : item)
      })
      return forLog || Array.isArray(value) ? items : new Set(items)
    }
    if (types.isMap(value)) {
      const copyPair = ([key, item]: [unknown, unknown]) =>
        [this.of(key), this.#hides(key) ? HIDDEN : this.of(item)] as const
      const pairs = this.#each(value, [CUT, CUT], copyPair)
      return forLog ? pairs : new Map(pairs)
    }
    if (types.isDate(value)) return structuredClone(value)
    if (ArrayBuffer.isView(value)) return `[${value.byteLength} bytes]`
    if (value instanceof Error || types.isNativeError(value)) {
      const { name, message, code, stack, cause } = value as Error & { code?: unknown }
      const known = Object.entries({ type: name, message, code, stack, cause })
      return this.fields(Object.fromEntries(known.filter(([, field]) => field !== undefined)))
    }
    if (value instanceof URL) {
      const { protocol, host, pathname, searchParams } = value
      return this.fields({ url: `${protocol}//${host}${pathname}`, query: searchParams })
    }
    // `Headers` is recognized by its tag, since reading that global loads all of fetch.
    if (value instanceof URLSearchParams || Reflect.get(value, Symbol.toStringTag) === 'Headers') {
      return this.fields(Object.fromEntries(value as URLSearchParams))
    }
    if (!(inspect.custom in value)) return this.fields(value)
    // A custom inspect function may print secrets: that of fetch's `Request` prints its headers.
    const shown = quote(value)
    return this.#hides(shown) ? HIDDEN : this.text(shown)
  }

  #each<T, U>(items: Iterable<T>, cut: U, copy: (item: T) => U): U[] {
    const copies: U[] = []
    for (const item of items) {
      if (this.size >= this.#rules.size) return [...copies, cut]
      copies.push(copy(item))
    }
    return copies
  }
}

/** Whether it is a header's name or a flag, as opposed to a sentence. */
function isName(value: unknown): boolean {
  return typeof value === 'string' && value.length <= LONGEST_NAME && /^[\w-]+$/.test(value)
}
