// A process. This object is also the `self` that its body gets.
//
// A process ends in two steps. `end` fences it and runs its exit hooks, which release its names,
// groups, timers and waits. When the scheduler next runs it, it notifies its links, and then its
// monitors and callers. So they never see a name of a dead process, and a chain of links unwinds
// without recursion.

import { inspect } from 'node:util'
import { badArgument, quote, RookeryError } from '../env/errors.js'
import { aDuration, checkMessage } from './arguments.js'
import { isThenable } from './callbacks.js'
import { ListNode } from './collections/linked-list.js'
import { BaseContext, checkTarget } from './context.js'
import { notifyExit, rejectQueuedCalls } from './exits/notify-exit.js'
import { CancellableMessage, Mailbox, type MessageSource, type Request } from './mailbox.js'
import { checkPid, ProcessId } from './pid.js'
import type { Dispatcher, ExitObserver, Guard } from './ports.js'
import {
  createReceiver,
  type Match,
  recordReceived,
  rejectReceivers,
  resolveReceiver,
  serveReceivers,
  setReceiveTimeout,
} from './receiver.js'
import type { Runtime } from './runtime.js'
import { DelayedSend } from './scheduling/delayed-send.js'
import type { Task } from './scheduling/scheduler.js'
import { ignore, stopped, type Wait } from './scheduling/wait.js'
import { ProcessMonitor, Subscription } from './subscription.js'
import type { AnyPid, Body, Key, Monitor, Process, SpawnOptions } from './types.js'

const DEFAULT_MAILBOX_LIMIT = 5_000_000
const FIRST_MAILBOX_CHECK = 1024
const LONG_MAILBOX = 100_000
/** `drain` waits while a mailbox holds this many messages, until half of them are gone. */
const HIGH_WATER_MARK = 4096

export class Actor extends BaseContext implements Task {
  // The fields that every message reads come first, to share a cache line with the context's.
  guard: Guard | undefined = undefined
  mailbox: Mailbox | undefined = undefined
  readonly pid: ProcessId
  readonly label: string | undefined
  trapExits = false
  /** The process that started this one with a link. */
  parent: ProcessId | undefined = undefined
  /** Whether it was started through the node, and not by a process. */
  topLevel = false
  /** Undefined for a spawned function. */
  behaviour: { readonly acceptsCalls: boolean; readonly shutdownMs: number } | undefined = undefined
  dispatcher: Dispatcher | undefined = undefined
  links: Set<ProcessId> | undefined = undefined
  #observers: ListNode<ExitObserver> | undefined = undefined
  readonly #listNode: ListNode<Actor>
  readonly mailboxLimit: number
  #body: Body<never> | undefined = undefined
  #scheduled = false
  #controller: AbortController | undefined = undefined
  /** Settles when the body, or the async handler that is running, does. */
  running: Promise<unknown> | undefined = undefined

  constructor(runtime: Runtime, system: boolean, options: SpawnOptions | undefined) {
    super(runtime, system)
    this.pid = new ProcessId(runtime.origin, ++runtime.actorsMade, this)
    this.label = options?.label
    this.mailboxLimit = options?.mailboxLimit ?? DEFAULT_MAILBOX_LIMIT
    this.#listNode = runtime.actors.add(this)
  }

  get actor(): Actor {
    return this
  }

  /** This object, with its public type. */
  get self(): Process<never> & Process {
    return this as unknown as Process<never> & Process
  }

  isLive(): boolean {
    return this.ending === undefined && (this.guard === undefined || this.guard.permits(this))
  }

  /** Whether anything has read `signal`, and so may listen for its abort. */
  get hasSignal(): boolean {
    return this.#controller !== undefined
  }

