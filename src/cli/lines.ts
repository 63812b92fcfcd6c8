import { RookeryError } from '../env/errors.js'
import { count } from './figures.js'

/**
 * The lines of piped input, read only as fast as they are taken. Readline has no limit on a line,
 * and would hold all of an input that has no line ends.
 */
export async function* linesOf(
  input: AsyncIterable<Uint8Array>,
  longest: number,
): AsyncGenerator<string> {
  const decoder = new TextDecoder()
  let number = 1
  let line = ''
  for await (const bytes of input) {
    for (const [index, piece] of decoder.decode(bytes, { stream: true }).split('\n').entries()) {
      if (index > 0) {
        yield line.endsWith('\r') ? line.slice(0, -1) : line
        number++
        line = ''
      }
      line += piece
      if (line.length > longest) {
        const message = `line ${number} is longer than ${count(longest)} characters`
        throw new RookeryError('tooLarge', message)
      }
    }
  }
  line += decoder.decode()
  if (line !== '') yield line
}
