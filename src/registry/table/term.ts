// Terms, in a form that a Map can compare and that no user can change afterwards.
//
// An atom is a string, number, bigint, boolean, null or pid as it is, and any other term as its
// canonical JSON after a NUL. A path is a short tuple's atoms, or else the term's one atom. A
// tuple of plain atoms is its own path, so looking it up allocates nothing.

import { Buffer } from 'node:buffer'
import { types } from 'node:util'
import { ProcessId } from '../../actor/pid.js'
import type { Runtime } from '../../actor/runtime.js'
import type { Term } from '../../actor/types.js'
import { damaged } from '../../codec/tokens.js'
import { badArgument, RookeryError } from '../../env/errors.js'
import { isTooLargeToPrint } from '../../env/inspect-depth.js'

export type Atom = string | number | bigint | boolean | null | ProcessId
export type Path = Atom | readonly Atom[]

const MAX_DEPTH = 64
const MAX_PARTS = 100_000
/** The most characters and bytes in a term's strings, field names, byte arrays and bigints. */
const MAX_LENGTH = 4 * 1024 * 1024
const MAX_GLOBAL_TEXT = 64 * 1024
const MAX_TUPLE_LENGTH = 16
const JSON_PREFIX = '\0'
const KINDS =
  'made of strings, numbers, bigints, booleans, null, pids, bytes, arrays and plain objects'

/** The JSON form of the values that JSON cannot express. */
type Tagged =
  | { number: string }
  | { bigint: string }
  | { bytes: string }
  | { pid: [node: string, incarnation: string, id: number] }
  | { object: [string, unknown][] }

interface Walk {
  parts: number
  length: number
  readonly wildcard: symbol | undefined
}

export function isTuple(term: unknown): term is readonly unknown[] {
  return Array.isArray(term) && term.length > 0 && term.length <= MAX_TUPLE_LENGTH
}

/** Also true for an object of another realm, such as a REPL's, which has its own `Object`. */
export function isPlainObject(value: unknown): value is Record<string, unknown> {
  if (typeof value !== 'object' || value === null) return false
  const prototype = Object.getPrototypeOf(value)
  return prototype === null || Object.getPrototypeOf(prototype) === null
}

/** Throws `badArgument` for an invalid term. The result may be `term` itself: see `copyOf`. */
export function pathOf(runtime: Runtime, term: unknown): Path {
  if (!isTuple(term)) return atomOf(runtime, term)
  for (let index = 0; index < term.length; index++) {
    if (!isOwnAtom(term[index])) return Array.from(term, (part) => atomOf(runtime, part))
  }
  return term as readonly Atom[]
}

/** Avoids `slice`: V8 can pretenure the arrays of this allocation site, since they live long. */
export function copyOf(path: Path): Path {
  if (!Array.isArray(path)) return path
  const copy = new Array<Atom>(path.length)
  for (let index = 0; index < path.length; index++) copy[index] = path[index]
  return copy
}

export function atomOf(runtime: Runtime, term: unknown): Atom {
  if (isOwnAtom(term)) return term
  return term instanceof ProcessId ? runtime.adopt(term) : JSON_PREFIX + textOf(runtime, term)
}

/** A new copy of the term that has this path. */
export function termOf(runtime: Runtime, path: Path): Term {
  if (Array.isArray(path)) return path.map((atom) => termOf(runtime, atom))
  if (typeof path === 'string' && path[0] === JSON_PREFIX) return parseTerm(runtime, path.slice(1))
  return path as Term
}

/**
 * The term's canonical text: well-formed Unicode, and the same on every node exactly for equal
 * terms. A pattern passes its `wildcard`, which is then accepted as a term.
 */
export function textOf(runtime: Runtime, term: unknown, wildcard?: symbol): string {
  return JSON.stringify(canonical(runtime, term, 0, { parts: 0, length: 0, wildcard }))
}

