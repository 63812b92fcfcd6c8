// An instance's client session, as in Raft: it takes the instance's calls to the leader, across any
// change of leader, and has each applied at most once.
//
// A call that changes anything is answered by its receipt in the log, which this instance reads
// itself. When a round breaks off, the session says hello to the next leader (or the same one),
// which replies with the end of its log. Once the instance has read that far, a call without a
// receipt was never applied and never will be, so it is sent again.

import { type Monitor, RookeryError } from '../../api.js'
import {
  type Actor,
  type AppContext,
  after,
  appContext,
  type Caller,
  createLinkedChild,
  decodeValue,
  encodeValue,
  exited,
  forceSend,
  type ProcessId,
  quote,
  type Receipt,
  type ReplyStatus,
  type Request,
  runAs,
} from '../../kit/index.js'
import type { LogFollower } from './log/follower.js'
import type { ToHolder, ToSession } from './messages.js'

const MAX_PENDING = 1_000_000
const RECONNECT_MS = 50

interface PendingCall {
  readonly number: number
  readonly method: string
  readonly arg: Uint8Array
  readonly caller: Caller | undefined
  /** The round in which the call was last sent; 0 if it never was. */
  round: number
  /** The call was applied, and its handler has deferred the reply. */
  deferred: boolean
  /** Present for a cast, and for a call whose caller has no timeout of its own. */
  readonly cancelTimer: (() => void) | undefined
}

export class ClientSession {
  readonly #instance: Actor
  readonly #actor: Actor
  readonly #name: string
  readonly #follower: LogFollower
  readonly #app: AppContext
  readonly #pending = new Map<number, PendingCall>()
  #callsMade = 0
  #round = 0
  #leader: ProcessId | undefined = undefined
  #monitor: Monitor | undefined = undefined
  #welcomed = false

