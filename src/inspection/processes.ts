// A node's processes as an operator sees them. Nothing here sends a process a message, so one that
// is stuck or flooded is read as quickly as any other.

import type { Actor } from '../actor/actor.js'
import { describeMessage } from '../actor/mailbox.js'
import { ProcessId } from '../actor/pid.js'
import { describeReceiver } from '../actor/receiver.js'
import type { Runtime } from '../actor/runtime.js'
import { inSlices, type Steps } from '../actor/scheduling/slices.js'
import { Wait } from '../actor/scheduling/wait.js'
import type { Key } from '../actor/types.js'
import { RunningMachine } from '../behaviours/machine.js'
import { Server } from '../behaviours/server.js'
import { Supervision } from '../behaviours/supervision.js'
import { badArgument, RookeryError } from '../env/errors.js'
import { Excerpt } from './excerpt.js'
import type { ProcessDetails, ProcessRow, ProcessTree, TreeNode } from './report.js'
import { TopK } from './top-k.js'
import { Traffic } from './traffic.js'

const LISTED = 100
const STATE_SIZE = 256 * 1024
const LONGEST_LABEL = 500
/** A whole tree shows at most this many times the children that one parent may show. */
const TREE_FACTOR = 10
const DEEPEST_TREE = 20
/** Each step of `eachProcess` costs a bookmark, so one step visits many processes. */
const PROCESSES_PER_STEP = 256

/** A pid, or the number in a pid's text. */
export type PidOrId = ProcessId | number

export interface ProcessQuery {
  readonly by: 'mailbox' | 'rate'
  readonly limit: number
  /** Part of the label, in any letter case. */
  readonly text?: string
  /** Whether to include the system processes. */
  readonly system?: boolean
}

type Visitor = (actor: Actor) => boolean | void

/**
 * Visits the node's processes in slices, oldest first, without copying their list. Those that start
 * meanwhile are left out. Ends early once `visit` returns true.
 */
export function eachProcess(runtime: Runtime, visit: Visitor): Promise<void> {
  return inSlices(runtime, visitProcesses(runtime, visit))
}

function* visitProcesses({ actors, actorsMade }: Runtime, visit: Visitor): Steps {
  let visited = 0
  for (let entry = actors.next; entry !== actors; entry = entry.next) {
    const actor = entry.item
    if (actor === undefined) continue
    if (actor.pid.id > actorsMade || visit(actor)) return
    if (++visited % PROCESSES_PER_STEP !== 0) continue
    // Any process may leave the list during the yield, so an empty list node marks the position.
    const bookmark = entry.next.add(undefined as never)
    yield
    entry = bookmark.previous
    bookmark.remove()
  }
}

/** The node and the id of a process, given its pid or the text that the pid prints as. */
export function locate(pid: unknown): { node: string; which: PidOrId } {
  if (pid instanceof ProcessId) return { node: pid.node, which: pid }
  const [, node, id] = (typeof pid === 'string' && /^<(.+)\.(\d+)>$/.exec(pid.trim())) || []
  if (node === undefined) throw badArgument('pid', "a pid, or its text, such as '<a.7>'", pid)
  return { node, which: Number(id) }
}

export async function findProcess(runtime: Runtime, which: PidOrId): Promise<Actor> {
  let found = typeof which === 'number' ? undefined : runtime.adopt(which).actor
  if (typeof which === 'number') {
    await eachProcess(runtime, (actor) => {
      if (actor.pid.id === which) found = actor
      return actor.pid.id >= which
    })
  }
  if (found !== undefined) return found
  const pid = typeof which === 'number' ? `<${runtime.origin.name}.${which}>` : which
  throw new RookeryError('noproc', `${pid} is not alive`)
}

export async function selectProcesses(
  runtime: Runtime,
  { by, limit, text = '', system = false }: ProcessQuery,
): Promise<{ actors: Actor[]; total: number }> {
  const traffic = runtime.demand(Traffic)
  const wanted = text.toLowerCase()
  const top = new TopK<Actor>(limit)
  let total = 0
  // Consecutive processes mostly share a label, so the last match is cached.
  let lastLabel: string | undefined
  let matches = wanted === ''
  await eachProcess(runtime, (actor) => {
    if (actor.label !== lastLabel) {
      lastLabel = actor.label
      matches = (lastLabel ?? '').toLowerCase().includes(wanted)
    }
    if (!matches || (actor.system && !system)) return
    total++
    top.offer(actor, (by === 'rate' ? traffic.rate(actor) : actor.mailbox?.length) ?? 0)
  })
  return { actors: top.items(), total }
}