/** As `textOf`, with the size limit of a term that is sent to other nodes. */
export function globalTextOf(runtime: Runtime, term: unknown): string {
  const text = textOf(runtime, term)
  if (text.length <= MAX_GLOBAL_TEXT) return text
  const sizes = `${MAX_GLOBAL_TEXT} characters as JSON, but has ${text.length}`
  throw new RookeryError('tooLarge', `the term of a global key or a group may have ${sizes}`)
}

export function parseTerm(runtime: Runtime, text: string): Term {
  return revive(runtime, JSON.parse(text))
}

/** The path of a canonical text that came from another node. */
export function parsePath(runtime: Runtime, text: string): Path {
  try {
    if (text.length <= MAX_GLOBAL_TEXT) return pathOf(runtime, parseTerm(runtime, text))
  } catch {
    // The parser's error is dropped because it would quote the peer's text.
  }
  throw damaged('a term')
}

function isOwnAtom(term: unknown): term is Atom {
  if (typeof term === 'string')
    return term === '' || (term.length <= MAX_LENGTH && term.charCodeAt(0) !== 0)
  if (typeof term === 'number') return !Number.isNaN(term)
  return typeof term === 'boolean' || typeof term === 'bigint' || term === null
}

function canonical(runtime: Runtime, term: unknown, depth: number, walk: Walk): unknown {
  if (depth > MAX_DEPTH || ++walk.parts > MAX_PARTS) {
    const limits = `${MAX_DEPTH} levels and ${MAX_PARTS} parts`
    throw new RookeryError('badArgument', `a term must not be cyclic, and has at most ${limits}`)
  }
  if (typeof term === 'string') return counted(term, walk)
  if (typeof term === 'boolean' || term === null) return term
  if (typeof term === 'number') return Number.isFinite(term) ? term : { number: String(term) }
  if (typeof term === 'bigint') {
    if (isTooLargeToPrint(term))
      throw new RookeryError('tooLarge', 'a bigint in a term may have 32 KiB')
    return { bigint: counted(String(term), walk) }
  }
  if (Array.isArray(term)) {
    const parts = []
    for (const part of term) parts.push(canonical(runtime, part, depth + 1, walk))
    return parts
  }
  if (term instanceof ProcessId) {
    const pid = runtime.adopt(term)
    pid.origin.share(pid)
    return { pid: [pid.node, pid.origin.incarnation, pid.id] }
  }
  if (types.isUint8Array(term))
    return { bytes: Buffer.from(counted(term, walk)).toString('base64') }
  if (typeof term === 'symbol' && term === walk.wildcard) return null
  if (!isPlainObject(term)) throw badArgument('a term', KINDS, term)
  const fieldOf = (name: string): unknown => canonical(runtime, term[name], depth + 1, walk)
  const names = Object.keys(term).sort()
  return { object: names.map((name) => [counted(name, walk), fieldOf(name)]) }
}

function counted<T extends string | Uint8Array>(part: T, walk: Walk): T {
  walk.length += part.length
  if (walk.length <= MAX_LENGTH) return part
  throw new RookeryError('tooLarge', `a term may have ${MAX_LENGTH} characters and bytes in all`)
}

function revive(runtime: Runtime, json: unknown): Term {
  if (typeof json !== 'object' || json === null) return json as Term
  if (Array.isArray(json)) return json.map((part) => revive(runtime, part))
  const tagged = json as Tagged
  if ('number' in tagged) return Number(tagged.number)
  if ('bigint' in tagged) return BigInt(tagged.bigint)
  if ('bytes' in tagged) return new Uint8Array(Buffer.from(tagged.bytes, 'base64'))
  if ('pid' in tagged) return runtime.originOf(tagged.pid[0], tagged.pid[1]).pid(tagged.pid[2])
  return Object.fromEntries(tagged.object.map(([name, part]) => [name, revive(runtime, part)]))
}
