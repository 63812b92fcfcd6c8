// Carries an instance's calls to the leader, across any change of leader, and has each applied at
// most once.
//
// A call that changes anything is answered by its receipt in the log, which this instance reads
// itself. When a round breaks off, the courier greets the next leader (or the same one), who says
// how far the log goes. Once the instance has read that far, a call without a receipt was never
// applied and never will be, so it is sent again.

import { type Monitor, RookeryError } from '../../api.js'
import {
  type Actor,
  type AppContext,
  appContext,
  type Caller,
  createLinkedChild,
  decodeValue,
  encodeValue,
  exited,
  forceSend,
  type ProcessId,
  quote,
  type Request,
  type Timer,
} from '../../kit/index.js'
import type { Receipt } from './dedup-table.js'
import type { Replica } from './log/follower.js'
import type { Answer, Call, Down, Hello, Outcome, Welcome } from './messages.js'

const MOST_PENDING = 1_000_000
const GREET_AGAIN_MS = 50

interface Pending {
  readonly number: number
  readonly method: string
  readonly arg: Uint8Array
  readonly caller: Caller | undefined
  /** The round in which it was last sent; 0 if it never was. */
  round: number
  /** It was applied, and the leader owes its answer. */
  deferred: boolean
  timer: Timer | undefined
}

type Message = Welcome | Answer | Down | { readonly type: 'greet'; readonly round: number }

export class Courier {
  readonly #instance: Actor
  readonly #actor: Actor
  readonly #name: string
  readonly #replica: Replica
  readonly #app: AppContext
  readonly #pending = new Map<number, Pending>()
  #callsMade = 0
  #round = 0
  #seat: ProcessId | undefined = undefined
  #monitor: Monitor | undefined = undefined
  #welcomed = false

