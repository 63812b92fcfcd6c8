const TERMINAL_EVERY_MS = 200
const LOG_EVERY_MS = 2000

/** Counts keys on stderr: in place on a terminal, and a line now and then in a log. */
export class KeyProgress {
  #count = 0
  readonly #verb: string
  #shownAt = performance.now()

  constructor(verb: string) {
    this.#verb = verb
  }

  add(keys: number): void {
    this.#count += keys
    const { isTTY } = process.stderr
    if (performance.now() - this.#shownAt < (isTTY ? TERMINAL_EVERY_MS : LOG_EVERY_MS)) return
    this.#shownAt = performance.now()
    process.stderr.write(`${this}…${isTTY ? '\r' : '\n'}`)
  }

  finish(): void {
    console.error(`${this}.`)
  }

  toString(): string {
    return `${this.#verb} ${this.#count.toLocaleString('en')} ${this.#count === 1 ? 'key' : 'keys'}`
  }
}
