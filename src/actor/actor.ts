// A process. This object is also the `self` that its body gets.
//
// Ending has two steps. `end` fences the process and releases its ties (names, groups, timers,
// waits) at once. Links, then monitors and callers, are told in its next turn in the run queue, so
// they never see a name of a dead process, and a chain of links unwinds without recursion.

import { inspect } from 'node:util'
import { badArgument, quote, RookeryError } from '../env/errors.js'
import { aDuration, checkMessage } from './arguments.js'
import { ListNode } from './collections/linked-list.js'
import { BaseContext, checkTarget } from './context.js'
import { announceEnd, refuseQueuedCalls } from './exits/announce-end.js'
import { describeMessage } from './exits/crash-report.js'
import { CancellableMessage, Mailbox, type MessageSource, type Request } from './mailbox.js'
import { checkPid, ProcessId } from './pid.js'
import type { Dispatcher, ExitObserver, Guard } from './ports.js'
import {
  createReceiver,
  describeReceiver,
  type Match,
  type Receiver,
  rejectReceiver,
  resolveReceiver,
} from './receiver.js'
import type { Runtime } from './runtime.js'
import { DelayedSend } from './scheduling/delayed-send.js'
import type { Task } from './scheduling/scheduler.js'
import { ignore, stopped, Wait } from './scheduling/wait.js'
import { ProcessMonitor, Subscription } from './subscription.js'
import type { AnyPid, Body, Key, Monitor, Process, SpawnOptions } from './types.js'

const DEFAULT_MAILBOX_LIMIT = 5_000_000
const FIRST_MAILBOX_MARK = 1024
const LONG_MAILBOX = 100_000
/** `drain` waits while a mailbox holds this many messages, until half of them are gone. */
const ROOMY_LENGTH = 4096

export class Actor extends BaseContext implements Task {
  // The fields that every message reads come first, to share a cache line with the context's.
  guard: Guard | undefined = undefined
  mailbox: Mailbox | undefined = undefined
  readonly pid: ProcessId
  readonly label: string | undefined
  trapExits = false
  /** The process that started this one with a link. */
  parent: ProcessId | undefined = undefined
  /** Whether code outside any process started it. */
  topLevel = false
  /** The behaviour that it was started from, if it was. */
  behaviour: { readonly acceptsCalls: boolean; readonly shutdownMs: number } | undefined = undefined
  dispatcher: Dispatcher | undefined = undefined
  links: Set<ProcessId> | undefined = undefined
  #observers: ListNode<ExitObserver> | undefined = undefined
  readonly #listing: ListNode<Actor>
  readonly #mailboxLimit: number
  /** The length at which the mailbox is next looked at: to be tidied, logged or found full. */
  #mailboxMark: number
  #body: Body<never> | undefined = undefined
  #scheduled = false
  #controller: AbortController | undefined = undefined
  /** Settles once the code that is running for this process has. */
  running: Promise<unknown> | undefined = undefined

  constructor(runtime: Runtime, system: boolean, options: SpawnOptions | undefined) {
    super(runtime, system)
    this.pid = new ProcessId(runtime.origin, ++runtime.actorsMade, this)
    this.label = options?.label
    this.#mailboxLimit = options?.mailboxLimit ?? DEFAULT_MAILBOX_LIMIT
    this.#mailboxMark = Math.min(FIRST_MAILBOX_MARK, this.#mailboxLimit + 1)
    this.#listing = runtime.actors.add(this)
  }

  get actor(): Actor {
    return this
  }

  /** This object, as users know it. */
  get self(): Process<never> & Process {
    return this as unknown as Process<never> & Process
  }

  isLive(): boolean {
    return this.ending === undefined && (this.guard === undefined || this.guard.permits(this))
  }

  /** Whether its `signal` has been asked for. */
  get hasSignal(): boolean {
    return this.#controller !== undefined
  }

  get signal(): AbortSignal {
    // After a pause, asking is what ends a holder whose lease has run out.
    this.isLive()
    if (this.#controller === undefined) {
      this.#controller = new AbortController()
      if (this.ending !== undefined) this.#controller.abort(stopped(this.ending.reason))
    }
    return this.#controller.signal
  }

