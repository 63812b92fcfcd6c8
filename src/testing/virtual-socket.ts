// One end of a simulated connection, which behaves as TCP does: what was sent arrives in order,
// waits for as long as the way is cut, and is lost only from some point on, with the connection.

import { Queue } from '../actor/collections/queue.js'
import type { Socket, SocketHandlers } from '../env/env.js'
import type { NodeNetwork, VirtualNetwork } from './virtual-network.js'

/** What the two kernels take off a sender's hands while the receiver is not reading. */
const WINDOW_BYTES = 1024 * 1024

interface Packet {
  readonly arrival: number
  /** Text is the end of the connection, with its cause. */
  readonly content: Uint8Array | string
}

export class VirtualSocket implements Socket {
  readonly remote: string
  readonly station: NodeNetwork
  other!: VirtualSocket
  readonly #network: VirtualNetwork
  #handlers: SocketHandlers | undefined = undefined
  /** On its way to this end. */
  readonly #incoming = new Queue<Packet>()
  #incomingBytes = 0
  /** Whether `receive` is planned, or waits for the way to open. */
  #receiving = false
  #ending = false
  #closedBy: string | undefined = undefined
  /** Its machine lost power, so the other end has not been told. */
  #vanished = false

  constructor(network: VirtualNetwork, station: NodeNetwork, remote: string) {
    this.#network = network
    this.station = station
    this.remote = remote
    station.sockets.add(this)
  }

  get unsent(): number {
    return Math.max(0, this.other.#incomingBytes - WINDOW_BYTES)
  }

  attach(handlers: SocketHandlers): void {
    const first = this.#handlers === undefined
    this.#handlers = handlers
    if (first && this.#closedBy !== undefined) this.#announceClose()
    this.#planReceive()
  }

  send(bytes: Uint8Array): void {
    if (!this.#ending && this.#closedBy === undefined) this.other.#expect(bytes)
  }

  end(): void {
    if (this.#ending || this.#closedBy !== undefined) return
    this.#ending = true
    this.other.#expect('the other end closed the connection')
    if (this.unsent === 0) this.#close('this end closed the connection')
  }

  destroy(): void {
    this.abort('the other end closed the connection', 'this end closed the connection')
  }

  /** Closes this end now. The other learns of it after some of what was sent. */
  abort(told: string, cause: string): void {
    if (this.#closedBy !== undefined) return
    this.other.#loseSome()
    this.other.#expect(told)
    this.#close(cause)
  }

  /** A power cut. */
  vanish(): void {
    this.#vanished = true
    this.other.#loseSome()
    this.#close('the power was cut')
  }

  #expect(content: Uint8Array | string): void {
    if (this.#closedBy !== undefined && !this.#vanished) return
    this.#incoming.push({ arrival: this.#network.arrival(), content })
    if (typeof content !== 'string') this.#incomingBytes += content.length
    this.#planReceive()
  }

  #loseSome(): void {
    const incoming = this.#incoming
    const network = this.#network
    const open = network.carries(this.other.station, this.station)
    const packets = Array.from({ length: incoming.length }, () => incoming.shift() as Packet)
    this.#incomingBytes = 0
    for (const packet of packets.slice(0, open ? network.dice.between(0, packets.length) : 0)) {
      incoming.push(packet)
      if (typeof packet.content !== 'string') this.#incomingBytes += packet.content.length
    }
  }

  #planReceive(): void {
    if (this.#receiving || this.#incoming.length === 0) return
    if (this.#handlers === undefined && !this.#vanished) return
    this.#receiving = true
    const { arrival } = this.#incoming.at(0) as Packet
    this.station.clock.after(arrival - this.#network.world.timeline.now, this.#receive)
  }

  readonly #receive = (): void => {
    const { other, station } = this
    const network = this.#network
    if (!network.carries(other.station, station)) {
      network.whenChanged(station, this.#receive)
      return
    }
    this.#receiving = false
    const content = this.#incoming.shift()?.content
    if (content === undefined) return
    if (this.#vanished) {
      this.#vanished = false
      this.#forget()
      other.#expect('the connection was reset')
    } else if (typeof content === 'string') this.#close(content)
    else {
      this.#relieve(content.length)
      this.#planReceive()
      network.world.trace.mixBytes(content)
      this.#handlers?.message(Buffer.from(content))
    }
  }

  #relieve(bytes: number): void {
    const backedUp = this.other.unsent > 0
    this.#incomingBytes -= bytes
    if (backedUp) this.other.station.clock.setImmediate(this.other.#drained)
  }

  readonly #drained = (): void => {
    if (this.#closedBy !== undefined) return
    if (this.#ending && this.unsent === 0) this.#close('this end closed the connection')
    else this.#handlers?.drained()
  }

  #forget(): void {
    while (this.#incoming.length > 0) this.#incoming.shift()
    this.#relieve(this.#incomingBytes)
  }

  #close(cause: string): void {
    if (this.#closedBy !== undefined) return
    this.#closedBy = cause
    this.station.sockets.delete(this)
    if (!this.#vanished) this.#forget()
    if (this.#handlers !== undefined) this.#announceClose()
  }

  #announceClose(): void {
    const { station } = this
    station.clock.setImmediate(() => {
      if (station.running) this.#handlers?.closed(this.#closedBy as string)
    })
  }
}
