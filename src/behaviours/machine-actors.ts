// Gives a machine, and each XState actor that it invokes or spawns, three rules that XState lacks:
//
// - An actor that ends, also by an error, stops its children and runs its own cleanup.
// - An async action that rejects fails its machine, as an action that throws does.
// - Its code runs in the node's async context, whoever sent the event.

import type * as XState from 'xstate'
import type { Actor } from '../actor/actor.js'
import { isThenable } from '../actor/callbacks.js'
import type { Process } from '../actor/types.js'
import { hasCode } from '../env/errors.js'

const STOP = { type: 'xstate.stop' }

/** The event that makes a machine throw what one of its actions rejected with. */
class Rejection {
  readonly type = 'rookery.rejection'
  readonly error: unknown

  constructor(error: unknown) {
    this.error = error
  }
}

/** The process that runs each XState system. */
export const processes = new WeakMap<object, Process>()
/** The running children of each XState actor. A snapshot omits those of a transition that threw. */
const childrenOf = new WeakMap<object, Set<XState.AnyActorRef>>()

/**
 * Wraps each child actor when XState reports it to its system, before its logic first runs. The
 * public `inspect` option gets the same report, but makes every event take three times as long.
 * `_sendInspectionEvent` is private, so package.json pins XState's version.
 */
function wrapChildrenIn(process: Actor, system: object): void {
  const inspected = system as { _sendInspectionEvent(event: XState.InspectionEvent): void }
  const send = inspected._sendInspectionEvent
  inspected._sendInspectionEvent = (event) => {
    if (event.type === '@xstate.actor') {
      const child = event.actorRef as XState.AnyActor
      child.logic = wrapLogic(process, child.logic)
    }
    send(event)
  }
}

/** Returns `logic` with the three rules at the top of this file, to be run by `process`. */
export function wrapLogic(process: Actor, logic: XState.AnyActorLogic): XState.AnyActorLogic {
  const { asyncContext } = process.runtime
  const transition: typeof logic.transition = (snapshot, event, scope) => {
    try {
      if (event instanceof Rejection) throw event.error
      return logic.transition(snapshot, event, scope)
    } catch (error) {
      // A callback actor runs its cleanup only for this event, which XState omits after an error.
      if (event.type !== STOP.type) logic.transition(snapshot, STOP, scope)
      throw error
    }
  }
  const overrides: Partial<XState.AnyActorLogic> = {
    getInitialSnapshot(scope, input) {
      // Here, since XState runs the first guards and assignments before `createActor` returns.
      if (!processes.has(scope.system)) {
        processes.set(scope.system, process.self)
        wrapChildrenIn(process, scope.system)
      }
      stopChildrenAtEnd(scope)
      watchActions(process, scope)
      return logic.getInitialSnapshot(scope, input)
    },
    start(snapshot, scope) {
      siblingsOf(scope.self)?.add(scope.self)
      asyncContext.run(() => logic.start?.(snapshot, scope))
    },
    transition: (state, event, scope) => asyncContext.run(() => transition(state, event, scope)),
  }
  return Object.assign(Object.create(logic), overrides)
}

function siblingsOf({ _parent: parent }: XState.AnyActorRef): Set<XState.AnyActorRef> | undefined {
  return parent && childrenOf.get(parent)
}

function stopChildrenAtEnd(scope: XState.AnyActorScope): void {
  const { self } = scope
  const children = new Set<XState.AnyActorRef>()
  const ended = (): void => {
    siblingsOf(self)?.delete(self)
    for (const child of children) scope.stopChild(child)
  }
  childrenOf.set(self, children)
  self.subscribe({ complete: ended, error: ended })
}

function watchActions(process: Actor, scope: XState.AnyActorScope): void {
  const { asyncContext, exitLog } = process.runtime
  const rejected = (err: unknown): void => {
    if (scope.self.getSnapshot().status === 'active') scope.self.send(new Rejection(err))
    else if (!isFenced(err)) {
      exitLog.write('error', process, 'an action failed after its machine had ended', { err })
    }
  }
  const execute = scope.actionExecutor
  scope.actionExecutor = (action) => {
    const exec: typeof action.exec = (info, params) =>
      asyncContext.run(() => {
        const result: unknown = action.exec?.(info, params)
        if (isThenable(result)) result.then(undefined, rejected)
      })
    execute({ ...action, exec })
  }
}

/** Whether the process's end caused `error`. Node's APIs give an abort's reason as the cause. */
function isFenced(error: unknown): boolean {
  return hasCode(error, 'stopped') || hasCode((error as Error | undefined)?.cause, 'stopped')
}
