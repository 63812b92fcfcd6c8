// Node's REPL, made to take one line at a time: a line's promise is awaited before the next line
// runs, whether the lines are typed, pasted or piped in.

import { once } from 'node:events'
import { clearLine, cursorTo } from 'node:readline'
import { type REPLEval, type REPLServer, Recoverable, start } from 'node:repl'
import { isThenable } from '../../actor/actor.js'
import { show, showError } from '../show.js'

export class Prompt {
  readonly interactive = process.stdin.isTTY === true && process.stdout.isTTY === true
  private readonly server: REPLServer
  private readonly lines: string[] = []
  private readonly runLine: (line: string) => void
  /** The line that is running, or whose promise is awaited. */
  private current: { readonly text: string } | undefined
  private inputEnded = false
  private failed = false
  /** Whether the last line left a statement open. */
  private unfinished = false
  private finish: () => void = () => {}

  /** `interrupted` runs when Ctrl-C ends the wait for a line's promise. */
  constructor(prompt: string, interrupted: () => void) {
    const { interactive } = this
    // Results are written to stdout below, so what the REPL itself writes to a pipe is an error.
    this.server = start({
      prompt: interactive ? prompt : '',
      input: process.stdin,
      output: interactive ? process.stdout : process.stderr,
      terminal: interactive,
      // Objects of another realm would not pass for plain ones.
      useGlobal: true,
      ignoreUndefined: true,
      // A preview would run a line that has not been entered.
      preview: false,
      // Without it the REPL ignores every key, Ctrl-C too, while a line's own `await` lasts.
      breakEvalOnSigint: interactive,
      writer: (error) => {
        this.failed = true
        return showError(error)
      },
    })
    this.runLine = this.server.listeners('line')[0] as (line: string) => void
    this.takeOverLines(interrupted)
    this.awaitResults()
  }

  keepHistory(file: string): Promise<unknown> {
    return new Promise((resolve) => this.server.setupHistory(file, resolve))
  }

  /** Says something between lines, and keeps what is being typed. */
  notify(text: string): void {
    const typing = this.interactive && this.current === undefined && !this.inputEnded
    if (typing) {
      clearLine(process.stdout, 0)
      cursorTo(process.stdout, 0)
    }
    console.error('%s', text)
    if (typing) this.server.prompt(true)
  }

  /** Resolves at the end of the input, with whether any line failed. */
  async ended(): Promise<boolean> {
    await new Promise<void>((resolve) => {
      this.finish = resolve
      this.next()
    })
    if (this.unfinished) console.error('The input ended in the middle of a statement.')
    return this.failed || this.unfinished
  }

  private takeOverLines(interrupted: () => void): void {
    const { server } = this
    server.removeAllListeners('line')
    server.on('line', (line: string) => {
      this.lines.push(line)
      this.next()
    })
    server.prependListener('SIGINT', () => {
      this.lines.length = 0
      if (this.current !== undefined) interrupted()
    })
    // Node 24 shows no prompt once it is closed, and only a prompt says that a line is done.
    if (!this.interactive) server.once('close', () => Object.assign(server, { closed: false }))
    void once(server, 'exit').then(() => {
      this.inputEnded = true
      // Ctrl-D or .exit leaves now. A pipe's end only means that there are no more lines.
      if (this.interactive || !process.stdin.readableEnded) this.finish()
      else this.next()
    })
    // The REPL shows its prompt whenever it is done with a line, however that went.
    const display = server.displayPrompt.bind(server)
    server.displayPrompt = (preserveCursor) => {
      if (this.interactive && !this.inputEnded) display(preserveCursor)
      this.current = undefined
      setImmediate(() => this.next())
    }
  }

  private next(): void {
    if (this.current !== undefined) return
    const line = this.lines.shift()
    if (line !== undefined) {
      this.current = { text: line }
      this.runLine.call(this.server, line)
    } else if (this.inputEnded) this.finish()
  }

  private awaitResults(): void {
    const { server } = this
    const evaluate = server.eval
    const awaiting: REPLEval = (code, context, file, done) => {
      const line = this.current
      evaluate.call(server, code, context, file, (error, result) => {
        if (line !== undefined) this.unfinished = error instanceof Recoverable
        // Completion evaluates too, and an error may only mean that the line goes on.
        if (line === undefined || error) return done(error, result)
        this.print(line, result, () => done(null, undefined))
      })
    }
    Object.assign(server, { eval: awaiting })
  }

  private async print(line: object, result: unknown, done: () => void): Promise<void> {
    let value: unknown
    try {
      value = isThenable(result) ? await result : result
      if (this.current !== line) return
      if (value !== undefined || this.interactive) console.log('%s', show(value, this.interactive))
    } catch (error) {
      if (this.current !== line) return
      this.failed = true
      console.error('%s', showError(error))
    }
    done()
    Object.assign(this.server, { last: value })
  }
}
