// The send side of a connection. Records are batched until the tick ends or the batch is full.
// Frames go to the socket only while its buffer is nearly empty, control frames first, and data
// frames also need credit. So a control frame waits behind at most one window of data.
//
// In ping-pong traffic, such as a call and its reply, there is nothing to batch. The next record is
// then flushed from the run queue, without waiting for the end of the tick.

import { Queue } from '../../actor/collections/queue.js'
import type { Runtime } from '../../actor/runtime.js'
import { coalesce } from '../../actor/scheduling/coalesce.js'
import { BATCH_BYTES } from '../../codec/value-writer.js'
import type { Socket } from '../../env/env.js'
import { RecordWriter } from './record-writer.js'
import { CREDIT_BYTES, FRAGMENT_BYTES, Frame, WINDOW_BYTES } from './wire.js'

const SOCKET_HIGH_WATER_BYTES = 256 * 1024
/** `drain` waits while a lane has this much unsent. */
const HIGH_WATER_BYTES = 1024 * 1024

const PONG = Uint8Array.of(Frame.pong)
const CREDIT = Uint8Array.of(Frame.credit)

export class SendLane {
  readonly writer = new RecordWriter()
  /** The bytes of the frames that have not been given to the socket. */
  unsent = 0
  readonly #type: number
  readonly #frames = new Queue<Uint8Array>()
  readonly #drainWaiters = new Set<() => void>()

  constructor(type: number) {
    this.#type = type
  }

  get hasRoom(): boolean {
    return this.unsent < HIGH_WATER_BYTES
  }

  /** Returns a function that cancels the wait. */
  awaitRoom(resume: () => void): () => void {
    this.#drainWaiters.add(resume)
    return () => this.#drainWaiters.delete(resume)
  }

  /** Ends the current batch, and queues it as frames. */
  seal(): void {
    if (this.writer.size === 0) return
    let rest = this.writer.take()
    for (; rest.length > FRAGMENT_BYTES; rest = rest.subarray(FRAGMENT_BYTES)) {
      this.#add(this.#type + 1, rest.subarray(0, FRAGMENT_BYTES))
    }
    this.#add(this.#type, rest)
  }

  nextFrame(): Uint8Array {
    const frame = this.#frames.shift() as Uint8Array
    this.unsent -= frame.length
    return frame
  }

  wakeDrainWaiters(): void {
    if (this.#drainWaiters.size === 0 || !this.hasRoom) return
    for (const resume of this.#drainWaiters) resume()
    this.#drainWaiters.clear()
  }

  discard(): void {
    this.seal()
    while (this.unsent > 0) this.nextFrame()
    this.wakeDrainWaiters()
  }

  #add(type: number, fragment: Uint8Array): void {
    const frame = Buffer.allocUnsafe(fragment.length + 1)
    frame[0] = type
    frame.set(fragment, 1)
    this.#frames.push(frame)
    this.unsent += frame.length
  }
}

export class SendBuffer {
  readonly data = new SendLane(Frame.data)
  readonly control = new SendLane(Frame.control)
  readonly #socket: Socket
  readonly #flushSoon: () => void
  #credit = WINDOW_BYTES
  #sentSinceReceive = 0
  #pingPong = false
  // Pongs and credits are counted and not queued, so a peer that never reads costs no memory.
  #pongDue = false
  #creditsDue = 0

  constructor(runtime: Runtime, socket: Socket) {
    this.#socket = socket
    const schedule = (flush: () => void): void => {
      if (this.#pingPong && this.#sentSinceReceive === 1) runtime.scheduler.defer(flush)
      else runtime.env.clock.setImmediate(flush)
    }
    this.#flushSoon = coalesce(schedule, () => {
      this.control.seal()
      this.data.seal()
      this.pump()
    })
  }

  /** Call after writing a record to `lane`. Seals a full batch now, or else schedules a flush. */
  written(lane: SendLane): void {
    this.#sentSinceReceive++
    if (lane.writer.size >= BATCH_BYTES) {
      lane.seal()
      this.pump()
    } else this.#flushSoon()
  }

  /** Call when records arrive. Detects ping-pong traffic: at most one record sent per receive. */
  received(): void {
    this.#pingPong = this.#sentSinceReceive <= 1
    this.#sentSinceReceive = 0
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
    const socket = this.#socket
    while (this.#hasFrame() && socket.unsent < SOCKET_HIGH_WATER_BYTES)
      socket.send(this.#nextFrame())
    this.control.wakeDrainWaiters()
    this.data.wakeDrainWaiters()
  }

  discard(): void {
    this.#pongDue = false
    this.#creditsDue = 0
    this.control.discard()
    this.data.discard()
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
}
