// Remote starts, on both the requesting and the serving node. The new pid is sent back before
// `init` finishes. So the process ends if, before the start is answered, its parent ends, the start
// times out, or the connection is lost.
//
// The reply lists the global names of the new process and its descendants. The requester's watch
// cache may learn of them later than the reply, so the start resolves only once it has caught up.

import type { Actor } from '../../actor/actor.js'
import { aCount, aDuration, checkFields, someText } from '../../actor/arguments.js'
import { type BaseBehaviour, checkName, type LaunchOptions, launch } from '../../actor/launch.js'
import type { ProcessId } from '../../actor/pid.js'
import type { Caller } from '../../actor/ports.js'
import type { Wait } from '../../actor/scheduling/wait.js'
import type { Name } from '../../actor/types.js'
import { hasCode, quote, RookeryError } from '../../env/errors.js'
import { Kind } from '../transport/wire.js'
import { RemoteCaller } from './calls.js'
import type { PeerSession } from './session.js'

const REQUEST_CHECKS = {
  behaviour: someText,
  name: checkName,
  label: someText,
  mailboxLimit: aCount,
  timeout: aDuration,
}

type HeldName = readonly [name: Name, holder: ProcessId]

/** A start that this node asked for. */
export class PendingStart implements Caller {
  readonly #session: PeerSession
  readonly #parent: Actor | undefined
  readonly #wait: Wait<ProcessId>
  #pid: ProcessId | undefined = undefined
  #options: LaunchOptions = {}
  #answered = false
  #expired = false

  constructor(session: PeerSession, parent: Actor | undefined, wait: Wait<ProcessId>) {
    this.#session = session
    this.#parent = parent
    this.#wait = wait
  }

  send(behaviour: BaseBehaviour, arg: unknown, options: LaunchOptions): void {
    const { connection, callers } = this.#session
    if (behaviour.name === undefined) {
      const message = 'a behaviour needs a name to be started on another node, which `exposes` it'
      throw new RookeryError('badArgument', message)
    }
    const { name, label, mailboxLimit, timeout } = options
    const request = { behaviour: behaviour.name, name, label, mailboxLimit, timeout }
    const ref = callers.add(this)
    try {
      connection.send(Kind.start, this.#parent?.pid.id ?? 0, ref, request, arg, 'arg')
    } catch (error) {
      callers.take(ref)
      throw error
    }
    this.#options = options
    if (timeout !== undefined) this.#wait.expireAfter(timeout, () => this.#expire('timed out'))
    this.#wait.onSettled(() => {
      if (!this.#answered) connection.send(Kind.cancel, 0, ref)
    })
  }

  starting(pid: ProcessId): void {
    const parent = this.#parent
    const { links } = this.#session
    this.#pid = pid
    if (this.#expired) this.#kill(pid)
    else if (parent?.ending !== undefined) links.sendExit(parent.pid.id, pid, parent.ending.reason)
    else if (parent !== undefined) links.add(parent, pid)
  }

  resolve(held: unknown): void {
    this.#answered = true
    const { names } = this.#session.connection.runtime
    const heldNames: HeldName[] = Array.isArray(held) ? held : []
    const unseen = heldNames.filter(([name, holder]) => names.where(name) !== holder)
    const finish = (): void => this.#wait.resolve(this.#pid as ProcessId)
    const unconfirmed = 'timed out: this node reached no majority to confirm its global name'
    if (unseen.length === 0) finish()
    else this.#refresh(unseen.map(([name]) => name)).then(finish, () => this.#expire(unconfirmed))
  }

  /** Unlinks the parent, so that a failed start rejects but sends the parent no exit signal. */
  reject(error: unknown): void {
    const { name } = this.#options
    const finish = (): void => this.#wait.reject(error)
    this.#answered = true
    if (this.#pid !== undefined) this.#parent?.dropLink(this.#pid)
    if (name?.[1] === 'g' && hasCode(error, 'taken')) this.#refresh([name]).then(finish, finish)
    else finish()
  }

  #refresh(names: readonly Name[]): Promise<void> {
    const { runtime, peer } = this.#session.connection
    return runtime.names.refresh(names, peer.name, this.#options.timeout)
  }

  #expire(how: string): void {
    if (this.#wait.settled) return
    this.#expired = true
    const message = `${this.#wait.describe()} on ${this.#session.connection.peer.name} ${how}`
    this.reject(new RookeryError('timeout', message))
    if (this.#pid !== undefined) this.#kill(this.#pid)
  }

  #kill(pid: ProcessId): void {
    this.#session.connection.send(Kind.exit, pid.id, 0, undefined, 'kill')
  }
}

/** Starts the behaviour that the peer asked for, and answers the start `ref`. */
export function serveStart(
  session: PeerSession,
  parentId: number,
  ref: number,
  request: unknown,
  arg: unknown,
): void {
  const { connection, starting } = session
  const { runtime } = connection
  const caller = new RemoteCaller(session, ref)
  let actor: Actor
  try {
    checkFields('the options', request, REQUEST_CHECKS)
    const { behaviour: name, ...options } = request as LaunchOptions & { behaviour: string }
    const behaviour = session.exposed.get(name)
    if (behaviour === undefined) {
      const message = `${runtime.origin.name} does not expose ${quote(name)}; add it to that node's \`exposes\``
      throw new RookeryError('refused', message)
    }
    actor = launch(runtime, undefined, behaviour, arg, options, undefined, {
      resolve() {
        // After a disconnect nobody learns the pid, so the process stays for the cleanup to end it.
        if (connection.open) starting.delete(actor)
        caller.resolve(globalNamesUnder(actor))
      },
      reject(error) {
        starting.delete(actor)
        caller.reject(error)
      },
      onSettled: (action) => session.cancelHandlers.set(ref, action),
    })
  } catch (error) {
    if (!hasCode(error, 'badArgument') && !hasCode(error, 'refused')) throw error
    caller.reject(error)
    return
  }
  if (actor.ending !== undefined) return
  starting.add(actor)
  runtime.origin.share(actor.pid)
  if (parentId !== 0) {
    actor.parent = connection.peer.origin.pid(parentId)
    session.links.add(actor, actor.parent)
  }
  connection.send(Kind.starting, actor.pid.id, ref)
}

/** The global names of `root`, and of the processes on its node that descend from it by links. */
function globalNamesUnder(root: Actor): HeldName[] {
  const held: HeldName[] = []
  const tree = [root]
  for (const { pid, links, actor, runtime } of tree) {
    for (const key of runtime.names.keysOf(actor)) {
      if (key[0] === 'n' && key[1] === 'g') held.push([key as Name, pid])
    }
    for (const { actor: linked } of links ?? []) if (linked?.parent === pid) tree.push(linked)
  }
  return held
}
