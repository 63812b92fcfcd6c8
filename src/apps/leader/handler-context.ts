// The `self` of one run of a leader's handler. It is the instance's process, but it ends with the
// term, and what it sends is held back until the change that goes with it is committed.
// Those sends are forced, since the handler could not catch 'overloaded' by then.

import { inspect } from 'node:util'
import type { AnyPid, Key, Monitor } from '../../api.js'
import {
  type Actor,
  aDuration,
  BaseContext,
  checkMessage,
  checkTarget,
  checkValue,
  type ExitHook,
  forceCast,
  type ListNode,
  type Match,
  ProcessId,
  someText,
} from '../../kit/index.js'
import { detach } from './drafts.js'
import { Outbox, type Tenure } from './term-scope.js'
import type { LeaderProcess } from './types.js'

export class TermContext extends BaseContext {
  readonly pid: ProcessId
  readonly term: LeaderProcess['term']
  readonly #tenure: Tenure
  readonly #instance: Actor
  readonly #outbox: Outbox

  constructor(tenure: Tenure, outbox: Outbox) {
    super(tenure.runtime, tenure.system)
    this.pid = tenure.instance.pid
    this.term = tenure.term
    this.#tenure = tenure
    this.#instance = tenure.instance
    this.#outbox = outbox
  }

  get actor(): Actor {
    return this.#tenure.actor
  }

  get self(): LeaderProcess {
    return this as unknown as LeaderProcess
  }

  get signal(): AbortSignal {
    return this.#instance.signal
  }

  get trapExits(): boolean {
    return this.#instance.trapExits
  }

  set trapExits(traps: boolean) {
    if (this.isLive()) this.#instance.trapExits = traps
  }

  isLive(): boolean {
    return this.#tenure.isLive()
  }

  override addExitHook(tie: ExitHook): ListNode<ExitHook> {
    return this.#tenure.addExitHook(tie)
  }

  override rejectStopped(): Promise<never> {
    return this.#tenure.rejectStopped()
  }

  broadcast(message: unknown): void {
    checkMessage(message)
    const copy = detach(message)
    checkValue(copy, 'message')
    this.#fill((outbox) => outbox.broadcasts.push(copy))
  }

  override emit(message: unknown, send: (message: unknown) => void): void {
    const copy = detach(message)
    this.#fill((outbox) => outbox.effects.push(() => send(copy)))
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
    const tenure = this.#tenure
    let cancelled = false
    let release = (): void => {}
    const source = {
      get cancelled(): boolean {
        return cancelled || tenure.ending !== undefined
      },
    }
    this.emit(message, (copy) => {
      if (cancelled) return
      const ring = (): void => {
        release()
        if (!this.isLive()) return
        if (target === this.pid) this.#instance.deliver(copy, source)
        else tenure.post({ ...new Outbox(), effects: [() => this.#forceSend(target, copy)] })
      }
      const timer = this.runtime.timers.at(deadline, { fire: ring }, !this.system)
      const tie = this.addExitHook({ onExit: () => release() })
      release = () => {
        tie.remove()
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
    return this.isLive() ? this.#instance.receive(first, second) : this.rejectStopped()
  }

  [Symbol.asyncIterator](): AsyncIterator<unknown> {
    return { next: async () => ({ done: false, value: await this.receive() }) }
  }

  link(pid: AnyPid): void {
    if (this.isLive()) this.#instance.link(pid)
  }

  unlink(pid: AnyPid): void {
    if (this.isLive()) this.#instance.unlink(pid)
  }

  monitor(pid: AnyPid): Monitor {
    return this.#whileActing(this.#instance.monitor(pid))
  }

  monitorNodes(): Monitor {
    return this.#whileActing(this.#instance.monitorNodes())
  }

  demonitor(ref: Monitor): void {
    this.#instance.demonitor(ref)
  }

  stop(reason?: unknown): void {
    if (this.isLive()) this.#instance.stop(reason)
  }

  [inspect.custom](): string {
    return `Leader ${this.pid}`
  }

  protected override castTo(to: ProcessId, method: string, arg: unknown): void {
    const pid = this.runtime.adopt(to)
    if (pid.origin === this.runtime.origin) super.castTo(pid, method, arg)
    else forceCast(this.#instance, pid, method, arg)
  }

  #forceSend(to: ProcessId | Key, message: unknown): void {
    if (!this.isLive()) return
    const { runtime } = this
    if (to instanceof ProcessId) runtime.send(to, message, true)
    else runtime.sendToHolders(to, runtime.names.holders(to), message, true)
  }

  #whileActing(monitor: Monitor): Monitor {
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

  #fill(add: (outbox: Outbox) => void): void {
    if (!this.isLive()) return
    const running = this.#tenure.outbox
    const outbox = running ?? new Outbox()
    add(outbox)
    if (running === undefined) this.#tenure.post(outbox)
    else if (running !== this.#outbox) {
      running.unrelated ??= new Outbox()
      add(running.unrelated)
    }
  }
}
