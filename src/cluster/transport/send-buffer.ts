// What a connection has yet to send. Records gather in a batch until the turn ends or the batch is
// full. Frames reach the socket only while it is nearly empty, control first; data also waits for
// credit. So control is never behind more than one window of data.
//
// While the two ends take turns with single records, as a call and its reply do, there is nothing
// to gather, and the next record leaves as soon as the run queue has come round.

import { Queue } from '../../actor/collections/queue.js'
import type { Runtime } from '../../actor/runtime.js'
import type { Task } from '../../actor/scheduling/scheduler.js'
import { BATCH_BYTES } from '../../codec/value-writer.js'
import type { Socket } from '../../env/env.js'
import { RecordWriter } from './record-writer.js'
import { CREDIT_BYTES, Frame, PIECE_BYTES, WINDOW_BYTES } from './wire.js'

const SOCKET_BYTES = 256 * 1024
/** `drain` waits while a lane holds this much. */
const ROOMY_BYTES = 1024 * 1024

const PONG = Uint8Array.of(Frame.pong)
const CREDIT = Uint8Array.of(Frame.credit)

export class OutLane {
  readonly writer = new RecordWriter()
  /** In frames that are not yet with the socket. */
  unsent = 0
  readonly #type: number
  readonly #frames = new Queue<Uint8Array>()
  readonly #drainers = new Set<() => void>()

  constructor(type: number) {
    this.#type = type
  }

  get hasRoom(): boolean {
    return this.unsent < ROOMY_BYTES
  }

  /** Returns how to stop waiting. */
  awaitRoom(resume: () => void): () => void {
    this.#drainers.add(resume)
    return () => this.#drainers.delete(resume)
  }

  seal(): void {
    if (this.writer.size === 0) return
    let rest = this.writer.take()
    for (; rest.length > PIECE_BYTES; rest = rest.subarray(PIECE_BYTES)) {
      this.#add(this.#type + 1, rest.subarray(0, PIECE_BYTES))
    }
    this.#add(this.#type, rest)
  }

  nextFrame(): Uint8Array {
    const frame = this.#frames.shift() as Uint8Array
    this.unsent -= frame.length
    return frame
  }

  releaseDrainers(): void {
    if (this.#drainers.size === 0 || !this.hasRoom) return
    for (const resume of this.#drainers) resume()
    this.#drainers.clear()
  }

  discard(): void {
    this.seal()
    while (this.unsent > 0) this.nextFrame()
    this.releaseDrainers()
  }

  #add(type: number, piece: Uint8Array): void {
    const frame = Buffer.allocUnsafe(piece.length + 1)
    frame[0] = type
    frame.set(piece, 1)
    this.#frames.push(frame)
    this.unsent += frame.length
  }
}

export class Outbox implements Task {
  readonly data = new OutLane(Frame.data)
  readonly control = new OutLane(Frame.control)
  readonly #runtime: Runtime
  readonly #socket: Socket
  #credit = WINDOW_BYTES
  #flushDue = false
  #recordsSinceHeard = 0
  #takingTurns = false
  // Counted and not queued, so a peer that asks for them and reads nothing costs no memory.
  #pongDue = false
  #creditsDue = 0

  constructor(runtime: Runtime, socket: Socket) {
    this.#runtime = runtime
    this.#socket = socket
  }

  /** To be called after each record. */
  written(lane: OutLane): void {
    const prompt = ++this.#recordsSinceHeard === 1 && this.#takingTurns
    if (lane.writer.size >= BATCH_BYTES) {
      lane.seal()
      this.pump()
    } else if (!this.#flushDue) {
      this.#flushDue = true
      if (prompt) this.#runtime.scheduler.schedule(this)
      else this.#runtime.env.clock.setImmediate(this.#flush)
    }
  }

  /** To be called when records arrive. */
  heard(): void {
    this.#takingTurns = this.#recordsSinceHeard <= 1
    this.#recordsSinceHeard = 0
  }

  pong(): void {
    this.#pongDue = true
    this.pump()
  }

  giveCredit(): void {
    this.#creditsDue++
    this.pump()
  }

  credited(): void {
    this.#credit += CREDIT_BYTES
    this.pump()
  }

  pump(): void {
    const { data, control } = this
    const socket = this.#socket
    while (this.#hasFrame() && socket.unsent < SOCKET_BYTES) socket.send(this.#nextFrame())
    control.releaseDrainers()
    data.releaseDrainers()
  }

  discard(): void {
    this.#pongDue = false
    this.#creditsDue = 0
    this.control.discard()
    this.data.discard()
  }

  run(): number {
    this.#flush()
    return 1
  }

  #hasFrame(): boolean {
    if (this.#pongDue || this.#creditsDue > 0 || this.control.unsent > 0) return true
    return this.data.unsent > 0 && this.#credit > 0
  }

  #nextFrame(): Uint8Array {
    if (this.#pongDue) {
      this.#pongDue = false
      return PONG
    }
    if (this.#creditsDue > 0) {
      this.#creditsDue--
      return CREDIT
    }
    if (this.control.unsent > 0) return this.control.nextFrame()
    const frame = this.data.nextFrame()
    this.#credit -= frame.length
    return frame
  }

  readonly #flush = (): void => {
    this.#flushDue = false
    this.control.seal()
    this.data.seal()
    this.pump()
  }
}
