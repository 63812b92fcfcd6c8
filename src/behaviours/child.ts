import { aDuration, checkFields, oneOf, someText } from '../actor/arguments.js'
import { type BaseBehaviour, checkBehaviour, checkName } from '../actor/launch.js'
import type { ArgAnd, Behaviour, Name } from '../actor/types.js'
import { badArgument } from '../env/errors.js'
import type { Restart } from './restart-policy.js'

export interface Child {
  readonly __child: true
}

export interface ChildOptions<Api = unknown> {
  /** Default: the behaviour's name, with a number if that is in use. */
  id?: string
  /**
   * A child that waits for a global name counts as started; 'nameLost' does not count towards
   * `maxRestarts`.
   */
  name?: Name<Api>
  /** Default 'permanent'. */
  restart?: Restart
  /** How long it gets to stop before it is killed. Default 5000; supervisors, no limit. */
  shutdown?: number
}

export class ChildSpec implements Child {
  declare readonly __child: true
  readonly behaviour: BaseBehaviour
  readonly arg: unknown
  readonly id: string | undefined
  readonly name: Name | undefined
  readonly restart: Restart
  readonly shutdownMs: number

  constructor(behaviour: BaseBehaviour, arg: unknown, options: ChildOptions) {
    this.behaviour = behaviour
    this.arg = arg
    this.id = options.id
    this.name = options.name
    this.restart = options.restart ?? 'permanent'
    this.shutdownMs = options.shutdown ?? behaviour.shutdownMs
  }
}

/** How a supervisor is to start, restart and stop a behaviour. */
export function child<A, Api>(
  behaviour: Behaviour<A, Api, never>,
  ...[arg, options = {}]: ArgAnd<A, ChildOptions<NoInfer<Api>>>
): Child {
  const checked = checkBehaviour('behaviour', behaviour)
  checkFields("a child's options", options, {
    id: someText,
    name: checkName,
    restart: oneOf('permanent', 'transient', 'temporary'),
    shutdown: aDuration,
  })
  return new ChildSpec(checked, arg, options as ChildOptions)
}

export function checkChild(name: string, value: unknown): ChildSpec {
  if (value instanceof ChildSpec) return value
  throw badArgument(name, 'a child, as child(behaviour) gives', value)
}
