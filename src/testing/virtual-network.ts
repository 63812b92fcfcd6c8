// The wires between the machines of a simulation, and each running node's way onto them.

import type { Address, Listener, ListenHandlers, Network, Socket } from '../env/env.js'
import { RookeryError } from '../env/errors.js'
import type { Random } from './random.js'
import type { Planned } from './timeline.js'
import type { VirtualClock } from './virtual-clock.js'
import { VirtualSocket } from './virtual-socket.js'
import type { World } from './world.js'

const DIAL_RETRY_MS = 1000
const DIAL_ATTEMPTS = 10
/** Traffic that was held goes on with its sender's next retransmission. */
const RETRANSMIT_MS = 200

/** A machine's place on the network. It outlasts the nodes that run there. */
export class Site {
  readonly address: string
  readonly cutTo = new Set<Site>()
  powered = true
  listening: { station: NodeNetwork; secret: string; handlers: ListenHandlers } | undefined =
    undefined

  constructor(address: string) {
    this.address = address
  }
}

export class VirtualNetwork {
  readonly world: World
  readonly dice: Random
  delay: readonly [number, number] = [1, 3]
  readonly #sites = new Map<string, Site>()
  #held: { station: NodeNetwork; retry: () => void }[] = []
  #nextReset: Planned | undefined = undefined
  readonly stations = new Set<NodeNetwork>()

  constructor(world: World) {
    this.world = world
    this.dice = world.dice.fork()
  }

  site(address: string): Site {
    const key = address.toLowerCase()
    const site = this.#sites.get(key) ?? new Site(address)
    this.#sites.set(key, site)
    return site
  }

  carries(from: NodeNetwork, to: NodeNetwork): boolean {
    return to.site.powered && !from.site.cutTo.has(to.site)
  }

  latency(): number {
    return this.dice.between(this.delay[0], this.delay[1])
  }

  arrival(): number {
    return this.world.timeline.now + this.latency()
  }

  whenChanged(station: NodeNetwork, retry: () => void): void {
    this.#held.push({ station, retry })
  }

  /** A way may have opened. */
  changed(): void {
    const held = this.#held
    this.#held = []
    for (const { station, retry } of held) {
      station.clock.after(this.dice.between(1, RETRANSMIT_MS), retry)
    }
  }

  heal(): void {
    for (const site of this.#sites.values()) site.cutTo.clear()
    this.changed()
  }

  /** Resets connections at random times, at this rate over the whole network. */
  resetAtRandom(perMinute: number): void {
    this.#nextReset?.cancel()
    if (perMinute === 0) return
    const ms = (-Math.log(1 - this.dice.random()) * 60_000) / perMinute
    this.#nextReset = this.world.timeline.after(Math.max(1, ms), () => {
      const sockets = [...this.stations].flatMap((station) => [...station.sockets])
      const socket = sockets[this.dice.between(0, sockets.length - 1)]
      if (socket !== undefined) this.reset(socket)
      this.resetAtRandom(perMinute)
    })
  }

  reset(socket: VirtualSocket): void {
    this.world.trace.record(
      socket.station.site.address,
      `reset of a connection to ${socket.remote}`,
    )
    socket.abort('the connection was reset', 'the connection was reset')
  }
}

/** The network as one run of a node has it. */
export class NodeNetwork implements Network {
  readonly site: Site
  readonly clock: VirtualClock
  readonly sockets = new Set<VirtualSocket>()
  running = true
  readonly #network: VirtualNetwork

  constructor(network: VirtualNetwork, site: Site, clock: VirtualClock) {
    this.#network = network
    this.site = site
    this.clock = clock
    site.powered = true
    network.stations.add(this)
    network.changed()
  }

  async deriveKey(secret: string): Promise<string> {
    return secret
  }

  async resolve(host: string): Promise<string[]> {
    return [host]
  }

  async listen(address: Address, secret: string, handlers: ListenHandlers): Promise<Listener> {
    const { site } = this
    if (site.listening !== undefined) {
      throw new RookeryError('taken', `${site.address} is in use; listen on another port`)
    }
    const listening = { station: this, secret, handlers }
    site.listening = listening
    const close = async (): Promise<void> => {
      if (site.listening === listening) site.listening = undefined
    }
    return { address, close }
  }

  dial({ host, port }: Address, secret: string, signal: AbortSignal): Promise<Socket> {
    const { clock } = this
    const network = this.#network
    const target = network.site(`${host}:${port}`)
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
    this.#network.stations.delete(this)
    this.site.listening = undefined
    for (const socket of this.sockets) {
      if (powerCut) socket.vanish()
      else socket.destroy()
    }
    this.site.powered = !powerCut
  }

  /** Nothing, if the attempt meets with silence. A paused node cannot answer a TLS handshake. */
  #reach(target: Site, secret: string): VirtualSocket | RookeryError | undefined {
    const { site } = this
    const network = this.#network
    const { listening } = target
    if (!target.powered || site.cutTo.has(target) || target.cutTo.has(site)) return undefined
    if (listening === undefined) return unanswered(target, 'the connection was refused')
    const { station, handlers } = listening
    if (station.clock.paused) return undefined
    if (listening.secret !== secret) {
      handlers.refused(site.address, 'it has another secret')
      return new RookeryError('refused', `${target.address} has another secret`)
    }
    const near = new VirtualSocket(network, this, target.address)
    const far = new VirtualSocket(network, station, site.address)
    near.other = far
    far.other = near
    handlers.accepted(far)
    return near
  }
}

function unanswered(site: Site, cause: string): RookeryError {
  return new RookeryError('noconnection', `nobody answers at ${site.address}: ${cause}`)
}