  constructor(instance: Actor, name: string, follower: LogFollower) {
    const actor = createLinkedChild(instance, 'client session')
    this.#instance = instance
    this.#actor = actor
    this.#name = name
    this.#follower = follower
    this.#app = appContext(instance.runtime)
    const endObserving = this.#app.leaders.observe((key, lock) => {
      if (key === name && lock?.pid !== this.#leader) this.#connect()
    })
    instance.addExitHook({ onExit: endObserving })
    instance.addExitHook({ onExit: (reason) => this.#abandon(reason) })
    actor.addExitHook({ onExit: (reason) => instance.end(reason) })
    actor.begin(async () => {
      for (;;) this.#handle((await actor.receive()) as ToSession)
    })
    this.#connect()
  }

  get pid(): ProcessId {
    return this.#actor.pid
  }

  submit({ method, arg, caller }: Request): void {
    const { runtime } = this.#instance
    const number = ++this.#callsMade
    let bytes: Uint8Array
    try {
      if (this.#pending.size >= MAX_PENDING) {
        const message = `${MAX_PENDING} calls are waiting for the leader ${quote(this.#name)}`
        throw new RookeryError('overloaded', message)
      }
      bytes = encodeValue(arg, 'arg')
    } catch (error) {
      runtime.scheduler.defer(() => this.#reject(caller, method, error))
      return
    }
    const giveUp = (): void => this.#giveUp(pending)
    const { failoverMs } = this.#app
    const cancelTimer = caller?.extendTimeout ? undefined : after(this.#actor, failoverMs, giveUp)
    const pending = { number, method, arg: bytes, caller, round: 0, deferred: false, cancelTimer }
    caller?.extendTimeout?.(failoverMs, giveUp, () => this.#pending.delete(number))
    this.#pending.set(number, pending)
    if (this.#welcomed) this.#send(pending)
  }

  settleFromReceipt([client, number, status, value]: Receipt): void {
    if (client === this.#actor.pid) this.#settle(number, status, value)
  }

  /** Some receipts will never be read, so the outcome of every call that was sent is unknown. */
  lostReceipts(): void {
    for (const pending of this.#pending.values()) if (pending.round > 0) this.#giveUp(pending)
    this.#connect()
  }

  #handle(message: ToSession): void {
    switch (message.type) {
      case 'welcome':
        this.#afterCommit(message.index, () => this.#resume(message.round))
        break
      case 'answer':
        this.#afterCommit(message.index, () => {
          const { number, round, outcome, value } = message
          if (this.#pending.get(number)?.round !== round) return
          this.#settle(number, outcome, decodeValue(value, this.#actor.runtime))
        })
        break
      case 'DOWN': {
        const round = this.#nextRound()
        this.#actor.sendAfter(RECONNECT_MS, this.pid, { type: 'reconnect', round })
        break
      }
      case 'reconnect':
        if (message.round === this.#round) this.#connect()
        break
    }
  }

  /** Runs `work` once this instance has read that commit, and so every receipt up to it. */
  #afterCommit(index: number, work: () => void): void {
    if (this.#follower.hasRead(index)) work()
    else runAs(this.#actor, async () => (await this.#follower.reach(index)) && work())
  }

  /** Begins a new round with the current leader, if there is one. */
  #connect(): void {
    const actor = this.#actor
    const round = this.#nextRound()
    const leader = this.#app.leaders.holder(this.#name)?.pid
    this.#leader = leader
    if (leader === undefined) return
    this.#monitor = actor.monitor(leader)
    // The hello waits for the log's listing, or the instance could miss what `memberUp` broadcasts.
    this.#afterCommit(0, () => {
      const hello: ToHolder = { type: 'hello', from: actor.pid, round }
      if (round === this.#round) forceSend(actor, leader, hello)
    })
  }

  #nextRound(): number {
    if (this.#monitor !== undefined) this.#actor.demonitor(this.#monitor)
    this.#monitor = undefined
    this.#welcomed = false
    return ++this.#round
  }

  /** Sends again every call that has no receipt. A deferred reply was lost with its round. */
  #resume(round: number): void {
    if (round !== this.#round) return
    this.#welcomed = true
    for (const pending of this.#pending.values()) {
      if (pending.deferred) this.#giveUp(pending)
      else this.#send(pending)
    }
  }

  #send(pending: PendingCall): void {
    const { number, method, arg, caller } = pending
    const read = this.#follower.index
    const from = this.pid
    const call: ToHolder = { type: 'call', from, number, method, arg, cast: !caller, read }
    try {
      this.#actor.send(this.#leader as ProcessId, call)
      pending.round = this.#round
    } catch (error) {
      this.#settle(number, 'rejected', error)
    }
  }

  #settle(number: number, status: ReplyStatus, value: unknown): void {
    const pending = this.#pending.get(number)
    if (pending === undefined) return
    if (status === 'deferred') {
      pending.deferred = true
      return
    }
    this.#pending.delete(number)
    pending.cancelTimer?.()
    if (status === 'resolved') pending.caller?.resolve(value)
    else this.#reject(pending.caller, pending.method, value)
  }

  #reject(caller: Caller | undefined, method: string, error: unknown): void {
    const { runtime, pid, label } = this.#instance
    if (caller !== undefined) caller.reject(error)
    else runtime.log.warn({ pid, label, method, err: error }, 'a cast to the leader failed')
  }

  #giveUp({ number, method, round }: PendingCall): void {
    const what = `${quote(method)} of the leader ${quote(this.#name)}`
    const message =
      round > 0
        ? `the call of ${what} was sent but not answered; it may have been applied`
        : `${what} was not called: ${this.#whyNotSent()}`
    const code = round > 0 ? 'unknownOutcome' : 'noQuorum'
    this.#settle(number, 'rejected', new RookeryError(code, message))
  }

  #whyNotSent(): string {
    if (!this.#app.store.hasQuorum()) return 'this node reaches no majority'
    if (this.#leader === undefined) return 'the cluster has a majority, but no candidate leads'
    return `the cluster has a majority, but the leader on ${this.#leader.node} has not answered`
  }

  #abandon(reason: unknown): void {
    const instance = this.#instance
    const unseen = `${instance.pid} ended before it saw the call`
    for (const { caller, round } of this.#pending.values()) {
      caller?.reject(round > 0 ? exited(instance, reason) : new RookeryError('noproc', unseen))
    }
    this.#pending.clear()
  }
}