export function rowOf(actor: Actor): ProcessRow<ProcessId> {
  const { pid, label, system, mailbox, runtime } = actor
  const server = actor.dispatcher instanceof Server ? 'server' : 'process'
  return {
    pid,
    label: label?.slice(0, LONGEST_LABEL),
    kind: supervisionOf(actor) === undefined ? server : 'supervisor',
    system,
    mailbox: mailbox?.length ?? 0,
    rate: runtime.demand(Traffic).rate(actor),
  }
}

export function detailsOf(actor: Actor): ProcessDetails<ProcessId, Key> {
  const { mailbox, runtime } = actor
  const waits = actor
    .listExitHooks()
    .filter((hook): hook is Wait => hook instanceof Wait && !hook.settled)
  const waitsFor = firstOf(waits).map((wait) => wait.describe())
  if (mailbox?.receiver?.settled === false) waitsFor.push(describeReceiver(mailbox.receiver))
  if (waitsFor.length === 0 && actor.running !== undefined) waitsFor.push('a promise of its own')
  const oldest = mailbox?.length ? mailbox.at(0) : undefined
  return {
    ...rowOf(actor),
    parent: actor.parent,
    trapExits: actor.trapExits,
    links: firstOf(actor.links ?? []),
    keys: firstOf(runtime.names.keysOf(actor)),
    waitsFor,
    next: describeMessage(oldest),
  }
}

export function stateOf(actor: Actor): unknown {
  if (!(actor.dispatcher instanceof Server)) {
    const message = `${actor.pid} is no server: its state is in its variables, which cannot be read`
    throw new RookeryError('badArgument', message)
  }
  let state = actor.dispatcher.userState()
  if (state instanceof Supervision) state = firstOf(state.children())
  else if (state instanceof RunningMachine) state = state.snapshot()
  return new Excerpt({ size: STATE_SIZE }).of(state)
}

/** The tree of linked children under `parent`, or on the whole node with supervisors first. */
export async function treeOf(
  runtime: Runtime,
  parent: Actor | undefined,
  limit: number,
): Promise<ProcessTree<ProcessId>> {
  let remaining = limit * TREE_FACTOR
  const branch = (actor: Actor | undefined, depth: number): TreeNode<ProcessId> => ({
    process: actor && rowOf(actor),
    children: actor ? below(actor, depth + 1) : { branches: [], more: 0 },
  })
  const below = (actor: Actor, depth: number): ProcessTree<ProcessId> => {
    const room = depth < DEEPEST_TREE ? Math.min(limit, remaining) : 0
    const { children, total } = childrenOf(actor, room)
    remaining -= children.length
    const branches = children.map(({ pid, id, restarts = 0 }) => ({
      ...branch(pid?.actor, depth),
      child: id === undefined ? undefined : { id: id.slice(0, LONGEST_LABEL), restarts },
    }))
    return { branches, more: total - branches.length }
  }
  if (parent !== undefined) return below(parent, 0)
  const roots = new TopK<Actor>(limit)
  let total = 0
  await eachProcess(runtime, (actor) => {
    if (actor.parent?.actor !== undefined) return
    total++
    const score = Number(actor.links !== undefined) + Number(supervisionOf(actor) !== undefined)
    roots.offer(actor, score)
  })
  const systemLast = roots.items().sort((a, b) => Number(a.system) - Number(b.system))
  const branches = systemLast.map((actor) => branch(actor, 0))
  return { branches, more: total - branches.length }
}

type ListedChild = { pid: ProcessId | undefined; id?: string; restarts?: number }

/** The first `room` children of a process, and how many it has. */
function childrenOf(parent: Actor, room: number): { children: ListedChild[]; total: number } {
  const supervision = supervisionOf(parent)
  if (supervision !== undefined) {
    return { children: firstOf(supervision.children(), room), total: supervision.childCount }
  }
  const children: ListedChild[] = []
  let total = 0
  for (const pid of parent.links ?? []) {
    if (pid.actor?.parent === parent.pid && total++ < room) children.push({ pid })
  }
  return { children, total }
}

function supervisionOf({ dispatcher }: Actor): Supervision | undefined {
  const state = dispatcher instanceof Server ? dispatcher.state : undefined
  return state instanceof Supervision ? state : undefined
}

function firstOf<T>(items: Iterable<T>, count = LISTED): T[] {
  const first: T[] = []
  for (const item of items) {
    if (first.length === count) break
    first.push(item)
  }
  return first
}
