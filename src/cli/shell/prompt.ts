// Node's REPL, made to take one line at a time: a line's promise is awaited before the next line
// runs, whether the lines are typed, pasted or piped in.

import { once } from 'node:events'
import { clearLine, cursorTo } from 'node:readline'
import { type REPLEval, type REPLServer, Recoverable, start } from 'node:repl'
import { PassThrough, Writable } from 'node:stream'
import { isThenable } from '../../actor/callbacks.js'
import { quote } from '../../env/errors.js'
import { count } from '../figures.js'
import { linesOf } from '../lines.js'
import { show, showError } from '../show.js'

const LONGEST_LINE = 16 * 1024 * 1024
/** The REPL parses an open statement again with each of its lines. */
const MOST_OPEN_LINES = 1000

export class Prompt {
  readonly interactive = process.stdin.isTTY === true && process.stdout.isTTY === true
  readonly #server: REPLServer
  /** Typed or pasted, and not run yet. */
  readonly #lines: string[] = []
  readonly #runLine: (line: string) => void
  /** The line that is running, or whose promise is awaited. */
  #current: { readonly text: string } | undefined
  /** Whether the REPL has handed over a line's result, which is not printed yet. */
  #awaiting = false
  #closed = false
  #failed = false
  /** The number of lines in the statement that is still incomplete. */
  #openLines = 0
  #lineDone: () => void = () => this.#next()

  /** `interrupted` runs when Ctrl-C ends the wait for a line's promise. */
  constructor(prompt: string, interrupted: () => void) {
    const { interactive } = this
    this.#server = start({
      prompt: interactive ? prompt : '',
      input: interactive ? process.stdin : new PassThrough(),
      output: interactive ? process.stdout : this.#errorOutput(),
      terminal: interactive,
      // Objects of another realm would not pass for plain ones.
      useGlobal: true,
      ignoreUndefined: true,
      // A preview would run a line that has not been entered.
      preview: false,
      // Without this option the REPL ignores every key, Ctrl-C too, while a line's own `await` lasts.
      breakEvalOnSigint: interactive,
      writer: showError,
    })
    this.#runLine = this.#server.listeners('line')[0] as (line: string) => void
    this.#takeOverLines(interrupted)
    this.#awaitResults()
  }

  keepHistory(file: string): Promise<unknown> {
    return new Promise((resolve) => this.#server.setupHistory(file, resolve))
  }

  /** Prints a message between lines, without losing what is being typed. */
  notify(text: string): void {
    const typing = this.interactive && this.#current === undefined && !this.#closed
    if (typing) {
      clearLine(process.stdout, 0)
      cursorTo(process.stdout, 0)
    }
    console.error('%s', text)
    if (typing) this.#server.prompt(true)
  }

  /** Resolves at the end of the input, with whether a piped line failed. */
  async ended(): Promise<boolean> {
    if (this.interactive) {
      if (!this.#closed) await once(this.#server, 'exit')
      return false
    }
    // If stdout is closed meanwhile, the program exits with lines left unrun, which is a failure.
    process.exitCode = 1
    await Promise.race([this.#runPiped(), once(process, 'beforeExit')])
    const current = this.#current
    // The line's promise will reject when the shell's process ends, and that must not be printed.
    this.#current = undefined
    this.#closed = true
    if (current !== undefined) {
      throw new Error(`${quote(current.text)} waits for something that can never happen`)
    }
    if (this.#openLines > 0) throw new Error('the input ended in the middle of a statement')
    return this.#failed
  }

  async #runPiped(): Promise<void> {
    // The REPL's dot commands are for a terminal. In piped input they fail like any bad line.
    Object.assign(this.#server, { commands: Object.create(null) })
    for await (const line of linesOf(process.stdin, LONGEST_LINE)) {
      if (line.trim() === '.exit') return
      await new Promise<void>((resolve) => {
        this.#lineDone = resolve
        this.#run(line)
      })
      if (this.#openLines >= MOST_OPEN_LINES) {
        const advice = 'close its bracket or quote, or put it in a module and import that'
        throw new Error(`a statement is longer than ${count(MOST_OPEN_LINES)} lines; ${advice}`)
      }
    }
  }

  /** This class prints the results, so anything that the REPL itself writes is an error. */
  #errorOutput(): Writable {
    return new Writable({
      write: (bytes: Buffer, _encoding, done) => {
        this.#failed ||= bytes.length > 0
        if (!this.#closed) process.stderr.write(bytes)
        done()
      },
    })
  }

  #takeOverLines(interrupted: () => void): void {
    const server = this.#server
    server.removeAllListeners('line')
    server.on('line', (line: string) => {
      this.#lines.push(line)
      this.#next()
    })
    server.prependListener('SIGINT', () => {
      this.#lines.length = 0
      if (this.#current !== undefined) interrupted()
    })
    server.once('exit', () => {
      this.#closed = true
    })
    // The REPL shows its prompt whenever it is done with a line, however that went.
    const display = server.displayPrompt.bind(server)
    server.displayPrompt = (preserveCursor) => {
      // It also shows it when an earlier line's timer throws, which does not end the current line.
      if (this.#awaiting && !this.interactive) return
      if (this.interactive && !this.#closed) display(preserveCursor)
      this.#current = undefined
      setImmediate(this.#lineDone)
    }
  }

  #next(): void {
    const line = this.#current === undefined ? this.#lines.shift() : undefined
    if (line !== undefined) this.#run(line)
  }

  #run(line: string): void {
    this.#current = { text: line }
    this.#runLine.call(this.#server, line)
  }

  #awaitResults(): void {
    const server = this.#server
    const evaluate = server.eval
    const awaiting: REPLEval = (code, context, file, done) => {
      const line = this.#current
      const open = this.#openLines
      // A line that throws never gets to the callback.
      if (line !== undefined) this.#openLines = 0
      evaluate.call(server, code, context, file, (error, result) => {
        if (line !== undefined) this.#openLines = error instanceof Recoverable ? open + 1 : 0
        // Tab completion also calls `eval`, and an error may only mean an incomplete statement.
        if (line === undefined || error) return done(error, result)
        this.#print(line, result, () => done(null, undefined))
      })
    }
    Object.assign(server, { eval: awaiting })
  }

  async #print(line: object, result: unknown, done: () => void): Promise<void> {
    let value: unknown
    this.#awaiting = true
    try {
      value = isThenable(result) ? await result : result
      if (this.#current !== line) return
      if (value !== undefined || this.interactive) console.log('%s', show(value, this.interactive))
    } catch (error) {
      if (this.#current !== line) return
      this.#failed = true
      console.error('%s', showError(error))
    }
    this.#awaiting = false
    done()
    Object.assign(this.#server, { last: value })
  }
}
