import { UsageError } from '../command.js'

// A quote counts only at the start of a word, so that O'Brien needs none. Curly quotes are what an
// editor makes of straight ones.
const WORD = /\s*(?:"([^"\\]*(?:\\.[^"\\]*)*)"|'([^']*)'|“([^”]*)”|([^\s"'“]\S*))(?=\s|$)/sy

const MOST_WORDS = 100

/** Splits a line of the prompt. Within double quotes, \" is a quote and \\ a backslash. */
export function splitWords(line: string): string[] {
  const text = line.trim()
  const pattern = new RegExp(WORD)
  const words: string[] = []
  while (pattern.lastIndex < text.length) {
    if (words.length === MOST_WORDS) throw new UsageError(`the line has over ${MOST_WORDS} words`)
    const match = pattern.exec(text)
    if (match === null) throw new UsageError('a quote is not closed, or has text right behind it')
    const [, doubled, ...plain] = match
    words.push(doubled?.replace(/\\(["\\])/g, '$1') ?? (plain.join('') as string))
  }
  return words
}
