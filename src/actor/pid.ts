import { inspect } from 'node:util'
import { badArgument } from '../env/errors.js'
import type { Actor } from './actor.js'
import { WeakTable } from './collections/weak-table.js'
import type { AnyPid } from './types.js'

const NODE_NAME = /^[\p{L}\p{N}_][\p{L}\p{N}\p{M}_.@:-]{0,254}$/u

/** Implements a pid. `node` and `id` are public, so that `deepEqual` tells pids apart. */
export class ProcessId implements AnyPid {
  declare readonly __pid: true
  readonly node: string
  readonly id: number
  readonly #origin: Origin
  #actor: Actor | undefined

  constructor(origin: Origin, id: number, actor?: Actor) {
    this.node = origin.name
    this.id = id
    this.#origin = origin
    this.#actor = actor
  }

  get origin(): Origin {
    return this.#origin
  }

  /** The process, if it is local and has not ended. */
  get actor(): Actor | undefined {
    return this.#actor
  }

  /** Drops the reference to the ended process, so that a pid does not retain it. */
  detach(): void {
    this.#actor = undefined
  }

  toString(): string {
    return `<${this.node}.${this.id}>`
  }

  toJSON(): string {
    return this.toString()
  }

  [inspect.custom](_depth: number, options: { stylize(text: string, style: string): string }) {
    return options.stylize(this.toString(), 'special')
  }
}

/**
 * One incarnation of a node, as seen by one node. It interns pids weakly, so that a pid that is
 * decoded twice is one object and an unreferenced pid costs nothing.
 */
export class Origin {
  readonly name: string
  readonly incarnation: string
  /** The origin of the node that owns this object. Nodes in one OS process each have their own. */
  readonly knownTo: Origin
  readonly #pids = new WeakTable<number, ProcessId>()

  constructor(name: string, incarnation: string, knownTo?: Origin) {
    this.name = name
    this.incarnation = incarnation
    this.knownTo = knownTo ?? this
  }

  pid(id: number): ProcessId {
    return this.#pids.get(id) ?? this.#pids.set(id, new ProcessId(this, id))
  }

  /** Interns a pid. This must happen before its number is sent to another node. */
  share(pid: ProcessId): void {
    if (this.#pids.get(pid.id) === undefined) this.#pids.set(pid.id, pid)
  }
}

export function checkPid(name: string, value: unknown): ProcessId {
  if (value instanceof ProcessId) return value
  throw badArgument(name, 'a pid', value)
}

export function isPid(value: unknown): value is AnyPid {
  return value instanceof ProcessId
}

/** The name of the node that the process runs on. */
export function nodeOf(pid: AnyPid): string {
  return checkPid('pid', pid).node
}

export function isNodeName(value: unknown): value is string {
  return typeof value === 'string' && NODE_NAME.test(value)
}

export function isIncarnation(value: unknown): value is string {
  return typeof value === 'string' && value.length > 0 && value.length <= 255
}
