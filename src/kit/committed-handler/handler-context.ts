// The `self` of one run of a committed handler. It acts as the handler's process, but it ends with
// its `CommittedHandler`, and what it sends is held back until the change that goes with it is
// committed. Those sends are forced, since by then the handler could not catch 'overloaded'.

import { inspect } from 'node:util'
import type { Actor } from '../../actor/actor.js'
import { aDuration, checkMessage, someText } from '../../actor/arguments.js'
import type { ListNode } from '../../actor/collections/linked-list.js'
import { BaseContext, checkTarget } from '../../actor/context.js'
import { forceCast } from '../../actor/forced.js'
import { ProcessId } from '../../actor/pid.js'
import type { ExitHook } from '../../actor/ports.js'
import type { Match } from '../../actor/receiver.js'
import type { AnyPid, Key, Monitor } from '../../api.js'
import { checkValue } from '../../codec/codec.js'
import type { CommittedHandler } from './committed-handler.js'
import { detach } from './drafts.js'

/** What a handler has sent, held back until its change is committed. */
export interface PendingEffects {
  readonly sends: (() => void)[]
  /** Messages that are stored with the change, and not sent. */
  readonly events: unknown[]
  /**
   * The part that was sent through an earlier handler's `self` while this handler ran. It is
   * committed even if this handler's change is dropped.
   */
  unrelated?: PendingEffects
}

export class HandlerContext extends BaseContext {
  readonly pid: ProcessId
  readonly #owner: CommittedHandler
  readonly #process: Actor
  readonly #effects: PendingEffects

  constructor(owner: CommittedHandler, effects: PendingEffects) {
    super(owner.runtime, owner.system)
    this.pid = owner.options.process.pid
    this.#owner = owner
    this.#process = owner.options.process
    this.#effects = effects
  }

  get actor(): Actor {
    return this.#owner.actor
  }

  get signal(): AbortSignal {
    return this.#process.signal
  }

  get trapExits(): boolean {
    return this.#process.trapExits
  }

  set trapExits(traps: boolean) {
    if (this.isLive()) this.#process.trapExits = traps
  }

  isLive(): boolean {
    return this.#owner.isLive()
  }

  override addExitHook(exitHook: ExitHook): ListNode<ExitHook> {
    return this.#owner.addExitHook(exitHook)
  }

  override rejectStopped(): Promise<never> {
    return this.#owner.rejectStopped()
  }

  /** Has a copy of `message` stored with the change, in `HandlerChange.events`. */
  addEvent(message: unknown): void {
    checkMessage(message)
    const copy = detach(message)
    checkValue(copy, 'message')
    this.#hold((effects) => effects.events.push(copy))
  }

  override emit(message: unknown, send: (message: unknown) => void): void {
    const copy = detach(message)
    this.#hold((effects) => effects.sends.push(() => send(copy)))
  }

  override send(to: AnyPid | Key, message: unknown): void {
    checkMessage(message)
    const target = this.#check(to, message)
    this.emit(message, (copy) => this.#forceSend(target, copy))
  }

  override cast(to: AnyPid | Key, method: string, arg?: unknown): void {
    someText('method', method)
    const target = this.#check(to, arg)
    this.emit(arg, (copy) => super.cast(target, method, copy))
  }

  sendAfter(ms: number, to: AnyPid | Key, message: unknown): { cancel(): void } {
    aDuration('ms', ms)
    checkMessage(message)
    const target = this.#check(to, message)
    const deadline = this.runtime.env.clock.monotonic() + ms
    const owner = this.#owner
    let cancelled = false
    let release = (): void => {}
    const source = {
      get cancelled(): boolean {
        return cancelled || owner.ending !== undefined
      },
    }
    this.emit(message, (copy) => {
      if (cancelled) return
      const fire = (): void => {
        release()
        if (!this.isLive()) return
        if (target === this.pid) this.#process.deliver(copy, source)
        else owner.commitAlone({ sends: [() => this.#forceSend(target, copy)], events: [] })
      }
      const timer = this.runtime.timers.at(deadline, { fire }, !this.system)
      const exitHook = this.addExitHook({ onExit: () => release() })
      release = () => {
        exitHook.remove()
        this.runtime.timers.cancel(timer)
      }
    })
    return {
      cancel() {
        cancelled = true
        release()
      },
    }
  }

  receive(first?: Match | number, second?: number): Promise<unknown> {
    return this.isLive() ? this.#process.receive(first, second) : this.rejectStopped()
  }

  [Symbol.asyncIterator](): AsyncIterator<unknown> {
    return { next: async () => ({ done: false, value: await this.receive() }) }
  }

  link(pid: AnyPid): void {
    if (this.isLive()) this.#process.link(pid)
  }

  unlink(pid: AnyPid): void {
    if (this.isLive()) this.#process.unlink(pid)
  }

  monitor(pid: AnyPid): Monitor {
    return this.#cancelIfEnded(this.#process.monitor(pid))
  }

  monitorNodes(): Monitor {
    return this.#cancelIfEnded(this.#process.monitorNodes())
  }

  demonitor(ref: Monitor): void {
    this.#process.demonitor(ref)
  }

  stop(reason?: unknown): void {
    if (this.isLive()) this.#process.stop(reason)
  }

  [inspect.custom](): string {
    return `${this.#owner.options.kind} ${this.pid}`
  }

  override castTo(to: ProcessId, method: string, arg: unknown): void {
    const pid = this.runtime.adopt(to)
    if (pid.origin === this.runtime.origin) super.castTo(pid, method, arg)
    else forceCast(this.#process, pid, method, arg)
  }

  #forceSend(to: ProcessId | Key, message: unknown): void {
    if (!this.isLive()) return
    const { runtime } = this
    if (to instanceof ProcessId) runtime.send(to, message, true)
    else runtime.sendToHolders(to, runtime.names.holders(to), message, true)
  }

  #cancelIfEnded(monitor: Monitor): Monitor {
    if (!this.isLive()) this.demonitor(monitor)
    return monitor
  }

  /** Throws now what the send would throw after the commit. */
  #check(to: AnyPid | Key, value: unknown): ProcessId | Key {
    if (to instanceof ProcessId) {
      const pid = this.runtime.adopt(to)
      if (pid.origin !== this.runtime.origin) checkValue(detach(value), 'message')
      return pid
    }
    const key = checkTarget(detach(to))
    this.runtime.names.check(key)
    return key
  }

  /** Adds to the running handler's effects. With no handler running, they are committed at once. */
  #hold(add: (effects: PendingEffects) => void): void {
    if (!this.isLive()) return
    const running = this.#owner.running
    const effects = running ?? { sends: [], events: [] }
    add(effects)
    if (running === undefined) this.#owner.commitAlone(effects)
    else if (running !== this.#effects) {
      running.unrelated ??= { sends: [], events: [] }
      add(running.unrelated)
    }
  }
}