  constructor(instance: Actor, name: string, replica: Replica) {
    this.#instance = instance
    this.#actor = createLinkedChild(instance, 'courier')
    this.#name = name
    this.#replica = replica
    this.#app = appContext(instance.runtime)
    const endObserving = this.#app.leaders.observe((key, claim) => {
      if (key === name && claim?.pid !== this.#seat) this.#greet()
    })
    instance.addExitHook({
      onExit: (reason) => {
        endObserving()
        this.#abandon(reason)
      },
    })
    const actor = this.#actor
    actor.addExitHook({ onExit: (reason) => instance.end(reason) })
    actor.begin(async () => {
      for (;;) this.#handle((await actor.receive()) as Message)
    })
    this.#greet()
  }

  get pid(): ProcessId {
    return this.#actor.pid
  }

  submit({ method, arg, caller }: Request): void {
    const { runtime } = this.#instance
    const number = ++this.#callsMade
    let bytes: Uint8Array
    try {
      if (this.#pending.size >= MOST_PENDING) {
        const message = `${MOST_PENDING} calls are waiting for the leader ${quote(this.#name)}`
        throw new RookeryError('overloaded', message)
      }
      bytes = encodeValue(arg, 'arg')
    } catch (error) {
      runtime.scheduler.defer(() => this.#refuse(caller, method, error))
      return
    }
    const pending: Pending = {
      number,
      method,
      arg: bytes,
      caller,
      round: 0,
      deferred: false,
      timer: undefined,
    }
    const ring = (): void => this.#giveUp(pending)
    const { failoverMs } = this.#app
    if (caller?.extendTimeout === undefined)
      pending.timer = runtime.timers.after(failoverMs, { fire: ring }, false)
    else caller.extendTimeout(failoverMs, ring, () => this.#pending.delete(number))
    this.#pending.set(number, pending)
    if (this.#welcomed) this.#send(pending)
  }

  receipt([courier, number, outcome, value]: Receipt): void {
    if (courier === this.#actor.pid) this.#settle(number, outcome, value)
  }

  /** Receipts were missed, so nobody can tell any more what became of the calls that were sent. */
  lostTrack(): void {
    for (const pending of this.#pending.values()) if (pending.round > 0) this.#giveUp(pending)
    this.#greet()
  }

  #handle(message: Message): void {
    switch (message.type) {
      case 'welcome':
        this.#replica.reach(message.index, () => this.#resume(message.round))
        break
      case 'answer':
        this.#replica.reach(message.index, () => {
          const { number, round, outcome, value } = message
          if (this.#pending.get(number)?.round !== round) return
          this.#settle(number, outcome, decodeValue(value, this.#actor.runtime))
        })
        break
      case 'DOWN':
        this.#breakOff()
        break
      case 'greet':
        if (message.round === this.#round) this.#greet()
        break
    }
  }

  #greet(): void {
    const actor = this.#actor
    const round = this.#nextRound()
    const seat = this.#app.leaders.holder(this.#name)?.pid
    this.#seat = seat
    if (seat === undefined) return
    this.#monitor = actor.monitor(seat)
    // Not before the log has been read, so that the instance hears what `memberUp` broadcasts.
    this.#replica.reach(0, () => {
      const hello: Hello = { type: 'hello', from: actor.pid, round }
      if (round === this.#round) forceSend(actor, seat, hello)
    })
  }

  #breakOff(): void {
    const round = this.#nextRound()
    this.#actor.sendAfter(GREET_AGAIN_MS, this.#actor.pid, { type: 'greet', round })
  }

  #nextRound(): number {
    if (this.#monitor !== undefined) this.#actor.demonitor(this.#monitor)
    this.#monitor = undefined
    this.#welcomed = false
    return ++this.#round
  }

  #resume(round: number): void {
    if (round !== this.#round) return
    this.#welcomed = true
    for (const pending of this.#pending.values()) {
      if (pending.deferred) this.#giveUp(pending)
      else this.#send(pending)
    }
  }

  #send(pending: Pending): void {
    const { number, method, arg, caller } = pending
    const read = this.#replica.index
    const call: Call = { type: 'call', from: this.pid, number, method, arg, cast: !caller, read }
    try {
      this.#actor.send(this.#seat as ProcessId, call)
      pending.round = this.#round
    } catch (error) {
      this.#settle(number, 'rejected', error)
    }
  }

  #settle(number: number, outcome: Outcome, value: unknown): void {
    const pending = this.#pending.get(number)
    if (pending === undefined) return
    if (outcome === 'deferred') {
      pending.deferred = true
      return
    }
    this.#pending.delete(number)
    if (pending.timer !== undefined) this.#actor.runtime.timers.cancel(pending.timer)
    if (outcome === 'resolved') pending.caller?.resolve(value)
    else this.#refuse(pending.caller, pending.method, value)
  }

  #refuse(caller: Caller | undefined, method: string, error: unknown): void {
    const { runtime, pid, label } = this.#instance
    if (caller !== undefined) caller.reject(error)
    else runtime.log.warn({ pid, label, method, err: error }, 'a cast to the leader failed')
  }

  #giveUp(pending: Pending): void {
    this.#settle(pending.number, 'rejected', this.#verdict(pending))
  }

  #verdict({ method, round }: Pending): RookeryError {
    const what = `${quote(method)} of the leader ${quote(this.#name)}`
    if (round > 0) {
      const message = `the call of ${what} was sent but not answered; it may have been applied`
      return new RookeryError('unknownOutcome', message)
    }
    return new RookeryError('noQuorum', `${what} was not called: ${this.#obstacle()}`)
  }

  #obstacle(): string {
    if (!this.#app.store.hasQuorum()) return 'this node reaches no majority'
    if (this.#seat === undefined) return 'the cluster has a majority, but no candidate leads'
    return `the cluster has a majority, but the leader on ${this.#seat.node} has not answered`
  }

  #abandon(reason: unknown): void {
    const instance = this.#instance
    for (const { caller, round, timer } of this.#pending.values()) {
      if (timer !== undefined) instance.runtime.timers.cancel(timer)
      if (round > 0) caller?.reject(exited(instance, reason))
      else
        caller?.reject(new RookeryError('noproc', `${instance.pid} ended before it saw the call`))
    }
    this.#pending.clear()
  }
}
