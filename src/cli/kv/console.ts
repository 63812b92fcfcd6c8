import { spawnSync } from 'node:child_process'
import { createInterface } from 'node:readline'
import { printable } from '../../env/errors.js'
import { linesOf } from '../lines.js'
import { type KvSession, parseRequest, REQUESTS_USAGE } from './requests.js'
import { splitWords } from './words.js'

/** Long enough for an `update` with two values of the largest size. */
const LONGEST_LINE = 40 * 2 ** 20

/** Runs commands from stdin until its end or `quit`. Resolves with whether a piped one failed. */
export async function runConsole(session: KvSession, prompt: string): Promise<boolean> {
  const { stdin, stderr } = process
  const terminal = stdin.isTTY === true && stderr.isTTY === true
  const lines = terminal ? typedLines(prompt) : linesOf(stdin, LONGEST_LINE, { fatal: true })
  let failed = false
  let number = 0
  const printError = (place: string, error: unknown): void => {
    failed = !terminal
    console.error('%s', place + printable((error as Error).message))
  }
  try {
    for await (const line of lines) {
      const text = line.trim()
      number++
      if (/^(quit|exit)$/i.test(text)) break
      try {
        if (/^(help|\?)$/i.test(text)) console.log(REQUESTS_USAGE)
        else if (text !== '' && !text.startsWith('#')) await parseRequest(splitWords(text))(session)
      } catch (error) {
        printError(terminal ? '' : `line ${number}: `, error)
      }
      await new Promise(process.nextTick)
    }
  } catch (error) {
    printError('no more commands are read: ', error)
  }
  return failed
}

async function* typedLines(prompt: string): AsyncGenerator<string> {
  const lines = createInterface({ input: process.stdin, output: process.stderr, prompt })
  // Readline intercepts Ctrl-C, so raise the signal that the terminal would have sent.
  lines.on('SIGINT', () => process.kill(process.pid, 'SIGINT'))
  // If readline handled Ctrl-Z, input would stop after `fg`, and `bg` would suspend the job again.
  lines.on('SIGTSTP', () => {
    process.stdin.setRawMode(false)
    process.kill(0, 'SIGTSTP')
    if (inBackground()) return lines.close()
    process.stdin.setRawMode(true)
    lines.prompt(true)
  })
  let open = true
  lines.on('close', () => {
    open = false
  })
  try {
    lines.prompt()
    for await (const line of lines) {
      yield line
      if (open) lines.prompt()
    }
    // Ctrl-D leaves the cursor behind the prompt.
    if (!inBackground()) console.error()
  } finally {
    lines.close()
  }
}

/** A background job that touches its terminal is suspended, so it gets no console. */
export function inBackground(): boolean {
  if (!process.stdin.isTTY) return false
  const { status, stdout } = spawnSync('ps', ['-o', 'stat=', '-p', String(process.pid)])
  return status === 0 && !stdout.includes('+')
}
