// grep's patterns as regular expressions. Testing line after line is slow, so a search runs one
// expression over many lines at once to find candidates, and tests only those.

import type { LineQuery } from './env.js'
import { quote, RookeryError } from './errors.js'

export interface LinePattern {
  /** Whether one line matches. */
  readonly line: RegExp
  /** Global. Begins a match within every line that matches, and maybe within others. */
  readonly finder: RegExp
  /** Whether the finder is ASCII text, which can be found in UTF-8 that has not been decoded. */
  readonly bytewise: boolean
}

const POSIX_CLASSES: Record<string, string> = {
  alnum: 'a-zA-Z0-9',
  alpha: 'a-zA-Z',
  blank: ' \\t',
  digit: '0-9',
  lower: 'a-z',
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
const LITERAL = /^(?:(?![.^$*+?()[\]{}|\\])[ -~]|\\(?![\w<>])[ -~])$/
const REPEAT = /^(?:[*+?]|\{\d.*)$/
const SHORTEST_CLUE = 3

/** Throws `badArgument` for a pattern that is none. */
export function compilePattern(query: LineQuery): LinePattern {
  const flags = query.ignoreCase ? 'i' : ''
  const choices = query.patterns.map((pattern) => tokensOf(pattern, query))
  const any = choices.map((tokens) => `(?:${tokens.join('')})`).join('|')
  const source = { part: any, word: `(?<!\\w)(?:${any})(?!\\w)`, line: `^(?:${any})$` }[
    query.whole ?? 'part'
  ]
  const clues = choices.flatMap(cluesOf)
  const bytewise = clues.every((clue) => clue.length >= SHORTEST_CLUE)
  const finder = bytewise ? clues.map((clue) => clue.join('')).join('|') : source
  return { line: new RegExp(source, flags), finder: new RegExp(finder, `gm${flags}`), bytewise }
}

function tokensOf(pattern: string, { fixed, whole }: LineQuery): string[] {
  const source = fixed ? pattern.replace(/[.^$*+?()[\]{}|\\]/g, '\\$&') : pattern
  try {
    RegExp(source)
  } catch (error) {
    const cause = (error as Error).message.split(': ').at(-1)?.toLowerCase()
    const message = `${quote(pattern)} is no regular expression (${cause}); -F searches for text`
    throw new RookeryError('badArgument', message)
  }
  // A leading `.*` changes nothing but the time, which it makes quadratic.
  const lean = whole === undefined ? source.replace(/^\.\*\??/, '') : source
  return (lean.match(TOKEN) ?? []).map(translate)
}

/** What could run on past the end of a line is kept from doing so. */
function translate(token: string): string {
  if (token[0] !== '[') return WITHIN_A_LINE[token] ?? token
  return token
    .replace(/\[:(\w+):\]/g, (whole, name: string) => POSIX_CLASSES[name] ?? whole)
    .replace(/^\[\^(-?)/, (_start, dash: string) => (dash ? '[^\\n\\-' : '[^\\n'))
}

/** For each alternative, the longest run of plain characters that all of its matches contain. */
function cluesOf(tokens: readonly string[]): string[][] {
  const clues: string[][] = []
  let longest: string[] = []
  let run: string[] = []
  let depth = 0
  for (const [index, token] of [...tokens, '|'].entries()) {
    if (depth === 0 && LITERAL.test(token) && !REPEAT.test(tokens[index + 1] ?? '')) {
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
