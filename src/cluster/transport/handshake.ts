// Turns a socket into a connection, so that two nodes have one between them and agree on which.
//
// Both ends say hello, whoever dialled. The end with the greater name accepts or refuses first. The
// other then decides, and the connection is up when it accepts: at once for itself, and for the
// first end when that arrives. Having one decider settles simultaneous dials.

import type { Runtime } from '../../actor/runtime.js'
import type { Timer } from '../../actor/scheduling/timers.js'
import type { Socket, SocketHandlers } from '../../env/env.js'
import { type ErrorCode, quote, RookeryError } from '../../env/errors.js'
import { type Peer, shareAddress } from '../peers.js'
import {
  type Accept,
  decodeGreeting,
  encodeGreeting,
  type Greeting,
  type Hello,
  refusal,
} from './greeting.js'
import { PROTOCOL_VERSION } from './wire.js'

export const HANDSHAKE_MS = 5000

/** Who answered, whether or not this socket became the connection to it; or what went wrong. */
export type Outcome = Peer | RookeryError

/** The node's side of a handshake. */
export interface Host {
  readonly own: Peer
  /** The address that this node listens on or advertises. It may stand for every interface. */
  readonly announced: string | undefined
  /** `peer` sees this node's end of a socket at `address`. */
  seenBy(peer: Peer, address: string): void
  /** Whether `peer` is neither banned nor has a rival for its name, at this moment. */
  admits(peer: Peer): boolean
  /** Calls back, now or later, with the reason to refuse `peer` if there is one. */
  vet(peer: Peer, verdict: (reason: string | undefined) => void): void
  offer(peer: Peer): Accept
  /** Whether the connection that this node has to `peer` is to stay, instead of a new one. */
  keeps(peer: Peer, theirs: Accept, begunAt: number): boolean
  establish(socket: Socket, peer: Peer, ours: Accept, theirs: Accept): void
  /** The socket has closed, or has become a connection. */
  release(handshake: Handshake): void
}

export class Handshake implements SocketHandlers {
  readonly #runtime: Runtime
  readonly #host: Host
  readonly #socket: Socket
  readonly #begunAt: number
  readonly #timer: Timer
  #report: ((outcome: Outcome) => void) | undefined
  #peer: Peer | undefined = undefined
  #ours: Accept | undefined = undefined
  #vetting = false

  constructor(runtime: Runtime, host: Host, socket: Socket, report: (outcome: Outcome) => void) {
    this.#runtime = runtime
    this.#host = host
    this.#socket = socket
    this.#report = report
    this.#begunAt = runtime.env.clock.monotonic()
    const ring = (): void => this.abort(`it said nothing for ${HANDSHAKE_MS} ms`, 'timeout')
    this.#timer = runtime.timers.after(HANDSHAKE_MS, { fire: ring }, false)
    const { name, origin, hidden } = host.own
    socket.attach(this)
    this.#say({
      type: 'hello',
      version: PROTOCOL_VERSION,
      name,
      incarnation: origin.incarnation,
      hidden,
      address: host.announced,
      sees: socket.remote,
    })
  }

  message(bytes: Uint8Array): void {
    if (this.#report === undefined) return
    let greeting: Greeting
    try {
      greeting = decodeGreeting(bytes, this.#socket.remote)
    } catch (error) {
      this.#refuse((error as Error).message)
      return
    }
    this.#hear(greeting)
  }

  drained(): void {}

  closed(cause: string, damaged?: boolean): void {
    this.abort(cause, damaged ? 'refused' : 'noconnection')
  }

  abort(cause: string, code: ErrorCode): void {
    this.#socket.destroy()
    this.#release()
    this.#conclude(new RookeryError(code, cause))
  }

  #hear(greeting: Greeting): void {
    const peer = this.#peer
    if (greeting.type === 'refuse') this.#end(refusal(greeting.reason))
    else if (greeting.type === 'hello' && peer === undefined) {
      this.#meet(greeting)
    } else if (greeting.type === 'hello' || peer === undefined || this.#vetting) {
      this.#refuse('it broke the order of the handshake')
    } else if (greeting.type === 'duplicate') this.#end(peer)
    else if (this.#ours === undefined) this.#vet(peer, () => this.#decide(peer, greeting))
    else if (this.#host.admits(peer)) this.#establish(peer, this.#ours, greeting)
    // A rival or a ban came after this end had accepted. The next handshake gives the reason.
    else this.abort('it was overtaken during the handshake', 'noconnection')
  }

  #meet({ name, incarnation, hidden, address, sees }: Hello): void {
    const { own } = this.#host
    const peer = { name, origin: this.#runtime.originOf(name, incarnation), hidden, address }
    this.#peer = peer
    this.#host.seenBy(peer, sees)
    if (peer.origin === own.origin) this.#end(own)
    else if (peer.name === own.name || shareAddress(peer, own)) this.#refuse(clash(peer, own))
    else if (peer.origin.name !== peer.name) this.#refuse('its incarnation belongs to another node')
    else if (own.name > peer.name) {
      this.#vet(peer, () => {
        this.#ours = this.#host.offer(peer)
        this.#say(this.#ours)
      })
    }
  }

  #vet(peer: Peer, proceed: () => void): void {
    this.#vetting = true
    this.#host.vet(peer, (reason) => {
      this.#vetting = false
      if (this.#report === undefined) return
      if (reason === undefined) proceed()
      else this.#refuse(reason)
    })
  }

  #decide(peer: Peer, theirs: Accept): void {
    if (this.#host.keeps(peer, theirs, this.#begunAt)) {
      this.#say({ type: 'duplicate' })
      this.#end(peer)
    } else {
      const ours = this.#host.offer(peer)
      this.#say(ours)
      this.#establish(peer, ours, theirs)
    }
  }

  #establish(peer: Peer, ours: Accept, theirs: Accept): void {
    this.#release()
    this.#host.establish(this.#socket, peer, ours, theirs)
    this.#conclude(peer)
  }

  #say(greeting: Greeting): void {
    this.#socket.send(encodeGreeting(greeting))
  }

  #refuse(reason: string): void {
    this.#say({ type: 'refuse', reason })
    this.#end(refusal(reason))
  }

  /** The timer runs on, in case the other end never closes its side. */
  #end(outcome: Outcome): void {
    this.#socket.end()
    this.#conclude(outcome)
  }

  #release(): void {
    this.#runtime.timers.cancel(this.#timer)
    this.#host.release(this)
  }

  #conclude(outcome: Outcome): void {
    const report = this.#report
    this.#report = undefined
    report?.(outcome)
  }
}

export function clash({ name, address }: Peer, running: Peer): string {
  return name === running.name
    ? `a running node already has the name ${quote(name)}; give each node its own`
    : `${name} and ${running.name} both appear to be at ${address}; give each its own \`advertise\``
}
