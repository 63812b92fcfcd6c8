// The simulated network: its hosts, the cuts between them, and each node's access to it.

import type { Address, Listener, ListenHandlers, Network, Socket } from '../env/env.js'
import { RookeryError } from '../env/errors.js'
import type { Random } from './random.js'
import type { TimelineEvent } from './timeline.js'
import type { VirtualClock } from './virtual-clock.js'
import { VirtualSocket } from './virtual-socket.js'
import type { World } from './world.js'

const DIAL_RETRY_MS = 1000
const DIAL_ATTEMPTS = 10
/** After a heal, blocked traffic resumes within this time, as with TCP's retransmission. */
const RETRANSMIT_MS = 200

/** A machine's address and links. They outlast the nodes that run on it. */
export interface VirtualHost {
  readonly address: string
  readonly cutTo: Set<VirtualHost>
  powered: boolean
  listening?: { nodeNetwork: NodeNetwork; secret: string; handlers: ListenHandlers } | undefined
}

export class VirtualNetwork {
  readonly world: World
  readonly rng: Random
  delay: readonly [number, number] = [1, 3]
  readonly #hosts = new Map<string, VirtualHost>()
  /** The traffic that waits for a route, each with the clock of its receiver. */
  readonly blocked: { clock: VirtualClock; retry: () => void }[] = []
  #nextReset: TimelineEvent | undefined = undefined
  readonly nodeNetworks = new Set<NodeNetwork>()

  constructor(world: World) {
    this.world = world
    this.rng = world.rng.fork()
  }

  host(address: string): VirtualHost {
    const key = address.toLowerCase()
    const host = this.#hosts.get(key) ?? { address, cutTo: new Set(), powered: true }
    this.#hosts.set(key, host)
    return host
  }

  latency(): number {
    return this.rng.between(this.delay[0], this.delay[1])
  }

  /** Retries blocked traffic, since a route may have opened. */
  routesChanged(): void {
    for (const { clock, retry } of this.blocked.splice(0)) {
      clock.after(this.rng.between(1, RETRANSMIT_MS), retry)
    }
  }

  heal(): void {
    for (const host of this.#hosts.values()) host.cutTo.clear()
    this.routesChanged()
  }

  /** Resets connections at random times, at this rate over the whole network. */
  resetAtRandom(perMinute: number): void {
    this.#nextReset?.cancel()
    if (perMinute === 0) return
    const ms = (-Math.log(1 - this.rng.random()) * 60_000) / perMinute
    this.#nextReset = this.world.timeline.after(Math.max(1, ms), () => {
      const sockets = [...this.nodeNetworks].flatMap((nodeNetwork) => [...nodeNetwork.sockets])
      const socket = sockets[this.rng.between(0, sockets.length - 1)]
      if (socket !== undefined) this.reset(socket)
      this.resetAtRandom(perMinute)
    })
  }

  reset(socket: VirtualSocket): void {
    const { address } = socket.nodeNetwork.host
    this.world.trace.record(address, `reset of a connection to ${socket.remote}`)
    socket.abort('the connection was reset', 'the connection was reset')
  }
}

/** One incarnation's access to the network. */
export class NodeNetwork implements Network {
  readonly host: VirtualHost
  readonly clock: VirtualClock
  readonly sockets = new Set<VirtualSocket>()
  running = true
  readonly network: VirtualNetwork

  constructor(network: VirtualNetwork, host: VirtualHost, clock: VirtualClock) {
    this.network = network
    this.host = host
    this.clock = clock
    host.powered = true
    network.nodeNetworks.add(this)
    network.routesChanged()
  }

  async deriveKey(secret: string): Promise<string> {
    return secret
  }

  async resolve(host: string): Promise<string[]> {
    return [host]
  }

  async listen(address: Address, secret: string, handlers: ListenHandlers): Promise<Listener> {
    const { host } = this
    if (host.listening !== undefined) {
      throw new RookeryError('taken', `${host.address} is in use; listen on another port`)
    }
    const listening = { nodeNetwork: this, secret, handlers }
    host.listening = listening
    const close = async (): Promise<void> => {
      if (host.listening === listening) host.listening = undefined
    }
    return { address, close }
  }

  dial(address: Address, secret: string, signal: AbortSignal): Promise<Socket> {
    const { clock, network } = this
    const target = network.host(`${address.host}:${address.port}`)
    return new Promise((resolve, reject) => {
      signal.throwIfAborted()
      const abort = (): void => reject(signal.reason)
      signal.addEventListener('abort', abort)
      const answer = (outcome: VirtualSocket | RookeryError): void => {
        clock.after(network.latency(), () => {
          signal.removeEventListener('abort', abort)
          if (!this.running) return
          if (outcome instanceof RookeryError) reject(outcome)
          else if (signal.aborted) outcome.destroy()
          else resolve(outcome)
        })
      }
      const attempt = (left: number): void => {
        if (signal.aborted || !this.running) return
        const outcome = this.#reach(target, secret)
        if (outcome !== undefined) answer(outcome)
        else if (left === 0) answer(unanswered(target, 'the connection timed out'))
        else clock.after(DIAL_RETRY_MS, () => attempt(left - 1))
      }
      clock.after(network.latency() + network.latency(), () => attempt(DIAL_ATTEMPTS))
    })
  }

  /** After a kill the machine closes the node's sockets. After a power cut, nobody does. */
  halt(powerCut: boolean): void {
    this.running = false
    this.network.nodeNetworks.delete(this)
    this.host.listening = undefined
    for (const socket of this.sockets) {
      if (powerCut) socket.losePower()
      else socket.destroy()
    }
    this.host.powered = !powerCut
  }

  /** Returns undefined if nothing answers. A paused node cannot finish a TLS handshake. */
  #reach(target: VirtualHost, secret: string): VirtualSocket | RookeryError | undefined {
    const { host } = this
    const { listening } = target
    if (!target.powered || host.cutTo.has(target) || target.cutTo.has(host)) return undefined
    if (listening === undefined) return unanswered(target, 'the connection was refused')
    const { nodeNetwork, handlers } = listening
    if (nodeNetwork.clock.paused) return undefined
    if (listening.secret !== secret) {
      handlers.refused(host.address, 'it has another secret')
      return new RookeryError('refused', `${target.address} has another secret`)
    }
    const near = new VirtualSocket(this, target.address)
    const far = new VirtualSocket(nodeNetwork, host.address)
    near.other = far
    far.other = near
    handlers.accepted(far)
    return near
  }
}

function unanswered(host: VirtualHost, cause: string): RookeryError {
  return new RookeryError('noconnection', `nobody answers at ${host.address}: ${cause}`)
}
