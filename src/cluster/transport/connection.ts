// One socket to another node, from the end of its handshake until it closes.
//
// Each lane delivers its records in order and without a gap, or the connection closes. Control is
// read as it arrives. Data is read in the run queue, a few records at a time like any mailbox, and
// credit goes back as it is read, which bounds what can wait here. Whatever the other end sends
// can at worst close the connection.

import type { Runtime } from '../../actor/runtime.js'
import type { Task } from '../../actor/scheduling/scheduler.js'
import { damaged } from '../../codec/tokens.js'
import type { Socket, SocketHandlers } from '../../env/env.js'
import { printable } from '../../env/errors.js'
import type { Peer } from '../peers.js'
import { Inbox, type Recipient } from './receive-buffer.js'
import { Outbox, type OutLane } from './send-buffer.js'
import { CREDIT_BYTES, Frame, Kind } from './wire.js'

/** With this much unsent, a user's send throws. */
export const OVERLOAD_BYTES = 256 * 1024 * 1024
/** Signals, replies and protocols cannot be refused. With this much unsent, the connection goes. */
const HOPELESS_BYTES = 2 * OVERLOAD_BYTES

const PING = Uint8Array.of(Frame.ping)

export interface ConnectionEvents {
  /** The peer has shown that traffic flows both ways. */
  answered(connection: Connection): void
  /** Once. No record is delivered after it. */
  closed(connection: Connection, cause: string): void
}

export class Connection implements SocketHandlers, Recipient, Task {
  readonly peer: Peer
  readonly data: OutLane
  readonly control: OutLane
  open = true
  /** Whether the peer said that it stops. */
  left = false
  /** Set by each record on the data lane. Whoever wants to know resets it. */
  used = false
  // The layers above set these when the connection comes up.
  signals!: Recipient & { readonly awaited: boolean }
  channels!: Recipient
  /** What the channels have yet to clear up once it is down. Processes hear of the loss after it. */
  readonly remains: Iterable<void>[] = []
  readonly #runtime: Runtime
  readonly #socket: Socket
  readonly #events: ConnectionEvents
  readonly #outbox: Outbox
  readonly #dataInbox: Inbox
  readonly #controlInbox: Inbox
  #scheduled = false
  /** Why the socket closed, while what came before that is still being read. */
  #hungUp: string | undefined = undefined
  #preludes: (() => void)[] | undefined = undefined

  constructor(runtime: Runtime, socket: Socket, peer: Peer, events: ConnectionEvents) {
    this.#runtime = runtime
    this.#socket = socket
    this.peer = peer
    this.#events = events
    this.#outbox = new Outbox(runtime, socket)
    this.data = this.#outbox.data
    this.control = this.#outbox.control
    this.#dataInbox = new Inbox(runtime)
    this.#controlInbox = new Inbox(runtime)
    socket.attach(this)
  }

  /** Writes to the data lane. Throws, and sends nothing, if `value` (called `name`) cannot travel. */
  send(kind: number, target: number, ref = 0, detail?: unknown, value?: unknown, name = ''): void {
    if (this.#preludes !== undefined) this.#runPreludes(this.#preludes)
    if (!this.open) return
    this.used = true
    this.data.writer.record(kind, target, ref, detail, value, name)
    this.#written(this.data)
  }

  sendControl(kind: number, target: number, detail?: unknown, value?: unknown): void {
    if (!this.open) return
    this.control.writer.record(kind, target, 0, detail, value, 'message')
    this.#written(this.control)
  }

  /** Runs `prelude` once, just before the next record is written to the data lane. */
  beforeNext(prelude: () => void): void {
    this.#preludes ??= []
    if (!this.#preludes.includes(prelude)) this.#preludes.push(prelude)
  }

  ping(): void {
    if (this.open) this.#socket.send(PING)
  }

  close(cause: string): void {
    if (!this.open) return
    this.#shut()
    this.#events.closed(this, cause)
  }

  /** Closes, but not within this call, which may come from the midst of any layer's work. */
  abandon(cause: string): void {
    if (!this.open) return
    this.#shut()
    this.#runtime.log.warn({ peer: this.peer.name }, `dropped a connection: ${cause}`)
    this.#runtime.scheduler.defer(() => this.#events.closed(this, cause))
  }

  message(frame: Uint8Array): void {
    if (!this.open) return
    try {
      this.#take(frame)
    } catch (error) {
      this.#blame(error)
    }
  }

  drained(): void {
    if (this.open) this.#outbox.pump()
  }

  closed(cause: string, damaged?: boolean): void {
    if (damaged && this.open) this.#blame(new Error(cause))
    else if (this.#scheduled) this.#hungUp = cause
    else this.close(cause)
  }

  receive(kind: number, target: number, ref: number, detail: unknown, value: unknown): void {
    if (kind < Kind.open) this.signals.receive(kind, target, ref, detail, value)
    else if (kind !== Kind.leave) this.channels.receive(kind, target, ref, detail, value)
    else {
      this.left = true
      this.close('the node has stopped')
    }
  }

  run(budget: number): number {
    const count = this.#readData(budget)
    if (count === budget) this.#runtime.scheduler.schedule(this)
    else if (this.#hungUp !== undefined) this.close(this.#hungUp)
    else this.#scheduled = false
    const inbox = this.#dataInbox
    for (; this.open && inbox.consumed >= CREDIT_BYTES; inbox.consumed -= CREDIT_BYTES) {
      this.#outbox.giveCredit()
    }
    return count || 1
  }

  #shut(): void {
    this.open = false
    this.#socket.destroy()
    this.#outbox.discard()
  }

  #runPreludes(preludes: (() => void)[]): void {
    this.#preludes = undefined
    for (const prelude of preludes) prelude()
  }

  #written(lane: OutLane): void {
    this.#outbox.written(lane)
    if (lane.unsent > HOPELESS_BYTES) this.abandon('the node does not take what is sent to it')
  }

  #take(frame: Uint8Array): void {
    switch (frame[0]) {
      case Frame.data:
      case Frame.data + 1:
        this.#outbox.heard()
        this.#dataInbox.add(frame)
        if (!this.#scheduled) this.#runtime.scheduler.schedule(this)
        this.#scheduled = true
        break
      case Frame.control:
      case Frame.control + 1:
        this.#outbox.heard()
        this.#controlInbox.add(frame)
        this.#read(this.#controlInbox, Number.POSITIVE_INFINITY)
        break
      case Frame.ping:
        this.#outbox.pong()
        break
      case Frame.credit:
        this.#outbox.credited()
        this.#events.answered(this)
        break
      case Frame.pong:
        this.#events.answered(this)
        break
      default:
        throw damaged('a known type of frame')
    }
  }

  #readData(budget: number): number {
    try {
      return this.#read(this.#dataInbox, budget)
    } catch (error) {
      this.#blame(error)
      return 0
    }
  }

  #read(inbox: Inbox, budget: number): number {
    let count = 0
    while (count < budget && this.open && inbox.deliver(this)) count++
    return count
  }

  #blame(error: unknown): void {
    const cause = printable(String((error as Error | undefined)?.message).slice(0, 200))
    const fields = { peer: this.peer.name, err: error }
    this.#runtime.log.warn(fields, `dropped a connection over what it sent: ${cause}`)
    this.close(cause)
  }
}
