// gen_leader: any number of instances, of which one candidate at a time leads and changes a
// replicated state.

import { type ApiOf, type Behaviour, type Context, type Handlers, RookeryError } from '../../api.js'
import {
  actorOf,
  aFunction,
  anObject,
  appContext,
  checkFields,
  contextOf,
  encodeValue,
  expecting,
  ForwardingBehaviour,
  isDraftable,
  oneOf,
  quote,
  type ServerBehaviour,
  someText,
} from '../../kit/index.js'
import { LeaderInstance } from './instance.js'
import { checkStateSize } from './log/committer.js'
import { LogKeys } from './log/keys.js'
import type { AnyLeader, LeaderDefinition, LeaderOptions, LeaderProcess } from './types.js'

const MAX_NAME_LENGTH = 1024
/** Only the names in use are reserved: a program may have a state stored under any other. */
const RESERVED_NAME = /^rookery(\.kv|\/operations|\/ids\/\d+)$/

const isName = (name: unknown): boolean =>
  typeof name === 'string' && name !== '' && name.length <= MAX_NAME_LENGTH && !/\p{Cs}/u.test(name)
const aName = expecting(`a string of 1 to ${MAX_NAME_LENGTH} characters`, isName)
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
  if (typeof leader?.name === 'string' && RESERVED_NAME.test(leader.name)) {
    const message = `the leader name ${quote(leader.name)} is reserved for one of Rookery's own leaders`
    throw new RookeryError('badArgument', message)
  }
  return behaviourOf(leader as unknown as AnyLeader, false)
}

/** `defineLeader` for Rookery's own leaders, which have reserved names and bookkeeping keys. */
export const defineOwnLeader: typeof defineLeader = (leader) =>
  behaviourOf(leader as unknown as AnyLeader, true)

/** The node that leads `name`, as far as this node knows. Never waits. */
export function leaderOf(ctx: Context, name: string): string | undefined {
  const { leaders } = appContext(contextOf(ctx).runtime)
  someText('name', name)
  const pid = leaders.holder(name)?.pid
  // `isLive` ends a local lock holder whose lease ran out during a pause.
  return pid?.actor?.isLive() === false ? undefined : pid?.node
}

function behaviourOf(leader: AnyLeader, bookkeeping: boolean): ServerBehaviour {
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
  const keys = new LogKeys(leader.name, bookkeeping)
  const initial = encodeValue(leader.initial, 'initial')
  checkStateSize(initial.length)
  const handlers: Handlers<LeaderInstance> = {}
  for (const [method, handler] of Object.entries(leader.handlers ?? {})) {
    aFunction(`handlers.${method}`, handler)
    handlers[method] = ({ follower }, arg, self) => handler(follower.state, arg, self)
  }
  for (const [method, handler] of Object.entries(leader.leaderHandlers)) {
    aFunction(`leaderHandlers.${method}`, handler)
    if (Object.hasOwn(handlers, method)) {
      const message = `${quote(method)} is in both handlers and leaderHandlers; keep one`
      throw new RookeryError('badArgument', message)
    }
  }
  return new ForwardingBehaviour<LeaderInstance, LeaderOptions | void>({
    name: leader.name,
    init(options = {}, self) {
      checkFields("a leader's options", options, { role: oneOf('candidate', 'worker') })
      const instance = new LeaderInstance(actorOf(self), leader, keys, initial)
      if ((options as LeaderOptions).role !== 'worker') instance.campaign()
      return instance
    },
    handlers,
    info: (instance, message) => instance.handleInfo(message),
    terminate: (instance) => instance.terminate(),
    // Calls for the leader skip the mailbox, and so do not wait for this instance's handlers.
    forwardedMethods: new Set(Object.keys(leader.leaderHandlers)),
    forward: ({ session }, request) => session.submit(request),
    userState: ({ follower }) => follower.state,
  })
}
