// One end of a simulated TCP connection. Data arrives in order, and waits while the route is cut.
// Only a suffix of it can be lost, and only with the connection.

import { Queue } from '../actor/collections/queue.js'
import type { Socket, SocketHandlers } from '../env/env.js'
import type { NodeNetwork } from './virtual-network.js'

/** How much the kernel buffers of both ends hold while the receiver is not reading. */
const WINDOW_BYTES = 1024 * 1024

interface Packet {
  readonly arrival: number
  /** A string closes the connection, and is the cause. */
  readonly content: Uint8Array | string
}

export class VirtualSocket implements Socket {
  readonly remote: string
  readonly nodeNetwork: NodeNetwork
  other!: VirtualSocket
  #handlers: SocketHandlers | undefined = undefined
  /** The packets in flight to this end. */
  readonly #incoming = new Queue<Packet>()
  #incomingBytes = 0
  /** Whether `#receive` is scheduled, or is waiting for the route to open. */
  #receiving = false
  #ending = false
  #closedBy: string | undefined = undefined
  /** Whether this end's machine lost power, so that the other end has not been told. */
  #lostPower = false

  constructor(nodeNetwork: NodeNetwork, remote: string) {
    this.nodeNetwork = nodeNetwork
    this.remote = remote
    nodeNetwork.sockets.add(this)
  }

  get unsent(): number {
    return Math.max(0, this.other.#incomingBytes - WINDOW_BYTES)
  }

  attach(handlers: SocketHandlers): void {
    const first = this.#handlers === undefined
    this.#handlers = handlers
    if (first && this.#closedBy !== undefined) this.#emitClose()
    this.#scheduleReceive()
  }

  send(bytes: Uint8Array): void {
    if (!this.#ending && this.#closedBy === undefined) this.other.#enqueue(bytes)
  }

  end(): void {
    if (this.#ending || this.#closedBy !== undefined) return
    this.#ending = true
    this.other.#enqueue('the other end closed the connection')
    if (this.unsent === 0) this.#close('this end closed the connection')
  }

  destroy(): void {
    this.abort('the other end closed the connection', 'this end closed the connection')
  }

  /** Closes this end now. The other gets a prefix of the data in flight, then `remoteCause`. */
  abort(remoteCause: string, cause: string): void {
    if (this.#closedBy !== undefined) return
    this.other.#dropSuffix()
    this.other.#enqueue(remoteCause)
    this.#close(cause)
  }

  /** Closes this end without telling the other, as a power cut does. */
  losePower(): void {
    this.#lostPower = true
    this.other.#dropSuffix()
    this.#close('the power was cut')
  }

  #enqueue(content: Uint8Array | string): void {
    if (this.#closedBy !== undefined && !this.#lostPower) return
    const { network } = this.nodeNetwork
    this.#push({ arrival: network.world.timeline.now + network.latency(), content })
    this.#scheduleReceive()
  }

  #push(packet: Packet): void {
    this.#incoming.push(packet)
    if (typeof packet.content !== 'string') this.#incomingBytes += packet.content.length
  }

  /** Whether traffic from the other end reaches this one. */
  #hasRoute(): boolean {
    const { host } = this.nodeNetwork
    return host.powered && !this.other.nodeNetwork.host.cutTo.has(host)
  }

  #dropSuffix(): void {
    const { length } = this.#incoming
    const packets = Array.from({ length }, () => this.#incoming.shift() as Packet)
    const kept = this.#hasRoute() ? this.nodeNetwork.network.rng.between(0, length) : 0
    this.#incomingBytes = 0
    for (const packet of packets.slice(0, kept)) this.#push(packet)
  }

  #scheduleReceive(): void {
    if (this.#receiving || this.#incoming.length === 0) return
    if (this.#handlers === undefined && !this.#lostPower) return
    this.#receiving = true
    const { clock, network } = this.nodeNetwork
    clock.after(this.#incoming.at(0).arrival - network.world.timeline.now, this.#receive)
  }

  readonly #receive = (): void => {
    const { clock, network } = this.nodeNetwork
    if (!this.#hasRoute()) {
      network.blocked.push({ clock, retry: this.#receive })
      return
    }
    this.#receiving = false
    const content = this.#incoming.shift()?.content
    if (content === undefined) return
    if (this.#lostPower) {
      this.#lostPower = false
      this.#discardIncoming()
      this.other.#enqueue('the connection was reset')
    } else if (typeof content === 'string') this.#close(content)
    else {
      this.#consume(content.length)
      this.#scheduleReceive()
      network.world.trace.mixBytes(content)
      this.#handlers?.message(Buffer.from(content))
    }
  }

  #consume(bytes: number): void {
    const backedUp = this.other.unsent > 0
    this.#incomingBytes -= bytes
    if (backedUp) this.other.nodeNetwork.clock.setImmediate(this.other.#drained)
  }

  readonly #drained = (): void => {
    if (this.#closedBy !== undefined) return
    if (this.#ending && this.unsent === 0) this.#close('this end closed the connection')
    else this.#handlers?.drained()
  }

  #discardIncoming(): void {
    while (this.#incoming.length > 0) this.#incoming.shift()
    this.#consume(this.#incomingBytes)
  }

  #close(cause: string): void {
    if (this.#closedBy !== undefined) return
    this.#closedBy = cause
    this.nodeNetwork.sockets.delete(this)
    if (!this.#lostPower) this.#discardIncoming()
    if (this.#handlers !== undefined) this.#emitClose()
  }

  #emitClose(): void {
    this.nodeNetwork.clock.setImmediate(() => {
      if (this.nodeNetwork.running) this.#handlers?.closed(this.#closedBy as string)
    })
  }
}
