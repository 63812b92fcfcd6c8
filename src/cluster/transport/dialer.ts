// Dials each wanted address until the node there is connected.
//
// Retries use exponential backoff with jitter, capped just under a second. An attempt that hangs,
// as in a silent partition, does not delay the next. So a healed network is noticed within a
// second, and an attempt over a slow network still has time to finish.

import type { Timer } from '../../actor/scheduling/timers.js'
import { RookeryError } from '../../env/errors.js'
import { parseAddress } from '../../env/network/address.js'
import type { Peer } from '../peers.js'
import type { Connection } from './connection.js'
import { HANDSHAKE_MS, type HandshakeResult, type OnResult } from './handshake.js'
import type { Mesh, MeshObserver } from './mesh.js'

const MIN_BACKOFF_MS = 50
const MAX_BACKOFF_MS = 800
/** Nodes that start together miss each other at first, which is not worth a warning. */
const QUIET_FAILURES = 3

class Target {
  readonly address: string
  refCount = 0
  /** The seed that resolved to this address. */
  seed: string | undefined = undefined
  /** The node that last answered at this address. */
  answer: Peer | undefined = undefined
  /** Whether `answer` is this node itself, or is still connected. */
  reached = false
  failures = 0
  /** The code of the failure that was logged last. */
  logged: string | undefined = undefined
  timer: Timer | undefined = undefined
  nextAttempt = 0
  readonly dials = new Set<AbortController>()
  readonly waiters = new Set<OnResult>()

  constructor(address: string) {
    this.address = address
  }
}

export class Dialer implements MeshObserver {
  readonly key: () => Promise<string>
  readonly #mesh: Mesh
  readonly #targets = new Map<string, Target>()
  #running = false

  constructor(mesh: Mesh, key: () => Promise<string>) {
    this.#mesh = mesh
    this.key = key
  }

  begin(): void {
    this.#running = true
    for (const target of this.#targets.values()) this.#attempt(target)
  }

  stop(): void {
    this.#running = false
    for (const target of this.#targets.values()) {
      this.#cancelDials(target)
      for (const waiter of target.waiters)
        waiter(new RookeryError('stopped', 'the node has stopped'))
    }
  }

  /** What is known of `address`, if it is being dialled. */
  status(address: string): Pick<Target, 'answer' | 'reached'> | undefined {
    return this.#targets.get(address)
  }

  /** Keeps `address` connected until the returned function is called. */
  keepDialling(address: string, seed?: string): () => void {
    let target: Target | undefined = this.#retain(address)
    target.seed ??= seed
    if (target.refCount === 1) this.#attempt(target)
    return () => {
      if (target !== undefined) this.#release(target)
      target = undefined
    }
  }

  /** Dials `address` until its node is connected, or rejects with the first failure. */
  connect(address: string): Promise<Peer> {
    return new Promise((resolve, reject) => {
      const { timers } = this.#mesh.runtime
      const target = this.#retain(address)
      const settle = (result: HandshakeResult): void => {
        if (!target.waiters.delete(settle)) return
        timers.cancel(timer)
        this.#release(target)
        if (result instanceof RookeryError) reject(result)
        else resolve(result)
      }
      const timer = timers.after(HANDSHAKE_MS, { fire: () => settle(timedOut(address)) }, true)
      target.waiters.add(settle)
      if (target.reached) settle(target.answer as Peer)
      else this.#attempt(target, settle)
    })
  }

  up({ peer }: Connection): void {
    const target = this.#targets.get(peer.address ?? '')
    if (target !== undefined) this.#markReached(target, peer)
  }

  down({ peer }: Connection): void {
    for (const target of this.#targets.values()) {
      if (target.answer !== peer) continue
      target.reached = false
      this.#retryIn(target, MIN_BACKOFF_MS)
    }
  }

  #retain(address: string): Target {
    let target = this.#targets.get(address)
    if (target === undefined) {
      target = new Target(address)
      this.#targets.set(address, target)
      for (const { peer } of this.#mesh.connections.values()) {
        if (peer.address === address) this.#markReached(target, peer)
      }
    }
    target.refCount++
    return target
  }

