// Remote starts, on both the requesting and the serving node. The new pid is sent back before
// `init` finishes. So the process ends if, before the start is answered, its parent ends, the start
// times out, or the connection is lost.
//
// The reply lists the global names of the new process and its descendants. The requester's watch
// cache may learn of them later than the reply, so the start resolves only once it has caught up.

import type { Actor } from '../../actor/actor.js'
import { aCount, aDuration, checkFields, someText } from '../../actor/arguments.js'
import {
  type BaseBehaviour,
  checkName,
  type LaunchOptions,
  launch,
  type Starter,
} from '../../actor/launch.js'
import type { ProcessId } from '../../actor/pid.js'
import type { Caller } from '../../actor/ports.js'
import type { Runtime } from '../../actor/runtime.js'
import type { Wait } from '../../actor/scheduling/wait.js'
import type { Name } from '../../actor/types.js'
import { hasCode, quote, RookeryError } from '../../env/errors.js'
import type { Connection } from '../transport/connection.js'
import { Kind } from '../transport/wire.js'
import type { RemoteCaller } from './calls.js'
import type { RemoteLinks } from './links.js'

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
  readonly #runtime: Runtime
  readonly #connection: Connection
  readonly #links: RemoteLinks
  readonly #parent: Actor | undefined
  readonly #wait: Wait<ProcessId>
  #pid: ProcessId | undefined = undefined
  #options: LaunchOptions = {}
  #answered = false
  #expired = false

  constructor(
    runtime: Runtime,
    connection: Connection,
    links: RemoteLinks,
    parent: Actor | undefined,
    wait: Wait<ProcessId>,
  ) {
    this.#runtime = runtime
    this.#connection = connection
    this.#links = links
    this.#parent = parent
    this.#wait = wait
  }

  send(ref: number, behaviour: BaseBehaviour, arg: unknown, options: LaunchOptions): void {
    if (behaviour.name === undefined) {
      const message = 'a behaviour needs a name to be started on another node, which `exposes` it'
      throw new RookeryError('badArgument', message)
    }
    const { name, label, mailboxLimit, timeout } = options
    const request = { behaviour: behaviour.name, name, label, mailboxLimit, timeout }
    this.#connection.send(Kind.start, this.#parent?.pid.id ?? 0, ref, request, arg, 'arg')
    this.#options = options
    if (timeout !== undefined) this.#wait.expireAfter(timeout, () => this.#expire('timed out'))
    this.#wait.onSettled(() => {
      if (!this.#answered) this.#connection.send(Kind.cancel, 0, ref)
    })
  }

  starting(pid: ProcessId): void {
    const parent = this.#parent
    this.#pid = pid
    if (this.#expired) this.#kill(pid)
    else if (parent?.ending !== undefined)
      this.#links.sendExit(parent.pid.id, pid, parent.ending.reason)
    else if (parent !== undefined) this.#links.add(parent, pid)
  }

  resolve(held: unknown): void {
    this.#answered = true
    const { names } = this.#runtime
    const unseen = (Array.isArray(held) ? (held as HeldName[]) : []).filter(
      ([name, holder]) => names.where(name) !== holder,
    )
    const finish = (): void => this.#wait.resolve(this.#pid as ProcessId)
    if (unseen.length === 0) finish()
    else {
      this.#refresh(unseen.map(([name]) => name)).then(finish, () =>
        this.#expire('timed out: this node reached no majority to confirm its global name'),
      )
    }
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
    return this.#runtime.names.refresh(names, this.#connection.peer.name, this.#options.timeout)
  }

  #expire(how: string): void {
    if (this.#wait.settled) return
    this.#expired = true
    const message = `${this.#wait.describe()} on ${this.#connection.peer.name} ${how}`
    this.reject(new RookeryError('timeout', message))
    if (this.#pid !== undefined) this.#kill(this.#pid)
  }

  #kill(pid: ProcessId): void {
    this.#connection.send(Kind.exit, pid.id, 0, undefined, 'kill')
  }
}

/**
 * Starts the requested behaviour and returns its process, or rejects `caller`. The process stays in
 * `starting` until `caller` is answered.
 */
export function serveStart(
  runtime: Runtime,
  exposed: ReadonlyMap<string, BaseBehaviour>,
  request: unknown,
  arg: unknown,
  caller: RemoteCaller,
  starting: Set<Actor>,
): Actor | undefined {
  let actor: Actor | undefined
  const starter: Starter = {
    resolve() {
      // After a disconnect nobody learns the pid, so the process stays here for cleanup to end it.
      if (caller.reachable) starting.delete(actor as Actor)
      caller.resolve(globalNamesUnder(actor as Actor))
    },
    reject(error) {
      starting.delete(actor as Actor)
      caller.reject(error)
    },
    onSettled: (action) => caller.onCancel(action),
  }
  try {
    checkFields('the options', request, REQUEST_CHECKS)
    const { behaviour: name, ...options } = request as LaunchOptions & { behaviour: string }
    const behaviour = exposed.get(name)
    if (behaviour !== undefined) {
      actor = launch(runtime, undefined, behaviour, arg, options, undefined, starter)
      starting.add(actor)
      return actor
    }
    const message = `${runtime.origin.name} does not expose ${quote(name)}; add it to that node's \`exposes\``
    caller.reject(new RookeryError('refused', message))
  } catch (error) {
    if (!hasCode(error, 'badArgument')) throw error
    caller.reject(error)
  }
  return undefined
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
