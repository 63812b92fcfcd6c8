import type { Actor } from '../../actor/actor.js'
import { contextOf } from '../../actor/context.js'
import type { ActorNode } from '../../actor/node-types.js'
import { resolveReceiver } from '../../actor/receiver.js'
import type { Process } from '../../actor/types.js'

type Announce = (reason: unknown, old: Process, next: Process) => void

/** The process that a shell's lines run as. When it ends, a new one takes its place. */
export class ShellProcess {
  readonly node: ActorNode
  readonly #announce: Announce
  #actor: Actor
  #closed = false

  constructor(node: ActorNode, announce: Announce) {
    this.node = node
    this.#announce = announce
    this.#actor = this.#create()
  }

  get self(): Process {
    this.#renew()
    return this.#actor.self
  }

  /** A `receive` that nobody waits for any more must not take the next message. */
  stopReceiving(): void {
    for (let receiver = this.#actor.mailbox?.receiver; receiver; receiver = receiver.next) {
      resolveReceiver(receiver, undefined)
    }
  }

  close(): void {
    this.#closed = true
    this.#actor.end('normal')
  }

  #create(): Actor {
    const { runtime } = contextOf(this.node)
    const actor = runtime.create(undefined, undefined, { label: 'shell' })
    actor.observe({ down: () => this.#renew() })
    return actor
  }

  #renew(): void {
    const old = this.#actor
    // A 'shutdown' may be the node's, which waits for every process that is started meanwhile.
    if (this.#closed || old.isLive() || contextOf(this.node).runtime.stopping) return
    this.#actor = this.#create()
    this.#announce(old.ending?.reason, old.self, this.#actor.self)
  }
}
