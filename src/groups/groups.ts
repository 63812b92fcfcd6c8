// Process groups, as in Erlang's pg. A member is a registration of the group's key entry, and the
// registration's value counts its joins.

import { checkMessage } from '../actor/arguments.js'
import { actorOf, contextOf } from '../actor/context.js'
import { checkPid, type ProcessId } from '../actor/pid.js'
import { checkNotReserved } from '../actor/reserved-names.js'
import { Subscription } from '../actor/subscription.js'
import type { AnyPid, Context, Monitor, Pid, Self, Term } from '../actor/types.js'
import { badArgument } from '../env/errors.js'
import type { KeyEntry, Registration } from '../registry/table/key-entry.js'
import type { PidList } from '../registry/table/pid-list.js'
import { RegistryTable } from '../registry/table/table.js'
import { pathOf, textOf } from '../registry/table/term.js'
import { addMember, joinsOf } from './add-member.js'
import { pickByHash } from './hash-pick.js'

/** A group's name. `P` is the type of its members' pids. */
export type Group<P = Pid> = (Term & { readonly __member?: P }) | null

/** Joins the calling process, or the local `pid`. N joins need N leaves. */
export function join(self: Self, group: Term): void
export function join(ctx: Context, group: Term, pid: AnyPid): void
export function join(ctx: Context, group: Term, ...pid: AnyPid[]): void {
  const context = contextOf(ctx)
  const { runtime } = context
  const { actor } = memberOf(ctx, pid)
  const path = pathOf(runtime, group)
  checkNotReserved('group', path)
  if (!context.isLive() || !actor?.isLive()) return
  const index = runtime.service(RegistryTable).groups
  if (index.entries.get(path)?.heldBy(actor.pid) === undefined) index.admit(path, 1)
  addMember(actor, path)
}

/** Undoes one join. False if the process was no member. */
export function leave(self: Self, group: Term): boolean
export function leave(ctx: Context, group: Term, pid: AnyPid): boolean
export function leave(ctx: Context, group: Term, ...pid: AnyPid[]): boolean {
  const live = contextOf(ctx).isLive()
  const member = memberOf(ctx, pid)
  const registration = find(ctx, group)?.heldBy(member)
  checkNotReserved('group', group)
  if (registration === undefined || !live) return false
  if (joinsOf(registration) === 1) registration.onExit()
  else registration.entry.index.setValue(registration, joinsOf(registration) - 1)
  return true
}

/** The members, oldest first, and each as often as it has joined. */
export function members<P = Pid>(ctx: Context, group: Group<P>): readonly P[] {
  const entry = find(ctx, group)
  return (entry === undefined ? [] : oncePerJoin(entry, entry.everyone())) as P[]
}

export function localMembers<P = Pid>(ctx: Context, group: Group<P>): readonly P[] {
  const entry = find(ctx, group)
  return (entry === undefined ? [] : oncePerJoin(entry, entry.locals())) as P[]
}

/** A random local member if there is one, else any. */
export function closest<P = Pid>(ctx: Context, group: Group<P>): P | undefined {
  const entry = find(ctx, group)
  return (entry?.locals().random(ctx) ?? entry?.everyone().random(ctx)) as P | undefined
}

/** One member, as a worker pool needs it. `{ hash }` keeps a term on one member. */
export function pick<P = Pid>(
  ctx: Context,
  group: Group<P>,
  by: 'roundRobin' | 'random' | { hash: Term },
): P | undefined {
  const entry = find(ctx, group)
  if (by === 'roundRobin') return entry?.everyone().next() as P | undefined
  if (by === 'random') return entry?.everyone().random(ctx) as P | undefined
  if (by?.hash === undefined) throw badArgument('by', "'roundRobin', 'random' or { hash }", by)
  const text = textOf(contextOf(ctx).runtime, by.hash)
  return (entry && pickByHash(entry, text)) as P | undefined
}

/** The groups that have members. */
export function which(ctx: Context): Term[] {
  const entries = contextOf(ctx).runtime.service(RegistryTable).groups.entries.values()
  return entries.filter((entry) => entry.size > 0).map((entry) => entry.term)
}

/** Sends once to each member, however often it joined. The message goes to each node once. */
export function publish<M>(ctx: Context, group: Group<Pid<M>>, message: NoInfer<M>): void {
  const context = contextOf(ctx)
  const entry = find(ctx, group)
  checkMessage(message)
  if (entry !== undefined)
    context.emit(message, (sent) => context.runtime.sendAll(entry.pids(), sent))
}

/** Sends JOINED with the members now, even if none, then JOINED and LEFT as they change. */
export function watch(self: Self, group: Term): Monitor {
  const actor = actorOf(self)
  const path = pathOf(actor.runtime, group)
  const ref = new Subscription(actor)
  if (!ref.active) return ref
  const index = actor.runtime.service(RegistryTable).groups
  const entry = index.open(path)
  const notify = ({ pid }: Registration, joins: number): void => {
    const pids = new Array<AnyPid>(Math.abs(joins)).fill(pid as ProcessId)
    if (joins !== 0)
      ref.notify({ type: joins > 0 ? 'JOINED' : 'LEFT', ref, group: entry.term, pids })
  }
  const stopListening = index.listen(entry, {
    added: (member) => notify(member, joinsOf(member)),
    removed: (member) => notify(member, -joinsOf(member)),
    changed: (member, before) => notify(member, joinsOf(member) - (before as number)),
  })
  ref.onEnd(stopListening)
  ref.notify({ type: 'JOINED', ref, group: entry.term, pids: oncePerJoin(entry, entry.everyone()) })
  return ref
}

function find(ctx: Context, group: Term): KeyEntry | undefined {
  const { runtime } = contextOf(ctx)
  return runtime.service(RegistryTable).groups.entries.get(pathOf(runtime, group))
}

/** Only an omitted pid means the caller. `undefined` may be a failed lookup, so it throws. */
function memberOf(ctx: Context, given: readonly AnyPid[]): ProcessId {
  if (given.length === 0) return actorOf(ctx).pid
  const [pid] = given
  const { runtime } = contextOf(ctx)
  const member = runtime.adopt(checkPid('pid', pid))
  if (member.node === runtime.origin.name) return member
  throw badArgument('pid', 'a pid of this node (a process joins on its own node)', pid)
}

function oncePerJoin(entry: KeyEntry, list: PidList): ProcessId[] {
  if (entry.total() === entry.size) return list.copy()
  return list.list().flatMap((pid) => new Array<ProcessId>(joinsOf(entry.heldBy(pid))).fill(pid))
}
