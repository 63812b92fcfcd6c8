import { spawnSync } from 'node:child_process'
import { createInterface } from 'node:readline'
import { printable } from '../../env/errors.js'
import { type Asker, parseRequest, REQUESTS_USAGE } from './requests.js'
import { splitWords } from './words.js'

/** Takes requests from stdin until it ends or says `quit`. Resolves with whether any failed. */
export async function converse(asker: Asker, prompt: string): Promise<boolean> {
  const terminal = process.stdin.isTTY === true && process.stderr.isTTY === true
  const lines = createInterface({
    input: process.stdin,
    output: terminal ? process.stderr : undefined,
    prompt,
    crlfDelay: Number.POSITIVE_INFINITY,
  })
  // Ctrl-C means here what it means anywhere else.
  lines.on('SIGINT', () => process.kill(process.pid, 'SIGINT'))
  // Readline's own Ctrl-Z reads no more after `fg`, and has the job suspended again after `bg`.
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
  let failed = false
  let number = 0
  lines.prompt()
  for await (const line of lines) {
    const text = line.trim()
    number++
    if (/^(quit|exit)$/i.test(text)) break
    try {
      if (/^(help|\?)$/i.test(text)) console.log(REQUESTS_USAGE)
      else if (text !== '' && !text.startsWith('#')) await parseRequest(splitWords(text))(asker)
    } catch (error) {
      failed = true
      console.error(
        '%s',
        `${terminal ? '' : `line ${number}: `}${printable((error as Error).message)}`,
      )
    }
    await new Promise(process.nextTick)
    if (open) lines.prompt()
  }
  // Ctrl-D leaves the cursor behind the prompt.
  if (terminal && !open && !inBackground()) console.error()
  lines.close()
  return failed && !terminal
}

/** A background job that touches its terminal is suspended, so it gets no console. */
export function inBackground(): boolean {
  if (!process.stdin.isTTY) return false
  const { status, stdout } = spawnSync('ps', ['-o', 'stat=', '-p', String(process.pid)])
  return status === 0 && !stdout.includes('+')
}