  // What the process itself does.

  receive(first?: Match | number, second?: number): Promise<unknown> {
    if (!this.isLive()) return this.rejectStopped()
    const { scheduler } = this.runtime
    scheduler.rest()
    const mailbox = this.mailbox ?? this.#openMailbox()
    const selective = typeof first === 'function'
    if (!selective && second !== undefined)
      return Promise.reject(badArgument('match', 'a function', first))
    const timeout = selective ? second : first
    const ready = !selective && mailbox.length > 0 && mailbox.receiver === undefined
    if (ready && scheduler.admit()) {
      const message = mailbox.take(undefined)
      if (message !== undefined) return Promise.resolve(this.#received(mailbox, message))
    }
    const receiver = createReceiver(selective ? first : undefined)
    mailbox.addReceiver(receiver)
    if (mailbox.length > 0) this.wake()
    if (timeout !== undefined) this.#limitReceive(receiver, timeout)
    return receiver.promise
  }

  [Symbol.asyncIterator](): AsyncIterator<unknown> {
    return {
      next: () => {
        const step = this.receive().then((value) => ({ done: false, value }))
        step.catch(ignore)
        return step
      },
    }
  }

  link(pid: AnyPid): void {
    const { runtime } = this
    const other = runtime.adopt(checkPid('pid', pid))
    if (!this.isLive() || other === this.pid || this.links?.has(other)) return
    this.addLink(other)
    if (other.origin !== runtime.origin) runtime.router.link(this, other)
    else if (other.actor !== undefined) other.actor.addLink(this.pid)
    else this.linkEnded(other, 'noproc')
  }

  unlink(pid: AnyPid): void {
    const other = this.runtime.adopt(checkPid('pid', pid))
    if (this.isLive()) this.dropLink(other)
  }

  monitor(pid: AnyPid): Monitor {
    const { runtime } = this
    const other = runtime.adopt(checkPid('pid', pid))
    const monitor = new ProcessMonitor(this, pid)
    if (!monitor.active) return monitor
    if (other.origin !== runtime.origin) runtime.router.monitor(other, monitor)
    else if (other.actor !== undefined) monitor.onEnd(other.actor.observe(monitor))
    else monitor.down('noproc')
    return monitor
  }

  demonitor(ref: Monitor): void {
    if (!(ref instanceof Subscription) || ref.watcher !== this) {
      throw badArgument('ref', 'a monitor of this process', ref)
    }
    ref.cancel()
  }

  monitorNodes(): Monitor {
    const subscription = new Subscription(this)
    if (subscription.active) this.runtime.router.monitorNodes(subscription)
    return subscription
  }

  sendAfter(ms: number, to: AnyPid | Key, message: unknown): { cancel(): void } {
    aDuration('ms', ms)
    checkMessage(message)
    if (!(to instanceof ProcessId)) this.runtime.names.check(checkTarget(to))
    return new DelayedSend(this, ms, to, message)
  }

  stop(reason: unknown = 'normal'): void {
    if (!this.isLive()) return
    if (this.dispatcher !== undefined) this.dispatcher.stop(reason)
    else this.end(reason)
  }

  [inspect.custom](): string {
    return `Process ${this.pid}`
  }

  // What is done to the process.

  /** Runs `body` in its turn. */
  begin(body: Body<never>): void {
    this.#body = body
    this.wake()
  }

  /** Runs `body` now. The process ends when it does. */
  execute(body: Body<never>): void {
    try {
      const result = body(this.self)
      if (!isThenable(result)) this.#done()
      // Bound functions, since closures would cost each waiting process more memory.
      else this.running = Promise.resolve(result).then(this.#done.bind(this), this.crash.bind(this))
    } catch (error) {
      this.crash(error)
    }
  }

  deliver(message: unknown, source?: MessageSource): void {
    if (this.ending !== undefined) return
    const { runtime } = this
    runtime.tap?.sent(this, message)
    const mailbox = this.mailbox ?? this.#openMailbox()
    const { receiver } = mailbox
    const awaited = receiver !== undefined && receiver.match === undefined && !receiver.settled
    if (awaited && mailbox.length === 0 && this.guard === undefined && runtime.scheduler.admit()) {
      mailbox.receiver = receiver.next
      resolveReceiver(receiver, this.#received(mailbox, message))
    } else this.enqueue(source === undefined ? message : new CancellableMessage(source, message))
  }

  request(request: Request): void {
    if (this.behaviour?.acceptsCalls) {
      this.runtime.tap?.sent(this, request.arg)
      if (!this.dispatcher?.divert?.(request)) this.enqueue(request)
    } else this.#refuseInTurn(request)
  }

  refuseRequest({ method, caller }: Request, cause: string): void {
    const message = `${this.pid} has no method ${quote(method)}: ${cause}`
    if (caller !== undefined) caller.reject(new RookeryError('badArgument', message))
    else this.runtime.log.warn({ pid: this.pid, label: this.label }, `dropped a cast: ${message}`)
  }

  enqueue(entry: unknown): void {
    const mailbox = this.mailbox ?? this.#openMailbox()
    mailbox.push(entry)
    if (mailbox.length >= this.#mailboxMark) this.#mailboxGrew(mailbox)
    if (mailbox.receiver !== undefined || this.dispatcher !== undefined) this.wake()
  }

  awaitRoom(wait: Wait<void>): void {
    const { mailbox } = this
    const roomy = Math.min(ROOMY_LENGTH, this.#mailboxLimit / 2)
    if (mailbox === undefined || mailbox.length < roomy) wait.resolve()
    else mailbox.awaitRoom(wait, roomy / 2)
  }

  /** Tells `observer` when this process has ended. Remove the cell to undo that. */
  observe(observer: ExitObserver): ListNode<ExitObserver> {
    this.#observers ??= new ListNode()
    return this.#observers.add(observer)
  }

  /** This side of a link. */
  addLink(other: ProcessId): void {
    this.links ??= new Set()
    this.links.add(other)
  }

  /** Both sides of a link. */
  dropLink(other: ProcessId): void {
    if (!this.links?.delete(other)) return
    if (other.origin !== this.runtime.origin) this.runtime.router.unlink(this, other)
    else other.actor?.links?.delete(this.pid)
  }

  /** A link has ended from the other side. It counts only if this side still has it. */
  linkEnded(from: ProcessId, reason: unknown): void {
    if (this.links?.delete(from)) this.signalExit(from, reason, true)
  }

  signalExit(from: ProcessId, reason: unknown, linked: boolean): void {
    if (this.ending !== undefined) return
    if (reason === 'kill' && !linked) this.#endBySignal(from, 'killed', false)
    else if (this.dispatcher?.intercept(from, reason, linked)) return
    else if (this.trapExits) this.deliver({ type: 'EXIT', pid: from, reason })
    else if (reason !== 'normal' || from === this.pid) this.#endBySignal(from, reason, linked)
  }

  /** Its own code has failed. What fails after the end is only the fence at work. */
  crash(error: unknown): void {
    if (this.ending !== undefined) return
    this.runtime.exitLog.crashed(this, error, describeMessage(this.mailbox?.last))
    this.endUnlogged(error)
  }

  /** Ends the process now, and logs an abnormal reason. Nothing can trap this. */
  end(reason: unknown): void {
    if (this.ending !== undefined) return
    this.endUnlogged(reason)
    this.runtime.exitLog.exited(this, reason)
  }

  /** `end`, for a reason that is in the log already or goes to a caller instead. */
  endUnlogged(reason: unknown): void {
    if (this.ending !== undefined) return
    this.pid.detach()
    this.#listing.remove()
    this.#body = undefined
    this.fence(reason)
    this.dispatcher?.ended(reason)
    this.dispatcher = undefined
    if (this.mailbox !== undefined) this.#closeMailbox(this.mailbox, reason)
    this.wake()
    if (this.#controller !== undefined) this.#abortSignal(this.#controller, reason)
  }

  wake(): void {
    if (this.#scheduled) return
    this.#scheduled = true
    this.runtime.scheduler.schedule(this)
  }

  run(budget: number): number {
    const body = this.#body
    if (body !== undefined) {
      this.#body = undefined
      if (this.isLive()) this.execute(body)
    }
    const acting = this.isLive()
    this.#scheduled = false
    if (!acting) return this.#announceEnd()
    const { mailbox } = this
    if (mailbox === undefined) return 1
    const resumed = mailbox.receiver === undefined ? 0 : this.#serveReceivers(mailbox)
    return resumed + (this.dispatcher?.run(budget) ?? 0) || 1
  }

  /** Apart from `request`, which would otherwise allocate this closure's scope for every call. */
  #refuseInTurn(request: Request): void {
    this.runtime.scheduler.defer(() => this.refuseRequest(request, 'it is not a server'))
  }

  #endBySignal(from: ProcessId, reason: unknown, linked: boolean): void {
    const { exitLog, pid: outside } = this.runtime
    this.endUnlogged(reason)
    if (linked) exitLog.exitedByLink(this, reason, from)
    else exitLog.exited(this, reason, from === outside ? undefined : from)
  }

  #abortSignal(controller: AbortController, reason: unknown): void {
    this.runtime.asyncContext.run(() => controller.abort(stopped(reason)))
  }

  #done(): void {
    this.endUnlogged('normal')
  }

  #openMailbox(): Mailbox {
    this.mailbox = new Mailbox()
    return this.mailbox
  }

  #received(mailbox: Mailbox, message: unknown): unknown {
    mailbox.last = message
    this.runtime.tap?.received(this, message)
    return message
  }

  #limitReceive(receiver: Receiver, timeout: number): void {
    const giveUp = (): void => {
      if (this.isLive()) resolveReceiver(receiver, undefined)
    }
    try {
      aDuration('timeout', timeout)
    } catch (error) {
      rejectReceiver(receiver, error)
      return
    }
    if (timeout === 0) this.runtime.scheduler.defer(giveUp)
    else {
      receiver.timeout = new Wait(this, describeReceiver(receiver))
      receiver.timeout.expireAfter(timeout, giveUp)
    }
  }

