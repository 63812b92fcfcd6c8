// What a connection has yet to send. Records gather in a batch until the turn ends or the batch is
// full. Batches reach the socket in pieces, control first, and only while the socket is nearly
// empty; data also waits for credit. So control is never behind more than one window of data.

import { Queue } from '../actor/queue.js'
import type { Clock, Socket } from '../env/env.js'
import { BATCH_BYTES, ValueWriter } from './value-writer.js'
import { CREDIT_BYTES, Frame, PIECE_BYTES, WINDOW_BYTES } from './wire.js'

const SOCKET_BYTES = 256 * 1024
/** `drain` waits while a lane holds this much. */
const ROOMY_BYTES = 1024 * 1024

export class OutLane {
  readonly writer = new ValueWriter()
  /** In batches that are packed and not yet with the socket. */
  unsent = 0
  private readonly frame: number
  private readonly batches = new Queue<Uint8Array>()
  private offset = 0
  private readonly drainers = new Set<() => void>()

  constructor(frame: number) {
    this.frame = frame
  }

  get hasRoom(): boolean {
    return this.unsent < ROOMY_BYTES
  }

  /** Returns how to stop waiting. */
  awaitRoom(resume: () => void): () => void {
    this.drainers.add(resume)
    return () => this.drainers.delete(resume)
  }

  seal(): void {
    if (this.writer.size === 0) return
    const packed = this.writer.take()
    // It shares a buffer with the batches of other connections. In a backlog it would keep them all.
    const batch = this.hasRoom ? packed : new Uint8Array(packed)
    this.batches.push(batch)
    this.unsent += batch.length
  }

  nextFrame(): Uint8Array {
    const batch = this.batches.at(0)
    const length = Math.min(batch.length - this.offset, PIECE_BYTES)
    const frame = Buffer.allocUnsafe(length + 1)
    frame.set(
      length === batch.length ? batch : batch.subarray(this.offset, this.offset + length),
      1,
    )
    this.unsent -= length
    this.offset += length
    frame[0] = this.offset < batch.length ? this.frame + 1 : this.frame
    if (this.offset === batch.length) {
      this.batches.shift()
      this.offset = 0
    }
    return frame
  }

  releaseDrainers(): void {
    if (this.drainers.size === 0 || !this.hasRoom) return
    for (const resume of this.drainers) resume()
    this.drainers.clear()
  }

  discard(): void {
    this.seal()
    while (this.batches.length > 0) this.batches.shift()
    this.unsent = 0
    this.releaseDrainers()
  }
}

export class Outbox {
  readonly data = new OutLane(Frame.data)
  readonly control = new OutLane(Frame.control)
  private readonly socket: Socket
  private readonly clock: Clock
  private credit = WINDOW_BYTES
  private flushDue = false

  constructor(socket: Socket, clock: Clock) {
    this.socket = socket
    this.clock = clock
  }

  /** To be called after each record. */
  written(lane: OutLane): void {
    if (lane.writer.size >= BATCH_BYTES) {
      lane.seal()
      this.pump()
    } else if (!this.flushDue) {
      this.flushDue = true
      this.clock.nextTurn(this.flush)
    }
  }

  credited(): void {
    this.credit += CREDIT_BYTES
    this.pump()
  }

  pump(): void {
    const { socket, data, control } = this
    while (control.unsent > 0 && socket.unsent < SOCKET_BYTES) socket.send(control.nextFrame())
    while (data.unsent > 0 && this.credit > 0 && socket.unsent < SOCKET_BYTES) {
      const frame = data.nextFrame()
      this.credit -= frame.length
      socket.send(frame)
    }
    control.releaseDrainers()
    data.releaseDrainers()
  }

  discard(): void {
    this.control.discard()
    this.data.discard()
  }

  private readonly flush = (): void => {
    this.flushDue = false
    this.control.seal()
    this.data.seal()
    this.pump()
  }
}
