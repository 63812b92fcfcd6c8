import { RookeryError } from '../env/errors.js'
import { count } from './figures.js'

const LINE_FEED = 0x0a

/**
 * The lines of piped input, read only as fast as they are taken. Readline has no limit on a line,
 * and would hold all of an input that has no line ends. With `fatal`, damaged UTF-8 is refused.
 */
export async function* linesOf(
  input: AsyncIterable<Uint8Array>,
  longest: number,
  { fatal = false } = {},
): AsyncGenerator<string> {
  const decoder = new TextDecoder('utf-8', { fatal })
  let number = 1
  let line = ''
  const append = (bytes?: Uint8Array): void => {
    try {
      line += decoder.decode(bytes, { stream: bytes !== undefined })
    } catch (cause) {
      throw new RookeryError('badArgument', `line ${number} is not UTF-8 text`, { cause })
    }
    if (line.length - Number(bytes?.at(-1) === LINE_FEED) <= longest) return
    throw new RookeryError('tooLarge', `line ${number} is longer than ${count(longest)} characters`)
  }
  for await (const bytes of input) {
    let start = 0
    for (let end = bytes.indexOf(LINE_FEED); end >= 0; end = bytes.indexOf(LINE_FEED, start)) {
      append(bytes.subarray(start, end + 1))
      yield line.slice(0, line.endsWith('\r\n') ? -2 : -1)
      number++
      line = ''
      start = end + 1
    }
    append(bytes.subarray(start))
  }
  append()
  if (line !== '') yield line
}
