// Gives a machine, and each XState actor that it invokes or spawns, three rules that XState lacks:
//
// - An actor that ends, also by an error, stops its children and runs its own cleanup.
// - An async action that rejects fails its machine, as an action that throws does.
// - Its code runs in the node's async context, whoever sent the event.

import type {
  AnyActor,
  AnyActorLogic,
  AnyActorRef,
  AnyActorScope,
  AnyEventObject,
  InspectionEvent,
} from 'xstate'
import type { Actor } from '../actor/actor.js'
import { isThenable } from '../actor/callbacks.js'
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

/** The XState actors of one process. */
export class MachineActors {
  readonly #process: Actor
  /** The running children of each actor. A snapshot omits those of a transition that threw. */
  readonly #children = new WeakMap<object, Set<AnyActorRef>>()

  constructor(process: Actor) {
    this.#process = process
  }

  /**
   * Wraps each child actor when XState reports it to its system, before its logic first runs. The
   * public `inspect` option gets the same report, but makes every event take three times as long.
   * `_sendInspectionEvent` is private, so package.json pins XState's version.
   */
  wrapChildrenIn(system: object): void {
    const inspected = system as { _sendInspectionEvent(event: InspectionEvent): void }
    const send = inspected._sendInspectionEvent
    inspected._sendInspectionEvent = (event) => {
      if (event.type === '@xstate.actor') {
        const child = event.actorRef as AnyActor
        child.logic = this.wrap(child.logic)
      }
      send(event)
    }
  }

  /** Returns `logic` with the three rules at the top of this file. */
  wrap(logic: AnyActorLogic): AnyActorLogic {
    const { asyncContext } = this.#process.runtime
    const overrides: Partial<AnyActorLogic> = {
      getInitialSnapshot: (scope, input) => {
        this.#stopChildrenAtEnd(scope)
        this.#watchActions(scope)
        return logic.getInitialSnapshot(scope, input)
      },
      start: (snapshot, scope) => {
        this.#siblingsOf(scope.self)?.add(scope.self)
        asyncContext.run(() => logic.start?.(snapshot, scope))
      },
      transition: (snapshot, event, scope) =>
        asyncContext.run(() => transition(logic, snapshot, event, scope)),
    }
    return Object.assign(Object.create(logic), overrides)
  }

  #siblingsOf({ _parent: parent }: AnyActorRef): Set<AnyActorRef> | undefined {
    return parent && this.#children.get(parent)
  }

  #stopChildrenAtEnd(scope: AnyActorScope): void {
    const { self } = scope
    const children = new Set<AnyActorRef>()
    const ended = (): void => {
      this.#siblingsOf(self)?.delete(self)
      for (const child of children) scope.stopChild(child)
    }
    this.#children.set(self, children)
    self.subscribe({ complete: ended, error: ended })
  }

  #watchActions(scope: AnyActorScope): void {
    const { asyncContext } = this.#process.runtime
    const execute = scope.actionExecutor
    scope.actionExecutor = (action) => {
      const exec: typeof action.exec = (info, params) =>
        asyncContext.run(() => {
          const result: unknown = action.exec?.(info, params)
          if (isThenable(result)) result.then(undefined, (error) => this.#reject(scope.self, error))
        })
      execute({ ...action, exec })
    }
  }

  #reject(machine: AnyActorRef, error: unknown): void {
    if (machine.getSnapshot().status === 'active') machine.send(new Rejection(error))
    else if (!isFenced(error)) {
      const message = 'an action failed after its machine had ended'
      this.#process.runtime.exitLog.write('error', this.#process, message, { err: error })
    }
  }
}

function transition(
  logic: AnyActorLogic,
  snapshot: unknown,
  event: AnyEventObject,
  scope: AnyActorScope,
): unknown {
  try {
    if (event instanceof Rejection) throw event.error
    return logic.transition(snapshot, event, scope)
  } catch (error) {
    // A callback actor runs its cleanup only for this event, which XState omits after an error.
    if (event.type !== STOP.type) logic.transition(snapshot, STOP, scope)
    throw error
  }
}

/** Whether the end of the process caused `error`. Node's APIs give an abort's reason as the cause. */
function isFenced(error: unknown): boolean {
  return hasCode(error, 'stopped') || hasCode((error as Error | undefined)?.cause, 'stopped')
}
