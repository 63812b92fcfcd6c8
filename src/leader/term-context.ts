// The `self` of a leader's handlers. It is the instance's process, but it ends with the term, as a
// process would, and what it sends is held back until the change that goes with it is committed.

import { inspect } from 'node:util'
import type { Actor } from '../actor/actor.js'
import { aDuration, checkMessage, someText } from '../actor/arguments.js'
import { BaseContext, checkTarget } from '../actor/context.js'
import { ProcessId } from '../actor/pid.js'
import type { Match } from '../actor/receiver.js'
import type { AnyPid, Key, Monitor } from '../actor/types.js'
import { stopped } from '../actor/wait.js'
import { checkValue } from '../cluster/codec.js'
import { detach } from './drafts.js'
import type { LeaderProcess } from './types.js'

export interface Outbox {
  readonly effects: (() => void)[]
  readonly broadcasts: unknown[]
}

export class TermContext extends BaseContext {
  readonly pid: ProcessId
  readonly term: LeaderProcess['term']
  /** That of the running handler. */
  outbox: Outbox | undefined = undefined
  readonly #instance: Actor
  readonly #seat: Actor
  readonly #post: (outbox: Outbox) => void

  /** `post` commits what is sent while no handler is running. */
  constructor(instance: Actor, seat: Actor, token: bigint, post: (outbox: Outbox) => void) {
    super(instance.runtime, instance.system)
    const controller = new AbortController()
    this.pid = instance.pid
    this.term = { token, signal: controller.signal }
    this.#instance = instance
    this.#seat = seat
    this.#post = post
    this.tie({ release: (reason) => controller.abort(stopped(reason)) })
    seat.tie({ release: (reason) => this.close(reason) })
  }

  /** After the term it is the seat, which has ended, so the registry and groups do nothing. */
  get actor(): Actor {
    return this.acting() ? this.#instance : this.#seat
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
    if (this.acting()) this.#instance.trapExits = traps
  }

  acting(): boolean {
    return this.ending === undefined && this.#seat.acting() && this.#instance.acting()
  }

  close(reason: unknown): void {
    if (this.ending === undefined) this.fence(reason)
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
    this.emit(message, (copy) => super.send(target, copy))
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
    const context = this
    let cancelled = false
    let release = (): void => {}
    const source = {
      get cancelled(): boolean {
        return cancelled || context.ending !== undefined
      },
    }
    this.emit(message, (copy) => {
      if (cancelled) return
      const ring = (): void => {
        release()
        if (target !== this.pid)
          this.#post({ effects: [() => super.send(target, copy)], broadcasts: [] })
        else if (this.acting()) this.#instance.deliver(copy, source)
      }
      const timer = this.runtime.timers.at(deadline, { ring }, !this.system)
      const tie = this.tie({ release: () => release() })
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
    return this.acting() ? this.#instance.receive(first, second) : this.refuse()
  }

  [Symbol.asyncIterator](): AsyncIterator<unknown> {
    return { next: async () => ({ done: false, value: await this.receive() }) }
  }

  link(pid: AnyPid): void {
    if (this.acting()) this.#instance.link(pid)
  }

  unlink(pid: AnyPid): void {
    if (this.acting()) this.#instance.unlink(pid)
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
    if (this.acting()) this.#instance.stop(reason)
  }

  [inspect.custom](): string {
    return `Leader ${this.pid}`
  }

  #whileActing(monitor: Monitor): Monitor {
    if (!this.acting()) this.demonitor(monitor)
    return monitor
  }

  /** Throws now what the send would throw after the commit. */
  #check(to: AnyPid | Key, value: unknown): AnyPid | Key {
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
    if (!this.acting()) return
    const outbox = this.outbox ?? { effects: [], broadcasts: [] }
    add(outbox)
    if (outbox !== this.outbox) this.#post(outbox)
  }
}
