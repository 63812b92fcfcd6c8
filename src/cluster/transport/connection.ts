// A socket to another node, from the end of its handshake until it closes.
//
// Each lane delivers its records in order and without a gap, or the connection closes. The control
// lane is read on arrival. The data lane is read from the run queue, a few records at a time like a
// mailbox, and credit is returned as it is read, which bounds the receive buffer. The worst that
// any input from the peer can do is close the connection.

import type { Runtime } from '../../actor/runtime.js'
import type { Task } from '../../actor/scheduling/scheduler.js'
import { damaged } from '../../codec/tokens.js'
import type { Socket, SocketHandlers } from '../../env/env.js'
import { printable } from '../../env/errors.js'
import type { Peer } from '../peers.js'
import type { Mesh } from './mesh.js'
import { ReceiveBuffer, type RecordHandler } from './receive-buffer.js'
import { SendBuffer, type SendLane } from './send-buffer.js'
import { CREDIT_BYTES, Frame, Kind } from './wire.js'

/** With this much unsent, a user's send throws. */
export const OVERLOAD_BYTES = 256 * 1024 * 1024
/** Signals, replies and channel messages are never refused. This much unsent disconnects. */
const DISCONNECT_BYTES = 2 * OVERLOAD_BYTES

const PING = Uint8Array.of(Frame.ping)

export class Connection implements SocketHandlers, RecordHandler, Task {
  readonly runtime: Runtime
  readonly peer: Peer
  readonly data: SendLane
  readonly control: SendLane
  open = true
  /** Whether the peer left gracefully. */
  left = false
  /** Set by each record sent on the data lane, and reset by the failure detector. */
  used = false
  /** When the first ack arrived, which proves that the peer has established the connection too. */
  confirmedAt: number | undefined = undefined
  // The layers above set these when the connection comes up.
  signals!: RecordHandler & { readonly awaited: boolean }
  toChannels!: (kind: number, id: number, name: unknown, value: unknown) => void
  /** The channels' remaining cleanup after a disconnect. It runs before any 'noconnection'. */
  readonly cleanupSteps: Iterable<void>[] = []
  readonly #socket: Socket
  readonly #mesh: Mesh
  readonly #sendBuffer: SendBuffer
  readonly #receivedData: ReceiveBuffer
  readonly #receivedControl: ReceiveBuffer
  #scheduled = false
  /** Why the socket closed, if it did so while received records were still unread. */
  #closeCause: string | undefined = undefined
  #writeHooks: (() => void)[] | undefined = undefined

  constructor(mesh: Mesh, socket: Socket, peer: Peer) {
    this.runtime = mesh.runtime
    this.#socket = socket
    this.peer = peer
    this.#mesh = mesh
    this.#sendBuffer = new SendBuffer(this.runtime, socket)
    this.data = this.#sendBuffer.data
    this.control = this.#sendBuffer.control
    this.#receivedData = new ReceiveBuffer(this.runtime)
    this.#receivedControl = new ReceiveBuffer(this.runtime)
    socket.attach(this)
  }

  /** Writes to the data lane. Throws if `value`, which errors call `name`, cannot be encoded. */
  send(kind: number, target: number, ref = 0, detail?: unknown, value?: unknown, name = ''): void {
    if (this.#writeHooks !== undefined) this.#runWriteHooks(this.#writeHooks)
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

  /** Runs `hook` once, just before the next record is written to the data lane. */
  beforeNext(hook: () => void): void {
    this.#writeHooks ??= []
    if (!this.#writeHooks.includes(hook)) this.#writeHooks.push(hook)
  }

  ping(): void {
    if (this.open) this.#socket.send(PING)
  }

  close(cause: string): void {
    if (!this.open) return
    this.#destroy()
    this.#mesh.closed(this, cause)
  }

  /** Closes now and reports it later, so any layer may call this in the middle of an update. */
  closeDeferred(cause: string): void {
    if (!this.open) return
    this.#destroy()
    this.runtime.log.warn({ peer: this.peer.name }, `dropped a connection: ${cause}`)
    this.runtime.scheduler.defer(() => this.#mesh.closed(this, cause))
  }

  message(frame: Uint8Array): void {
    try {
      if (this.open) this.#handleFrame(frame)
    } catch (error) {
      this.#protocolError(error)
    }
  }

  drained(): void {
    if (this.open) this.#sendBuffer.pump()
  }

  closed(cause: string, damaged?: boolean): void {
    if (damaged && this.open) this.#protocolError(new Error(cause))
    else if (this.#scheduled) this.#closeCause = cause
    else this.close(cause)
  }

  receive(kind: number, target: number, ref: number, detail: unknown, value: unknown): void {
    if (kind < Kind.open) this.signals.receive(kind, target, ref, detail, value)
    else if (kind !== Kind.leave) this.toChannels(kind, target, detail, value)
    else {
      this.left = true
      this.close('the node has stopped')
    }
  }

  run(budget: number): number {
    const count = this.#read(this.#receivedData, budget)
    if (count === budget) this.runtime.scheduler.schedule(this)
    else if (this.#closeCause !== undefined) this.close(this.#closeCause)
    else this.#scheduled = false
    const buffer = this.#receivedData
    for (; this.open && buffer.consumed >= CREDIT_BYTES; buffer.consumed -= CREDIT_BYTES) {
      this.#sendBuffer.giveCredit()
    }
    return count || 1
  }

  #destroy(): void {
    this.open = false
    this.#socket.destroy()
    this.#sendBuffer.discard()
  }

  #runWriteHooks(hooks: (() => void)[]): void {
    this.#writeHooks = undefined
    for (const hook of hooks) hook()
  }

  #written(lane: SendLane): void {
    this.#sendBuffer.written(lane)
    if (lane.unsent > DISCONNECT_BYTES)
      this.closeDeferred('the node does not take what is sent to it')
  }

  #handleFrame(frame: Uint8Array): void {
    switch (frame[0]) {
      case Frame.data:
      case Frame.data + 1:
        this.#sendBuffer.received()
        this.#receivedData.add(frame)
        if (!this.#scheduled) this.runtime.scheduler.schedule(this)
        this.#scheduled = true
        break
      case Frame.control:
      case Frame.control + 1:
        this.#sendBuffer.received()
        this.#receivedControl.add(frame)
        this.#read(this.#receivedControl, Number.POSITIVE_INFINITY)
        break
      case Frame.ping:
        this.#sendBuffer.pong()
        break
      case Frame.credit:
        this.#sendBuffer.credited()
        this.#mesh.acked(this)
        break
      case Frame.pong:
        this.#mesh.acked(this)
        break
      default:
        throw damaged('a known type of frame')
    }
  }

  /** Delivers up to `budget` records, and returns how many it did. */
  #read(buffer: ReceiveBuffer, budget: number): number {
    let count = 0
    try {
      while (count < budget && this.open && buffer.deliver(this)) count++
    } catch (error) {
      this.#protocolError(error)
    }
    return count
  }

  #protocolError(error: unknown): void {
    const cause = printable(String((error as Error | undefined)?.message).slice(0, 200))
    const fields = { peer: this.peer.name, err: error }
    this.runtime.log.warn(fields, `dropped a connection over what it sent: ${cause}`)
    this.close(cause)
  }
}
