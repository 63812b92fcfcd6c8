// Keeps dialling each wanted address until the node that answers there is connected.
//
// Attempts back off to just under a second. One that hangs, as in a silent partition, does not hold
// up the next, so a heal is found within a second and a slow network still gets its time.

import type { Runtime } from '../../actor/runtime.js'
import type { Timer } from '../../actor/scheduling/timers.js'
import { RookeryError } from '../../env/errors.js'
import { parseAddress } from '../../env/network/address.js'
import type { Peer } from '../peers.js'
import type { Connection } from './connection.js'
import { HANDSHAKE_MS, type Outcome } from './handshake.js'
import type { Mesh, MeshObserver } from './mesh.js'

const FIRST_PAUSE_MS = 50
const LONGEST_PAUSE_MS = 800
/** Nodes that start together miss each other at first, which is not worth a warning. */
const QUIET_FAILURES = 3

class Target {
  readonly address: string
  wants = 0
  /** The seed that stands for it. */
  seed: string | undefined = undefined
  /** Who answered here last. */
  answer: Peer | undefined = undefined
  /** Whether `answer` is this node, or has been connected ever since. */
  reached = false
  failures = 0
  /** The code of the failure that was logged last. */
  logged: string | undefined = undefined
  timer: Timer | undefined = undefined
  nextAttempt = 0
  readonly dials = new Set<AbortController>()
  readonly waiters = new Set<(outcome: Outcome) => void>()

  constructor(address: string) {
    this.address = address
  }
}

export class Dialer implements MeshObserver {
  readonly #runtime: Runtime
  readonly #mesh: Mesh
  readonly #key: () => Promise<string>
  readonly #targets = new Map<string, Target>()
  #running = false

  constructor(runtime: Runtime, mesh: Mesh, key: () => Promise<string>) {
    this.#runtime = runtime
    this.#mesh = mesh
    this.#key = key
  }

  begin(): void {
    this.#running = true
    for (const target of this.#targets.values()) this.#attempt(target)
  }

  stop(): void {
    this.#running = false
    for (const target of this.#targets.values()) {
      this.#rest(target)
      for (const waiter of target.waiters)
        waiter(new RookeryError('stopped', 'the node has stopped'))
    }
  }

  /** Who answered last at an address that is wanted. */
  answerAt(address: string): Peer | undefined {
    return this.#targets.get(address)?.answer
  }

  reaches(address: string): boolean {
    return this.#targets.get(address)?.reached ?? false
  }

  /** Wants `address` until the returned function is called. */
  seek(address: string, seed?: string): () => void {
    let target: Target | undefined = this.#hold(address)
    target.seed ??= seed
    if (target.wants === 1) this.#attempt(target)
    return () => {
      if (target !== undefined) this.#drop(target)
      target = undefined
    }
  }

  /** Rejects with the first failure. */
  connect(address: string): Promise<Peer> {
    return new Promise((resolve, reject) => {
      const { timers } = this.#runtime
      const target = this.#hold(address)
      const settle = (outcome: Outcome): void => {
        if (!target.waiters.delete(settle)) return
        timers.cancel(timer)
        this.#drop(target)
        if (outcome instanceof RookeryError) reject(outcome)
        else resolve(outcome)
      }
      const timer = timers.after(HANDSHAKE_MS, { fire: () => settle(silent(address)) }, true)
      target.waiters.add(settle)
      if (target.reached) settle(target.answer as Peer)
      else this.#attempt(target, settle)
    })
  }

  up({ peer }: Connection): void {
    const target = this.#targets.get(peer.address ?? '')
    if (target !== undefined) this.#reach(target, peer)
  }

  down({ peer }: Connection): void {
    for (const target of this.#targets.values()) {
      if (target.answer !== peer) continue
      target.reached = false
      this.#pause(target, FIRST_PAUSE_MS)
    }
  }

  #hold(address: string): Target {
    let target = this.#targets.get(address)
    if (target === undefined) {
      target = new Target(address)
      this.#targets.set(address, target)
      for (const { peer } of this.#mesh.connections.values()) {
        if (peer.address === address) this.#reach(target, peer)
      }
    }
    target.wants++
    return target
  }

