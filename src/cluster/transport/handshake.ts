// Turns a socket into a connection, so that two nodes agree on a single connection between them.
//
// Both ends send `hello`, whichever dialled. The node with the greater name accepts or refuses
// first. The other node then decides: the connection is up there as it sends `accept`, and on the
// first node when that arrives. Having one decider resolves simultaneous dials.

import type { Timer } from '../../actor/scheduling/timers.js'
import type { Socket, SocketHandlers } from '../../env/env.js'
import { type ErrorCode, quote, RookeryError } from '../../env/errors.js'
import { type Peer, shareAddress } from '../peers.js'
import {
  type AcceptGreeting,
  decodeGreeting,
  encodeGreeting,
  type Greeting,
  type HelloGreeting,
  refusal,
} from './greeting.js'
import type { Mesh } from './mesh.js'
import { PROTOCOL_VERSION } from './wire.js'

export const HANDSHAKE_MS = 5000

/** The node that answered, even if this socket was a duplicate, or the reason for the failure. */
export type HandshakeResult = Peer | RookeryError
export type OnResult = (result: HandshakeResult) => void

export class Handshake implements SocketHandlers {
  readonly #mesh: Mesh
  readonly #socket: Socket
  readonly #startedAt: number
  readonly #timer: Timer
  #onResult: OnResult | undefined
  #peer: Peer | undefined = undefined
  #ours: AcceptGreeting | undefined = undefined
  #checkingAdmission = false

  constructor(mesh: Mesh, socket: Socket, onResult: OnResult) {
    const { runtime } = mesh
    this.#mesh = mesh
    this.#socket = socket
    this.#onResult = onResult
    this.#startedAt = runtime.env.clock.monotonic()
    const expire = (): void => this.abort(`it said nothing for ${HANDSHAKE_MS} ms`, 'timeout')
    this.#timer = runtime.timers.after(HANDSHAKE_MS, { fire: expire }, false)
    const { name, origin, hidden } = mesh.own
    const sender = { name, incarnation: origin.incarnation, hidden, address: mesh.announced }
    socket.attach(this)
    this.#send({ type: 'hello', version: PROTOCOL_VERSION, ...sender, sees: socket.remote })
  }

  message(bytes: Uint8Array): void {
    if (this.#onResult === undefined) return
    let greeting: Greeting
    try {
      greeting = decodeGreeting(bytes, this.#socket.remote)
    } catch (error) {
      this.#refuse((error as Error).message)
      return
    }
    this.#handle(greeting)
  }

  drained(): void {}

  closed(cause: string, damaged?: boolean): void {
    this.abort(cause, damaged ? 'refused' : 'noconnection')
  }

  abort(cause: string, code: ErrorCode): void {
    this.#socket.destroy()
    this.#release()
    this.#settle(new RookeryError(code, cause))
  }

  #handle(greeting: Greeting): void {
    const peer = this.#peer
    if (greeting.type === 'refuse') this.#end(refusal(greeting.reason))
    else if (greeting.type === 'hello' && peer === undefined) this.#handleHello(greeting)
    else if (greeting.type === 'hello' || peer === undefined || this.#checkingAdmission) {
      this.#refuse('it broke the order of the handshake')
    } else if (greeting.type === 'duplicate') this.#end(peer)
    else if (this.#ours === undefined)
      this.#checkAdmission(peer, () => this.#decide(peer, greeting))
    else if (this.#mesh.admits(peer)) this.#establish(peer, this.#ours, greeting)
    // A conflict or a ban arose after this node accepted. The next handshake reports the reason.
    else this.abort('it was overtaken during the handshake', 'noconnection')
  }

  #handleHello({ name, incarnation, hidden, address, sees }: HelloGreeting): void {
    const { own, runtime } = this.#mesh
    const peer = { name, origin: runtime.originOf(name, incarnation), hidden, address }
    this.#peer = peer
    this.#mesh.seenBy(peer, sees)
    if (peer.origin === own.origin) this.#end(own)
    else if (peer.name === own.name || shareAddress(peer, own))
      this.#refuse(describeConflict(peer, own))
    else if (peer.origin.name !== peer.name) this.#refuse('its incarnation belongs to another node')
    else if (own.name > peer.name) {
      this.#checkAdmission(peer, () => {
        this.#ours = this.#mesh.acceptGreeting(peer)
        this.#send(this.#ours)
      })
    }
  }

  #checkAdmission(peer: Peer, proceed: () => void): void {
    this.#checkingAdmission = true
    this.#mesh.checkAdmission(peer, (reason) => {
      this.#checkingAdmission = false
      if (this.#onResult === undefined) return
      if (reason === undefined) proceed()
      else this.#refuse(reason)
    })
  }

  #decide(peer: Peer, theirs: AcceptGreeting): void {
    if (this.#mesh.keepsExisting(peer, theirs, this.#startedAt)) {
      this.#send({ type: 'duplicate' })
      this.#end(peer)
    } else {
      const ours = this.#mesh.acceptGreeting(peer)
      this.#send(ours)
      this.#establish(peer, ours, theirs)
    }
  }

  #establish(peer: Peer, ours: AcceptGreeting, theirs: AcceptGreeting): void {
    this.#release()
    this.#mesh.establish(this.#socket, peer, ours, theirs)
    this.#settle(peer)
  }

  #send(greeting: Greeting): void {
    this.#socket.send(encodeGreeting(greeting))
  }

  #refuse(reason: string): void {
    this.#send({ type: 'refuse', reason })
    this.#end(refusal(reason))
  }

  /** Leaves the timeout running, in case the peer never closes its side of the socket. */
  #end(result: HandshakeResult): void {
    this.#socket.end()
    this.#settle(result)
  }

  #release(): void {
    this.#mesh.runtime.timers.cancel(this.#timer)
    this.#mesh.handshakes.delete(this)
  }

  #settle(result: HandshakeResult): void {
    const onResult = this.#onResult
    this.#onResult = undefined
    onResult?.(result)
  }
}

export function describeConflict({ name, address }: Peer, running: Peer): string {
  return name === running.name
    ? `a running node already has the name ${quote(name)}; give each node its own`
    : `${name} and ${running.name} both appear to be at ${address}; give each its own \`advertise\``
}
