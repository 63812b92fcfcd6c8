import type { Runtime } from '../actor/runtime.js'
import type { Wait } from '../actor/wait.js'

/** For an answer that is known at once: a loop that asks again and again still lets others run. */
export function resolveInTurn<T>({ scheduler }: Runtime, wait: Wait<T>, value: T): void {
  if (scheduler.admit()) wait.resolve(value)
  else scheduler.defer(() => wait.resolve(value))
}