  /** Returns the backlog that it set off: a resumed process goes on to take what is queued. */
  #serveReceivers(mailbox: Mailbox): number {
    let resumed = 0
    for (let receiver = mailbox.receiver; receiver !== undefined; receiver = receiver.next) {
      if (receiver.settled) continue
      try {
        const message = mailbox.take(receiver)
        if (message === undefined) continue
        resolveReceiver(receiver, this.#received(mailbox, message))
        resumed += receiver.match === undefined ? mailbox.length + 1 : 1
      } catch (error) {
        rejectReceiver(receiver, error)
      }
    }
    mailbox.dropSettledReceivers()
    return resumed
  }

  #mailboxGrew(mailbox: Mailbox): void {
    const mark = this.#mailboxMark
    mailbox.dropCancelled()
    // Only so is the search paid for by the messages that come before the next.
    if (mailbox.length <= mark / 2) return
    const fields = { pid: this.pid, label: this.label, mailbox: mark }
    const next = mark < LONG_MAILBOX ? Math.min(2 * mark, LONG_MAILBOX) : 2 * mark
    this.#mailboxMark = Math.min(next, this.#mailboxLimit + 1)
    if (mark > this.#mailboxLimit) {
      this.runtime.exitLog.write('error', this, 'ended a process whose mailbox is full', fields)
      this.endUnlogged('mailboxFull')
    } else if (mark === LONG_MAILBOX) {
      this.runtime.log.warn(fields, 'a process gets messages faster than it handles them')
    }
  }

  #closeMailbox(mailbox: Mailbox, reason: unknown): void {
    this.mailbox = undefined
    for (let receiver = mailbox.receiver; receiver !== undefined; receiver = receiver.next) {
      receiver.promise.catch(ignore)
      rejectReceiver(receiver, stopped(reason))
    }
    mailbox.releaseDrainers()
    if (mailbox.length > 0) refuseQueuedCalls(this, mailbox)
  }

  #announceEnd(): number {
    const { links } = this
    const observers = this.#observers
    this.links = undefined
    this.#observers = undefined
    return announceEnd(this, links?.values(), observers)
  }
}

export function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof value === 'object' && typeof (value as PromiseLike<unknown>)?.then === 'function'
}
