// grep's patterns as regular expressions. Testing line after line is slow, so a search runs one
// expression over many lines at once to find candidates, and tests only those.

import type { LineQuery } from '../env.js'
import { quote, RookeryError } from '../errors.js'

export interface LinePattern {
  /** Whether one line matches. There is none if the finder is never wrong. */
  readonly line: RegExp | undefined
  /** Global. Begins a match within every line that matches, and maybe within others. */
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
const SHORTEST_CLUE = 3

/** Throws `badArgument` for a pattern that is none. */
export function compilePattern(query: LineQuery): LinePattern {
  const flags = query.ignoreCase ? 'i' : ''
  const choices = renumbered(query.patterns.map((pattern) => tokensOf(pattern, query)))
  const any = choices.map(textOf).join('|')
  const source = { part: any, word: `(?<!\\w)(?:${any})(?!\\w)`, line: `^(?:${any})$` }[
    query.whole ?? 'part'
  ]
  const clues = choices.flatMap(cluesOf)
  const bytewise = clues.every((clue) => clue.length >= SHORTEST_CLUE)
  const finder = bytewise ? clues.map(textOf).join('|') : source
  // V8 finds plain text by its first character, which in a log is mostly a common one. With the
  // empty group, it compiles a search that skips ahead, and is up to four times as fast.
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
    throw noExpression(given.join('|'), causeOf(error as Error))
  }
}

function noExpression(pattern: string, cause: string): RookeryError {
  const message = `${quote(pattern)} is no regular expression (${cause}); -F searches for text`
  return new RookeryError('badArgument', message)
}

/** The patterns become one expression, in which `\1` must still mean a pattern's own group. */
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

/** What could run on past the end of a line is kept from doing so. */
function translate(token: string): string {
  if (token[0] !== '[') return WITHIN_A_LINE[token] ?? token
  if (/^\[:\w+:\]$/.test(token)) throw noExpression(token, `a class is written [${token}]`)
  if (token === '[]' || token === '[^]') throw noExpression(token, 'in a class, ] is written \\]')
  return token
    .replace(/\[:(\w+):\]/g, (whole, name: string) => {
      if (Object.hasOwn(POSIX_CLASSES, name)) return POSIX_CLASSES[name] as string
      throw noExpression(token, `there is no class ${whole}`)
    })
    .replace(/^\[\^(-?)/, (_start, dash: string) => (dash ? '[^\\n\\-' : '[^\\n'))
}

/** For each alternative, the longest stretch that matches only ASCII and is part of every match. */
function cluesOf(tokens: readonly string[]): string[][] {
  const clues: string[][] = []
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
      clues.push(longest)
      longest = []
    }
  }
  return clues
}
