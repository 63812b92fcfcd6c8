// pg's groups. A member is a holding of the group's slot, and its value counts its joins.

import { checkMessage } from '../actor/arguments.js'
import { actorOf, contextOf } from '../actor/context.js'
import { checkPid, type ProcessId } from '../actor/pid.js'
import { checkNotReserved } from '../actor/reserved-names.js'
import { Subscription } from '../actor/subscription.js'
import type { AnyPid, Context, Monitor, Pid, Self, Term } from '../actor/types.js'
import { badArgument } from '../env/errors.js'
import type { KeyEntry, Registration } from '../registry/table/entry.js'
import type { PidList } from '../registry/table/pid-list.js'
import { RegistryTable } from '../registry/table/table.js'
import { pathOf, textOf } from '../registry/table/term.js'
import { addMember, joinsOf } from './add-member.js'
import { Placements } from './hash-pick.js'

/** A term that remembers what its members are. */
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
  const shelf = runtime.service(RegistryTable).groups
  if (shelf.slots.get(path)?.heldBy(actor.pid) === undefined) shelf.admit(path, 1)
  addMember(actor, path)
}

/** Undoes one join. False if the process was no member. */
export function leave(self: Self, group: Term): boolean
export function leave(ctx: Context, group: Term, pid: AnyPid): boolean
export function leave(ctx: Context, group: Term, ...pid: AnyPid[]): boolean {
  const acting = contextOf(ctx).isLive()
  const member = memberOf(ctx, pid)
  const holding = find(ctx, group)?.heldBy(member)
  checkNotReserved('group', group)
  if (holding === undefined || !acting) return false
  if (joinsOf(holding) === 1) holding.onExit()
  else holding.slot.shelf.setValue(holding, joinsOf(holding) - 1)
  return true
}

/** Oldest first, and each as often as it has joined. */
export function members<P = Pid>(ctx: Context, group: Group<P>): readonly P[] {
  const slot = find(ctx, group)
  return (slot === undefined ? [] : oncePerJoin(slot, slot.everyone())) as P[]
}

export function localMembers<P = Pid>(ctx: Context, group: Group<P>): readonly P[] {
  const slot = find(ctx, group)
  return (slot === undefined ? [] : oncePerJoin(slot, slot.locals())) as P[]
}

/** A random local member if there is one, else any. */
export function closest<P = Pid>(ctx: Context, group: Group<P>): P | undefined {
  const slot = find(ctx, group)
  return (slot?.locals().any(ctx) ?? slot?.everyone().any(ctx)) as P | undefined
}

/** One member, as a worker pool needs it. `{ hash }` keeps a term on one member. */
export function pick<P = Pid>(
  ctx: Context,
  group: Group<P>,
  by: 'roundRobin' | 'random' | { hash: Term },
): P | undefined {
  const slot = find(ctx, group)
  if (by === 'roundRobin') return slot?.everyone().next() as P | undefined
  if (by === 'random') return slot?.everyone().any(ctx) as P | undefined
  if (by?.hash === undefined) throw badArgument('by', "'roundRobin', 'random' or { hash }", by)
  const { runtime } = contextOf(ctx)
  const text = textOf(runtime, by.hash)
  return (slot && runtime.service(Placements).memberFor(slot, text)) as P | undefined
}

/** The groups that have members. */
export function which(ctx: Context): Term[] {
  const slots = contextOf(ctx).runtime.service(RegistryTable).groups.slots.values()
  return slots.filter((slot) => slot.size > 0).map((slot) => slot.term)
}

/** Once to every member, however often it has joined. It crosses the wire once per node. */
export function publish<M>(ctx: Context, group: Group<Pid<M>>, message: NoInfer<M>): void {
  const context = contextOf(ctx)
  const slot = find(ctx, group)
  checkMessage(message)
  if (slot !== undefined)
    context.emit(message, (sent) => context.runtime.sendAll(slot.pids(), sent))
}

/** JOINED with the members now, even if there are none; then JOINED and LEFT as they happen. */
export function watch(self: Self, group: Term): Monitor {
  const actor = actorOf(self)
  const path = pathOf(actor.runtime, group)
  const ref = new Subscription(actor)
  if (!ref.active) return ref
  const shelf = actor.runtime.service(RegistryTable).groups
  const slot = shelf.open(path)
  const tell = ({ pid }: Registration, joins: number): void => {
    const pids = new Array<AnyPid>(Math.abs(joins)).fill(pid as ProcessId)
    if (joins !== 0)
      ref.notify({ type: joins > 0 ? 'JOINED' : 'LEFT', ref, group: slot.term, pids })
  }
  ref.onEnd(
    shelf.listen(slot, {
      added: (holding) => tell(holding, joinsOf(holding)),
      removed: (holding) => tell(holding, -joinsOf(holding)),
      changed: (holding, before) => tell(holding, joinsOf(holding) - (before as number)),
    }),
  )
  ref.notify({ type: 'JOINED', ref, group: slot.term, pids: oncePerJoin(slot, slot.everyone()) })
  return ref
}

function find(ctx: Context, group: Term): KeyEntry | undefined {
  const { runtime } = contextOf(ctx)
  return runtime.service(RegistryTable).groups.slots.get(pathOf(runtime, group))
}

/** Only a pid that is left out means the caller: `undefined` is a lookup that found nothing. */
function memberOf(ctx: Context, given: readonly AnyPid[]): ProcessId {
  if (given.length === 0) return actorOf(ctx).pid
  const [pid] = given
  const { runtime } = contextOf(ctx)
  const member = runtime.adopt(checkPid('pid', pid))
  if (member.node === runtime.origin.name) return member
  throw badArgument('pid', 'a pid of this node (a process joins on its own node)', pid)
}

function oncePerJoin(slot: KeyEntry, roster: PidList): ProcessId[] {
  if (slot.total() === slot.size) return roster.copy()
  return roster.list().flatMap((pid) => new Array<ProcessId>(joinsOf(slot.heldBy(pid))).fill(pid))
}
