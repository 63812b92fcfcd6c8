import { type ErrorCode, printable, quote, RookeryError } from '../env/errors.js'

const MAX_PATH_STEPS = 12

/** Why a value cannot be encoded. It collects the path to the field while the stack unwinds. */
export class EncodeError {
  readonly #code: ErrorCode
  readonly #problem: string
  /** The path to the field, outermost step first. */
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

  /** If `thrown` is an EncodeError, prepends `container[key]` to its path. Returns `thrown`. */
  static prependStep(thrown: unknown, container: object, key: unknown): unknown {
    if (thrown instanceof EncodeError)
      thrown.#steps.unshift({ container, step: stepTo(container, key) })
    return thrown
  }

  /** A cycle first fails as too deep or too large, so it is detected here, off the hot path. */
  toError(name: string): RookeryError {
    const containers = this.#steps.map(({ container }) => container)
    const repeat = containers.findIndex((container, at) => containers.indexOf(container) < at)
    if (repeat >= 0) {
      const first = this.#path(name, containers.indexOf(containers[repeat] as object))
      const message = `${this.#path(name, repeat)} is ${first} again; a cycle cannot be sent or stored`
      return new RookeryError('badArgument', message)
    }
    const path = this.#path(name, this.#steps.length)
    const place = path === name ? '' : `, at ${path}`
    if (this.#code !== 'tooLarge') return new RookeryError(this.#code, `${path} ${this.#problem}`)
    return new RookeryError(this.#code, `${name} ${this.#problem}${place}`)
  }

  #path(name: string, length: number): string {
    const steps = this.#steps.slice(0, length).map(({ step }) => step)
    if (length > MAX_PATH_STEPS) steps.splice(MAX_PATH_STEPS / 2, length - MAX_PATH_STEPS, '…')
    return printable(name + steps.join(''))
  }
}

function stepTo(container: object, key: unknown): string {
  if (container instanceof Map) return `.get(${quote(key)})`
  const isIdentifier = typeof key === 'string' && /^[a-z_$][\w$]{0,79}$/i.test(key)
  return isIdentifier ? `.${key}` : `[${quote(key)}]`
}