  get signal(): AbortSignal {
    // Ends the process if it holds a lock whose lease expired during a pause.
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
    const mailbox = this.mailbox ?? openMailbox(this)
    const selective = typeof first === 'function'
    if (!selective && second !== undefined)
      return Promise.reject(badArgument('match', 'a function', first))
    const timeout = selective ? second : first
    const ready = !selective && mailbox.length > 0 && mailbox.receiver === undefined
    if (ready && scheduler.admit()) {
      const message = mailbox.take(undefined)
      if (message !== undefined) return Promise.resolve(recordReceived(this, mailbox, message))
    }
    const receiver = createReceiver(selective ? first : undefined)
    mailbox.addReceiver(receiver)
    if (mailbox.length > 0) this.wake()
    if (timeout !== undefined) setReceiveTimeout(this, receiver, timeout)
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

  /** Schedules `body`. */
  begin(body: Body<never>): void {
    this.#body = body
    this.wake()
  }

  /** Runs `body` now. The process ends when it does. */
  execute(body: Body<never>): void {
    try {
      const result = body(this.self)
      if (!isThenable(result)) this.endUnlogged('normal')
      // Bound functions, since closures would cost each waiting process more memory.
      else
        this.running = Promise.resolve(result).then(endNormally.bind(this), this.crash.bind(this))
    } catch (error) {
      this.crash(error)
    }
  }

  deliver(message: unknown, source?: MessageSource): void {
    if (this.ending !== undefined) return
    const { runtime } = this
    runtime.tap?.sent(this, message)
    const mailbox = this.mailbox ?? openMailbox(this)
    const { receiver } = mailbox
    const awaited = receiver !== undefined && receiver.match === undefined && !receiver.settled
    if (awaited && mailbox.length === 0 && this.guard === undefined && runtime.scheduler.admit()) {
      mailbox.receiver = receiver.next
      resolveReceiver(receiver, recordReceived(this, mailbox, message))
    } else this.enqueue(source === undefined ? message : new CancellableMessage(source, message))
  }

  request(request: Request): void {
    if (this.behaviour?.acceptsCalls) {
      this.runtime.tap?.sent(this, request.arg)
      if (!this.dispatcher?.divert?.(request)) this.enqueue(request)
    } else scheduleRefusal(this, request)
  }

  refuseRequest({ method, caller }: Request, cause: string): void {
    const message = `${this.pid} has no method ${quote(method)}: ${cause}`
    if (caller !== undefined) caller.reject(new RookeryError('badArgument', message))
    else this.runtime.log.warn({ pid: this.pid, label: this.label }, `dropped a cast: ${message}`)
  }

  enqueue(entry: unknown): void {
    const mailbox = this.mailbox ?? openMailbox(this)
    mailbox.push(entry)
    if (mailbox.length >= mailbox.checkAtLength) checkMailbox(this, mailbox)
    if (mailbox.receiver !== undefined || this.dispatcher !== undefined) this.wake()
  }

  awaitRoom(wait: Wait<void>): void {
    const { mailbox } = this
    const highWaterMark = Math.min(HIGH_WATER_MARK, this.mailboxLimit / 2)
    if (mailbox === undefined || mailbox.length < highWaterMark) wait.resolve()
    else mailbox.awaitRoom(wait, highWaterMark / 2)
  }

  /** Notifies `observer` of the exit of this process, unless the returned node is removed first. */
  observe(observer: ExitObserver): ListNode<ExitObserver> {
    this.#observers ??= new ListNode()
    return this.#observers.add(observer)
  }

  /** Adds the link on this side only. */
  addLink(other: ProcessId): void {
    this.links ??= new Set()
    this.links.add(other)
  }

  /** Removes the link on both sides. */
  dropLink(other: ProcessId): void {
    if (!this.links?.delete(other)) return
    if (other.origin !== this.runtime.origin) this.runtime.router.unlink(this, other)
    else other.actor?.links?.delete(this.pid)
  }

  /** The linked process `from` has ended. This is ignored after an `unlink`. */
  linkEnded(from: ProcessId, reason: unknown): void {
    if (this.links?.delete(from)) this.signalExit(from, reason, true)
  }

  signalExit(from: ProcessId, reason: unknown, linked: boolean): void {
    if (this.ending !== undefined) return
    if (reason === 'kill' && !linked) endBySignal(this, from, 'killed', false)
    else if (this.dispatcher?.intercept(from, reason, linked)) return
    else if (this.trapExits) this.deliver({ type: 'EXIT', pid: from, reason })
    else if (reason !== 'normal' || from === this.pid) endBySignal(this, from, reason, linked)
  }

  /** Ends the process with an error of its own code. Errors of fenced code are ignored. */
  crash(error: unknown): void {
    if (this.ending !== undefined) return
    this.runtime.exitLog.crashed(this, error, this.mailbox?.last)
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
    this.#listNode.remove()
    this.#body = undefined
    this.fence(reason)
    this.dispatcher?.ended(reason)
    this.dispatcher = undefined
    if (this.mailbox !== undefined) closeMailbox(this, this.mailbox, reason)
    this.wake()
    if (this.#controller !== undefined) abortSignal(this.runtime, this.#controller, reason)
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
    const live = this.isLive()
    this.#scheduled = false
    if (!live) {
      const { links } = this
      const observers = this.#observers
      this.links = undefined
      this.#observers = undefined
      return notifyExit(this, links?.values(), observers)
    }
    const { mailbox } = this
    if (mailbox === undefined) return 1
    const resumed = mailbox.receiver === undefined ? 0 : serveReceivers(this, mailbox)
    return resumed + (this.dispatcher?.run(budget) ?? 0) || 1
  }
}

// Actor has no `#method`, since V8 adds 8 bytes to each instance of a class that has one.

function endNormally(this: Actor): void {
  this.endUnlogged('normal')
}

function endBySignal(actor: Actor, from: ProcessId, reason: unknown, linked: boolean): void {
  const { exitLog, pid: outside } = actor.runtime
  actor.endUnlogged(reason)
  if (linked) exitLog.exitedByLink(actor, reason, from)
  else exitLog.exited(actor, reason, from === outside ? undefined : from)
}

// The next two are not inline, because V8 would allocate the closure's scope in every call of
// `request` and `endUnlogged`.

function scheduleRefusal(actor: Actor, request: Request): void {
  actor.runtime.scheduler.defer(() => actor.refuseRequest(request, 'it is not a server'))
}

function abortSignal(runtime: Runtime, controller: AbortController, reason: unknown): void {
  runtime.asyncContext.run(() => controller.abort(stopped(reason)))
}

function openMailbox(actor: Actor): Mailbox {
  actor.mailbox = new Mailbox(Math.min(FIRST_MAILBOX_CHECK, actor.mailboxLimit + 1))
  return actor.mailbox
}

/** Drops cancelled messages, then logs a long mailbox or ends the process of a full one. */
function checkMailbox(actor: Actor, mailbox: Mailbox): void {
  const length = mailbox.checkAtLength
  mailbox.dropCancelled()
  // The next check is at least `length / 2` messages away, which amortizes the scan.
  if (mailbox.length <= length / 2) return
  const fields = { pid: actor.pid, label: actor.label, mailbox: length }
  const next = length < LONG_MAILBOX ? Math.min(2 * length, LONG_MAILBOX) : 2 * length
  mailbox.checkAtLength = Math.min(next, actor.mailboxLimit + 1)
  if (length > actor.mailboxLimit) {
    actor.runtime.exitLog.write('error', actor, 'ended a process whose mailbox is full', fields)
    actor.endUnlogged('mailboxFull')
  } else if (length === LONG_MAILBOX) {
    actor.runtime.log.warn(fields, 'a process gets messages faster than it handles them')
  }
}

function closeMailbox(actor: Actor, mailbox: Mailbox, reason: unknown): void {
  actor.mailbox = undefined
  rejectReceivers(mailbox, reason)
  mailbox.resolveDrains()
  if (mailbox.length > 0) rejectQueuedCalls(actor, mailbox)
}
