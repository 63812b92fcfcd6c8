// gen_leader: any number of instances, of which one candidate at a time leads and changes a
// replicated state.

import {
  type ApiOf,
  type Behaviour,
  type Context,
  type Handlers,
  type Process,
  RookeryError,
} from '../../api.js'
import {
  type Actor,
  actorOf,
  aFunction,
  anObject,
  appContext,
  checkFields,
  contextOf,
  encodeValue,
  expecting,
  oneOf,
  quote,
  Request,
  Server,
  ServerBehaviour,
  type ServerDefinition,
  type Startup,
  someText,
} from '../../kit/index.js'
import { isDraftable } from './drafts.js'
import { CALLBACK, Instance, Step } from './instance.js'
import { LogKeys } from './log/keys.js'
import { checkLeaderNotReserved } from './reserved-names.js'
import { checkStateSize } from './transaction.js'
import type { AnyLeader, LeaderDefinition, LeaderOptions, LeaderProcess } from './types.js'

const LONGEST_NAME = 1024

const aName = expecting(
  `a string of 1 to ${LONGEST_NAME} characters`,
  (name) =>
    typeof name === 'string' && name !== '' && name.length <= LONGEST_NAME && !/\p{Cs}/u.test(name),
)
const aState = expecting('a plain object, an array, a Map or a Set', isDraftable)

/**
 * gen_leader. Start it on any number of nodes; one candidate at a time leads. Leader handlers
 * change an Immer draft, and the caller is answered once the change is committed.
 */
export function defineLeader<
  S,
  L extends Handlers<S, LeaderProcess>,
  H extends Handlers<Readonly<S>>,
>(
  leader: LeaderDefinition<S, L, H>,
): Behaviour<LeaderOptions | void, ApiOf<L> & (string extends keyof H ? unknown : ApiOf<H>)> {
  checkLeaderNotReserved(leader?.name)
  return behaviourOf(leader as unknown as AnyLeader, false)
}

/** `defineLeader` for Rookery's own leaders, whose names are reserved and whose states are not data. */
export const defineOwnLeader: typeof defineLeader = (leader) =>
  behaviourOf(leader as unknown as AnyLeader, true)

function behaviourOf(leader: AnyLeader, bookkeeping: boolean): LeaderBehaviour {
  checkFields('a leader', leader, {
    name: aName,
    initial: aState,
    leaderHandlers: anObject,
    handlers: anObject,
    elected: aFunction,
    surrendered: aFunction,
    memberUp: aFunction,
    memberDown: aFunction,
    leaderInfo: aFunction,
    fromLeader: aFunction,
    info: aFunction,
  })
  aName('name', leader.name)
  aState('initial', leader.initial)
  anObject('leaderHandlers', leader.leaderHandlers)
  return new LeaderBehaviour(leader, new LogKeys(leader.name, bookkeeping))
}

/** The node that leads `name`, as far as this node knows. Never waits. */
export function leaderOf(ctx: Context, name: string): string | undefined {
  const { leaders } = appContext(contextOf(ctx).runtime)
  someText('name', name)
  const pid = leaders.holder(name)?.pid
  // A seat whose lease ran out during a pause ends here.
  return pid?.actor?.isLive() === false ? undefined : pid?.node
}

class LeaderBehaviour extends ServerBehaviour {
  readonly #leaderMethods: ReadonlySet<string>

  constructor(leader: AnyLeader, keys: LogKeys) {
    super(serverOf(leader, keys) as ServerDefinition<unknown, unknown, unknown>)
    this.#leaderMethods = new Set(Object.keys(leader.leaderHandlers))
  }

  override handlerOf(method: string): ReturnType<ServerBehaviour['handlerOf']> {
    return method === CALLBACK ? runStep : super.handlerOf(method)
  }

  override launch(actor: Actor, arg: unknown, startup: Startup): void {
    new LeaderServer(actor, this, this.#leaderMethods).init(arg, startup)
  }
}

class LeaderServer extends Server {
  readonly #leaderMethods: ReadonlySet<string>

  constructor(actor: Actor, behaviour: ServerBehaviour, leaderMethods: ReadonlySet<string>) {
    super(actor, behaviour)
    this.#leaderMethods = leaderMethods
  }

  override userState(): unknown {
    return (this.state as Instance | undefined)?.replica.state
  }

  /** Calls for the leader skip the mailbox, and so do not wait for this instance's handlers. */
  divert(request: Request): boolean {
    if (!this.#leaderMethods.has(request.method)) return false
    const { courier } = this.state as Instance
    this.actor.runtime.tap?.received(this.actor, request.arg)
    courier.submit(request)
    return true
  }

  /** Those that were made before the instance's first turn keep their place before later ones. */
  override init(arg: unknown, startup: Startup): void {
    super.init(arg, startup)
    const { mailbox } = this.actor
    for (let left = mailbox?.length ?? 0; left > 0; left--) {
      const entry = mailbox?.shift()
      if (!(entry instanceof Request && this.divert(entry))) mailbox?.push(entry)
    }
  }
}

function runStep(_instance: unknown, step: unknown): unknown {
  return step instanceof Step ? step.run() : undefined
}

function serverOf(
  leader: AnyLeader,
  keys: LogKeys,
): ServerDefinition<Instance, unknown, LeaderOptions | void> {
  const initial = encodeValue(leader.initial, 'initial')
  checkStateSize(initial.length)
  const handlers: Handlers<Instance> = {}
  for (const [method, handler] of Object.entries(leader.handlers ?? {})) {
    aFunction(`handlers.${method}`, handler)
    handlers[method] = ({ replica }, arg, self) => handler(replica.state, arg, self)
  }
  for (const [method, handler] of Object.entries(leader.leaderHandlers)) {
    aFunction(`leaderHandlers.${method}`, handler)
    if (Object.hasOwn(handlers, method)) {
      const message = `${quote(method)} is in both handlers and leaderHandlers; keep one`
      throw new RookeryError('badArgument', message)
    }
    // A user's call is diverted, so what comes here has come back through the leader's seat.
    handlers[method] = runStep
  }
  return {
    name: leader.name,
    init(options = {}, self: Process) {
      checkFields("a leader's options", options, { role: oneOf('candidate', 'worker') })
      const candidate = (options as LeaderOptions).role !== 'worker'
      return new Instance(actorOf(self), leader, keys, initial, candidate)
    },
    handlers,
    info: (instance, message) => instance.inform(message),
    terminate: (instance) => instance.terminate(),
  }
}
