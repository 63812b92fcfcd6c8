import { type ErrorCode, printable, quote, RookeryError } from '../env/errors.js'

const LONGEST_PATH = 12

/** What keeps a value from travelling. It collects the way to the field as it is thrown upwards. */
export class EncodeError {
  readonly #code: ErrorCode
  readonly #problem: string
  /** Outermost first. */
  readonly #steps: { container: object; step: string }[] = []

  constructor(code: ErrorCode, problem: string) {
    this.#code = code
    this.#problem = problem
  }

  static unsupported(what: string): EncodeError {
    const advice =
      'use primitives, plain objects, arrays, Map, Set, Date, typed arrays, pids and errors'
    return new EncodeError('badArgument', `is ${what}, which cannot be sent or stored; ${advice}`)
  }

  /** Notes where `thrown` came from, if it is an obstacle, and returns it. */
  static within(thrown: unknown, container: object, key: unknown): unknown {
    if (thrown instanceof EncodeError)
      thrown.#steps.unshift({ container, step: stepTo(container, key) })
    return thrown
  }

  /** A cycle shows as a value that is too deep or too large, so looking for one costs nothing. */
  toError(name: string): RookeryError {
    const containers = this.#steps.map(({ container }) => container)
    const repeat = containers.findIndex((container, at) => containers.indexOf(container) < at)
    if (repeat >= 0) {
      const first = this.#path(name, containers.indexOf(containers[repeat] as object))
      const message = `${this.#path(name, repeat)} is ${first} again; a cycle cannot be sent or stored`
      return new RookeryError('badArgument', message)
    }
    const path = this.#path(name, this.#steps.length)
    if (this.#code !== 'tooLarge') return new RookeryError(this.#code, `${path} ${this.#problem}`)
    return new RookeryError(
      this.#code,
      `${name} ${this.#problem}${path === name ? '' : `, at ${path}`}`,
    )
  }

  #path(name: string, length: number): string {
    const steps = this.#steps.slice(0, length).map(({ step }) => step)
    if (length > LONGEST_PATH) steps.splice(LONGEST_PATH / 2, length - LONGEST_PATH, '…')
    return printable(name + steps.join(''))
  }
}

function stepTo(container: object, key: unknown): string {
  if (container instanceof Map) return `.get(${quote(key)})`
  return typeof key === 'string' && /^[a-z_$][\w$]{0,79}$/i.test(key)
    ? `.${key}`
    : `[${quote(key)}]`
}