  #drop(target: Target): void {
    if (--target.wants > 0) return
    this.#targets.delete(target.address)
    this.#rest(target)
  }

  #due(target: Target): boolean {
    return this.#running && target.wants > 0 && !target.reached
  }

  #rest(target: Target): void {
    if (target.timer !== undefined) this.#runtime.timers.cancel(target.timer)
    for (const dial of target.dials) dial.abort()
    target.dials.clear()
  }

  #pause(target: Target, ms: number): void {
    if (!this.#due(target)) return
    const { timers, env } = this.#runtime
    if (target.timer !== undefined) timers.cancel(target.timer)
    target.nextAttempt = env.clock.monotonic() + ms * (0.75 + env.random() / 4)
    target.timer = timers.at(target.nextAttempt, { fire: () => this.#attempt(target) }, true)
  }

  /** A failure goes to `failed` if it is given, and else to the log. */
  #attempt(target: Target, failed?: (error: RookeryError) => void): void {
    if (!this.#due(target)) return
    this.#pause(target, LONGEST_PAUSE_MS)
    const startedAt = this.#runtime.env.clock.monotonic()
    const conclude = (outcome: Outcome): void => {
      if (!this.#due(target)) return
      if (outcome instanceof RookeryError) {
        if (failed !== undefined) failed(outcome)
        else if (target.waiters.size === 0) this.#complain(target, outcome)
      } else this.#identify(target, outcome)
      const pauseMs = Math.min(FIRST_PAUSE_MS * 2 ** target.failures++, LONGEST_PAUSE_MS)
      const next = startedAt + pauseMs
      if (next < target.nextAttempt) {
        this.#pause(target, Math.max(0, next - this.#runtime.env.clock.monotonic()))
      }
    }
    void this.#dial(target, conclude)
  }

  async #dial(target: Target, conclude: (outcome: Outcome) => void): Promise<void> {
    const { env, timers } = this.#runtime
    const { address } = target
    const controller = new AbortController()
    const giveUp = (): void => {
      controller.abort()
      conclude(silent(address))
    }
    const timer = timers.after(HANDSHAKE_MS, { fire: giveUp }, false)
    target.dials.add(controller)
    try {
      const key = await this.#key()
      const socket = await env.network.dial(
        parseAddress('address', address),
        key,
        controller.signal,
      )
      this.#mesh.greet(socket, (outcome) =>
        conclude(outcome instanceof RookeryError ? failedHandshake(address, outcome) : outcome),
      )
    } catch (error) {
      if (controller.signal.aborted) return
      conclude(error instanceof RookeryError ? error : failedHandshake(address, error as Error))
    } finally {
      timers.cancel(timer)
      target.dials.delete(controller)
    }
  }

  /** After a duplicate, the connection that stays may not be up at this end yet. */
  #identify(target: Target, peer: Peer): void {
    const { own, connections } = this.#mesh
    const known = peer === own ? own : connections.get(peer.name)?.peer
    if (known?.origin === peer.origin) this.#reach(target, known)
  }

  #reach(target: Target, peer: Peer): void {
    target.answer = peer
    target.reached = true
    target.failures = 0
    target.logged = undefined
    this.#rest(target)
    for (const waiter of target.waiters) waiter(peer)
  }

  #complain(target: Target, { code, message }: RookeryError): void {
    const unreachable = code === 'noconnection'
    if (target.logged === code || (unreachable && target.failures < QUIET_FAILURES)) return
    target.logged = code
    // The loss of a node that was reached has been logged already.
    const level = !unreachable || (target.seed && target.answer === undefined) ? 'warn' : 'debug'
    const { address, seed = address } = target
    const what = seed === address ? '' : ` this address of the seed ${seed}`
    this.#runtime.log[level]({ address }, `${message}. This node keeps trying${what}`)
  }
}

function silent(address: string): RookeryError {
  const advice = 'check that a node listens there, and that no firewall is in the way'
  const message = `cannot reach ${address} (no answer in ${HANDSHAKE_MS} ms); ${advice}`
  return new RookeryError('noconnection', message)
}

function failedHandshake(address: string, cause: Error): RookeryError {
  const code = (cause as RookeryError).code === 'refused' ? 'refused' : 'noconnection'
  return new RookeryError(code, `cannot connect to ${address}: ${cause.message}`)
}
