// Describes what each process waits for, in the report of a test that cannot finish.

import type { Actor } from '../actor/actor.js'
import type { BaseContext } from '../actor/context.js'
import { describeReceiver } from '../actor/receiver.js'
import { Wait } from '../actor/scheduling/wait.js'
import { printable } from '../env/errors.js'

const LISTED_PER_NODE = 20

export function nameOf(actor: Actor): string {
  return actor.label === undefined ? `${actor.pid}` : `${actor.pid} (${printable(actor.label)})`
}

export function waitsOf(context: BaseContext): Wait[] {
  return context.listExitHooks().filter((hook) => hook instanceof Wait)
}

/** One line for each wait of the test on this node, and for each process that is not idle. */
export function describeWaits(node: BaseContext): string[] {
  const { origin, actors } = node.runtime
  const lines = [
    ...waitsOf(node).map((wait) => `the test waits on ${origin.name} for ${wait.describe()}`),
    ...actors.items().flatMap((actor) => (actor.system ? [] : describeProcess(actor))),
  ]
  if (lines.length <= LISTED_PER_NODE) return lines
  const more = `and ${lines.length - LISTED_PER_NODE} more on ${origin.name}`
  return [...lines.slice(0, LISTED_PER_NODE), more]
}

function describeProcess(actor: Actor): string[] {
  const waits = waitsOf(actor).map((wait) => wait.describe())
  for (let receiver = actor.mailbox?.receiver; receiver; receiver = receiver.next) {
    if (!receiver.settled) waits.push(describeReceiver(receiver))
  }
  if (waits.length === 0 && actor.running === undefined) return []
  const what = waits.join(' and ') || 'a promise of its own, a real timer or real I/O'
  const queued = actor.mailbox?.length ? `, with ${actor.mailbox.length} in its mailbox` : ''
  return [`${nameOf(actor)} waits for ${what}${queued}`]
}