  #release(target: Target): void {
    if (--target.refCount > 0) return
    this.#targets.delete(target.address)
    this.#cancelDials(target)
  }

  #needsDial(target: Target): boolean {
    return this.#running && target.refCount > 0 && !target.reached
  }

  #cancelDials(target: Target): void {
    if (target.timer !== undefined) this.#mesh.runtime.timers.cancel(target.timer)
    for (const dial of target.dials) dial.abort()
    target.dials.clear()
  }

  #retryIn(target: Target, ms: number): void {
    if (!this.#needsDial(target)) return
    const { timers, env } = this.#mesh.runtime
    if (target.timer !== undefined) timers.cancel(target.timer)
    target.nextAttempt = env.clock.monotonic() + ms * (0.75 + env.random() / 4)
    target.timer = timers.at(target.nextAttempt, { fire: () => this.#attempt(target) }, true)
  }

  /** Dials `target`. A failure goes to `failed` if that is given, and otherwise to the log. */
  #attempt(target: Target, failed?: (error: RookeryError) => void): void {
    if (!this.#needsDial(target)) return
    this.#retryIn(target, MAX_BACKOFF_MS)
    const { clock } = this.#mesh.runtime.env
    const startedAt = clock.monotonic()
    const finish = (result: HandshakeResult): void => {
      if (!this.#needsDial(target)) return
      if (!(result instanceof RookeryError)) this.#identify(target, result)
      else if (failed !== undefined) failed(result)
      else if (target.waiters.size === 0) this.#logFailure(target, result)
      const backoffMs = Math.min(MIN_BACKOFF_MS * 2 ** target.failures++, MAX_BACKOFF_MS)
      const next = startedAt + backoffMs
      if (next < target.nextAttempt) this.#retryIn(target, Math.max(0, next - clock.monotonic()))
    }
    void this.#dial(target, finish)
  }

  async #dial(target: Target, finish: OnResult): Promise<void> {
    const { env, timers } = this.#mesh.runtime
    const { address } = target
    const controller = new AbortController()
    const giveUp = (): void => {
      controller.abort()
      finish(timedOut(address))
    }
    const timer = timers.after(HANDSHAKE_MS, { fire: giveUp }, false)
    target.dials.add(controller)
    try {
      const remote = parseAddress('address', address)
      const socket = await env.network.dial(remote, await this.key(), controller.signal)
      this.#mesh.startHandshake(socket, (result) =>
        finish(result instanceof RookeryError ? failedHandshake(address, result) : result),
      )
    } catch (error) {
      if (controller.signal.aborted) return
      finish(error instanceof RookeryError ? error : failedHandshake(address, error as Error))
    } finally {
      timers.cancel(timer)
      target.dials.delete(controller)
    }
  }

  /** If the socket was a duplicate, the surviving connection may not be up on this node yet. */
  #identify(target: Target, peer: Peer): void {
    const { own, connections } = this.#mesh
    const known = peer === own ? own : connections.get(peer.name)?.peer
    if (known?.origin === peer.origin) this.#markReached(target, known)
  }

  #markReached(target: Target, peer: Peer): void {
    target.answer = peer
    target.reached = true
    target.failures = 0
    target.logged = undefined
    this.#cancelDials(target)
    for (const waiter of target.waiters) waiter(peer)
  }

  #logFailure(target: Target, { code, message }: RookeryError): void {
    const unreachable = code === 'noconnection'
    if (target.logged === code || (unreachable && target.failures < QUIET_FAILURES)) return
    target.logged = code
    // The loss of a node that was reached has been logged already.
    const level = !unreachable || (target.seed && target.answer === undefined) ? 'warn' : 'debug'
    const { address, seed = address } = target
    const what = seed === address ? '' : ` this address of the seed ${seed}`
    this.#mesh.runtime.log[level]({ address }, `${message}. This node keeps trying${what}`)
  }
}

function timedOut(address: string): RookeryError {
  const advice = 'check that a node listens there, and that no firewall is in the way'
  const message = `cannot reach ${address} (no answer in ${HANDSHAKE_MS} ms); ${advice}`
  return new RookeryError('noconnection', message)
}

function failedHandshake(address: string, cause: Error): RookeryError {
  const code = (cause as RookeryError).code === 'refused' ? 'refused' : 'noconnection'
  return new RookeryError(code, `cannot connect to ${address}: ${cause.message}`)
}
