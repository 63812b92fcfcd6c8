// grep's patterns as regular expressions. Testing line after line is slow, so a search runs one
// expression over many lines at once to find candidates, and tests only those.

import type { LineQuery } from '../env.js'
import { quote, RookeryError } from '../errors.js'

export interface LinePattern {
  /** Tests one candidate line. Undefined if `finder` has no false positives. */
  readonly line: RegExp | undefined
  /** A global expression that matches in every matching line, and maybe in others. */
  readonly finder: RegExp
  /** Whether the finder matches only ASCII, and so works on UTF-8 that has not been decoded. */
  readonly bytewise: boolean
}

const POSIX_CLASSES: Record<string, string> = {
  alnum: 'a-zA-Z0-9',
  alpha: 'a-zA-Z',
  blank: ' \\t',
  cntrl: '\\x00-\\x1f\\x7f',
  digit: '0-9',
  graph: '!-~\\u00a1-\\uffff',
  lower: 'a-z',
  print: ' -~\\u00a0-\\uffff',
  punct: '!-/:-@\\[-`{-~',
  space: '\\s',
  upper: 'A-Z',
  xdigit: '0-9a-fA-F',
}
const WITHIN_A_LINE: Record<string, string> = {
  '\\s': '[^\\S\\n]',
  '\\D': '[^\\d\\n]',
  '\\W': '[^\\w\\n]',
  '\\<': '\\b',
  '\\>': '\\b',
}
/** A class, a count, an escape or one character. */
const TOKEN = /\[(?:\[:\w+:\]|\\.|[^\]\\])*\]|\{\d+,?\d*\}|\\(?:x\w{2}|u\w{4}|c\w|k<\w+>|\d+|.)|./gs
const ASCII_CHARACTER = /^(?:(?![.^$*+?()[\]{}|\\])[ -~]|\\(?![\w<>])[ -~])$/
const ASCII_CLASS = /^(?:\\[dw]|\[(?!\^)[ -[^-~]*\])$/
const REPEAT = /^(?:[*+?]|\{\d.*)$/
const MIN_PREFILTER_TOKENS = 3

/** Throws `badArgument` for an invalid pattern. */
export function compilePattern(query: LineQuery): LinePattern {
  const flags = query.ignoreCase ? 'i' : ''
  const choices = renumbered(query.patterns.map((pattern) => tokensOf(pattern, query)))
  const any = choices.map(textOf).join('|')
  const sources = { part: any, word: `(?<!\\w)(?:${any})(?!\\w)`, line: `^(?:${any})$` }
  const source = sources[query.whole ?? 'part']
  const prefilters = choices.flatMap(prefiltersOf)
  const bytewise = prefilters.every((prefilter) => prefilter.length >= MIN_PREFILTER_TOKENS)
  const finder = bytewise ? prefilters.map(textOf).join('|') : source
  // V8 searches for plain text by its first character, which in a log is usually a common one. The
  // empty group makes it compile a search that skips ahead, up to four times as fast.
  const compiled = expression(`(?:${finder})(?:)`, `gm${flags}`, query.patterns)
  const exact = bytewise && query.whole === undefined && finder === any
  const line = exact ? undefined : expression(source, flags, query.patterns)
  return { line, finder: compiled, bytewise }
}

/** V8's message, without the expression that it quotes whole. */
export function causeOf(error: Error): string {
  return (error.message.split(': ').at(-1) as string).toLowerCase()
}

function expression(source: string, flags: string, given: readonly string[]): RegExp {
  try {
    return new RegExp(source, flags)
  } catch (error) {
    throw invalidPattern(given.join('|'), causeOf(error as Error))
  }
}

function invalidPattern(pattern: string, cause: string): RookeryError {
  const message = `${quote(pattern)} is no regular expression (${cause}); -F searches for text`
  return new RookeryError('badArgument', message)
}

/** Renumbers backreferences, since the patterns are joined into one expression. */
function renumbered(choices: readonly string[][]): string[][] {
  let groups = 0
  return choices.map((tokens) => {
    const before = groups
    return tokens.map((token, at) => {
      if (token === '(' && !/^\?(?!<[^=!])/.test(textOf(tokens.slice(at + 1, at + 4)))) groups++
      return /^\\[1-9]$/.test(token) ? `\\${Number(token[1]) + before}` : token
    })
  })
}

function textOf(tokens: readonly string[]): string {
  return tokens.join('')
}

function tokensOf(pattern: string, { fixed, whole }: LineQuery): string[] {
  const source = fixed ? pattern.replace(/[.^$*+?()[\]{}|\\]/g, '\\$&') : pattern
  expression(source, '', [pattern])
  // A leading `.*` changes nothing but the time, which it makes quadratic.
  const lean = whole === undefined ? source.replace(/^\.\*\??/, '') : source
  return (lean.match(TOKEN) ?? []).map(translate)
}

/** Translates a token to JavaScript's syntax, so that it cannot match a newline. */
function translate(token: string): string {
  if (token[0] !== '[') return WITHIN_A_LINE[token] ?? token
  if (/^\[:\w+:\]$/.test(token)) throw invalidPattern(token, `a class is written [${token}]`)
  if (token === '[]' || token === '[^]') throw invalidPattern(token, 'in a class, ] is written \\]')
  return token
    .replace(/\[:(\w+):\]/g, (whole, name: string) => {
      if (Object.hasOwn(POSIX_CLASSES, name)) return POSIX_CLASSES[name] as string
      throw invalidPattern(token, `there is no class ${whole}`)
    })
    .replace(/^\[\^(-?)/, (_start, dash: string) => (dash ? '[^\\n\\-' : '[^\\n'))
}

/** For each alternative, its longest run of tokens that is ASCII-only and part of every match. */
function prefiltersOf(tokens: readonly string[]): string[][] {
  const prefilters: string[][] = []
  let longest: string[] = []
  let run: string[] = []
  let depth = 0
  for (const token of [...tokens, '|']) {
    const repeatsRun = run.length > 0 && REPEAT.test(token)
    if (depth === 0 && (repeatsRun || ASCII_CHARACTER.test(token) || ASCII_CLASS.test(token))) {
      run.push(token)
      continue
    }
    if (run.length > longest.length) longest = run
    run = []
    if (token === '(') depth++
    else if (token === ')') depth--
    else if (token === '|' && depth === 0) {
      prefilters.push(longest)
      longest = []
    }
  }
  return prefilters
}
