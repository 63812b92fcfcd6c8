import type { Actor } from '../../actor/actor.js'
import { contextOf } from '../../actor/context.js'
import { resolveReceiver } from '../../actor/receiver.js'
import type { ActorNode, Process } from '../../actor/types.js'

type OnReplaced = (reason: unknown, old: Process, next: Process) => void

/** The process that a shell's lines run as. When it ends, a new one takes its place. */
export class ShellProcess {
  readonly node: ActorNode
  readonly #onReplaced: OnReplaced
  #actor: Actor
  #closed = false

  constructor(node: ActorNode, onReplaced: OnReplaced) {
    this.node = node
    this.#onReplaced = onReplaced
    this.#actor = this.#create()
  }

  get self(): Process {
    this.#replaceIfEnded()
    return this.#actor.self
  }

  /** Cancels each pending `receive`, so that one which Ctrl-C abandoned takes no message. */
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
    actor.observe({ down: () => this.#replaceIfEnded() })
    return actor
  }

  #replaceIfEnded(): void {
    const old = this.#actor
    // A stopping node waits for every process, so replacing this one would keep it from stopping.
    if (this.#closed || old.isLive() || contextOf(this.node).runtime.stopping) return
    this.#actor = this.#create()
    this.#onReplaced(old.ending?.reason, old.self, this.#actor.self)
  }
}
