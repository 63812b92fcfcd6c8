// A node runs all user code in the async context in which it was started, so that no process sees
// or retains the AsyncLocalStorage values of whichever request happened to give it work.
//
// The context is entered wherever work passes from a caller to the node: when the scheduler wakes,
// when a timer is set, a wait begins, a service is made or a process ends, and when a line is logged.

import { AsyncResource } from 'node:async_hooks'
import type { Clock } from '../../env/env.js'
import type { Logger } from '../types.js'

const newResource = (): AsyncResource => new AsyncResource('Rookery')

// `settled.then` queues a microtask without the async resource that `queueMicrotask` allocates.
const settled = Promise.resolve()

/** The async context that was current when this object was made. */
export class AsyncContext {
  /**
   * No user code runs directly in this resource. Node 20 keeps the stores on the current resource,
   * so a user's `run` or `enterWith` would change them for the whole node.
   */
  readonly #resource = newResource()

  /** Calls `action` in this context, now. */
  run<T>(action: () => T): T {
    return this.#resource.runInAsyncScope(newResource).runInAsyncScope(action)
  }

  /** A cheaper `run`, for an `action` that calls no user code. */
  runInternal<A, T>(action: (arg: A) => T, arg: A): T {
    return this.#resource.runInAsyncScope(action, undefined, arg)
  }

  /** Returns a function that queues `task` as a microtask in this context. */
  bindMicrotask(task: () => void): () => void {
    const enqueue = (): void => void settled.then(task)
    return () => this.#resource.runInAsyncScope(enqueue)
  }

  /** Wraps `clock`, so that its callbacks run in this context, whoever scheduled them. */
  bindClock(clock: Clock): Clock {
    const resource = this.#resource
    return {
      now: clock.now.bind(clock),
      monotonic: clock.monotonic.bind(clock),
      workTime: clock.workTime.bind(clock),
      setTimer: (ms, fire, keepAlive) =>
        resource.runInAsyncScope(clock.setTimer, clock, ms, fire, keepAlive),
      setImmediate: (task) => resource.runInAsyncScope(clock.setImmediate, clock, task),
    }
  }

  bindLogger(logger: Logger): Logger {
    const bind =
      (level: keyof Logger): Logger['warn'] =>
      (fields, message) =>
        this.run(() => logger[level](fields, message))
    return { debug: bind('debug'), info: bind('info'), warn: bind('warn'), error: bind('error') }
  }
}
