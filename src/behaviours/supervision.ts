// A running supervisor: its children, and what it does when one ends. Each method runs as a
// handler of the supervisor's server, so no two overlap. Waiting to restart is not a handler: the
// supervisor answers calls and obeys a shutdown meanwhile.

import type { Actor } from '../actor/actor.js'
import { isAbnormal } from '../actor/exits/exit-log.js'
import { shutDown, waitForUnwind } from '../actor/exits/shutdown.js'
import { launch } from '../actor/launch.js'
import type { ProcessId } from '../actor/pid.js'
import { stopped } from '../actor/scheduling/wait.js'
import { quote, RookeryError } from '../env/errors.js'
import type { ChildSpec } from './child.js'
import {
  affected,
  backoffMs,
  countsAsRestart,
  Intensity,
  type Limits,
  recoveredAfterMs,
  type Strategy,
  wantsRestart,
} from './restart-policy.js'

export interface Rules extends Limits {
  readonly strategy: Strategy
}

class Slot {
  readonly id: string
  readonly spec: ChildSpec
  /** Added without an id: nobody can ask for it again, so it is forgotten when it is done. */
  readonly anonymous: boolean
  /** The latest process, which may have ended. */
  actor: Actor | undefined = undefined
  /** The restart that it waits for. */
  restart: PendingRestart | undefined = undefined
  restarts = 0
  failures = 0
  startedAt = 0

  constructor(id: string, spec: ChildSpec, anonymous: boolean) {
    this.id = id
    this.spec = spec
    this.anonymous = anonymous
  }
}

/** The supervisor's message to itself that these children may start again. */
export class PendingRestart {
  readonly slots: readonly Slot[]

  constructor(slots: readonly Slot[]) {
    this.slots = slots
  }
}

export class Supervision {
  readonly #self: Actor
  readonly #rules: Rules
  readonly #intensity: Intensity
  /** In the order in which they start. */
  readonly #slots = new Map<string, Slot>()
  /** The children whose end would be news. */
  readonly #running = new Map<ProcessId, Slot>()
  #numbered = 1
  #starting: Slot | undefined = undefined
  #interrupted = false

  constructor(self: Actor, rules: Rules) {
    this.#self = self
    this.#rules = rules
    this.#intensity = new Intensity(rules)
    self.trapExits = true
  }

  async startAll(specs: readonly ChildSpec[]): Promise<void> {
    const reserved = new Set(specs.map((spec) => spec.id))
    try {
      for (const spec of specs) {
        await this.#start(this.#addSlot(spec.id ?? this.#freeId(spec, reserved), spec, false))
      }
    } catch (error) {
      await this.stopAll()
      throw error
    }
  }

  async stopAll(): Promise<void> {
    for (const slot of [...this.#slots.values()].reverse()) await this.#stop(slot)
  }

  /** The supervisor is to stop: a child whose `init` hangs must not hold it up for ever. */
  interrupt(): void {
    this.#interrupted = true
    const slot = this.#starting
    if (slot?.actor !== undefined) void shutDown(slot.actor, this.#self.pid, slot.spec.shutdownMs)
  }

  /**
   * For a supervisor that was killed, once its links have heard of it: no child outlives it, not
   * even one that traps exits and ignores them.
   */
  async stopOrphans(): Promise<void> {
    await Promise.all(Array.from(this.#slots.values(), (slot) => this.#stop(slot)))
  }

  async startChild(spec: ChildSpec): Promise<ProcessId> {
    if (spec.id !== undefined && this.#slots.has(spec.id)) {
      throw new RookeryError('taken', `the supervisor already has a child ${quote(spec.id)}`)
    }
    this.#refuseIfStopping()
    const slot = this.#addSlot(spec.id ?? this.#freeId(spec), spec, spec.id === undefined)
    try {
      return await this.#start(slot)
    } catch (error) {
      // If it is the supervisor that has ended, the child may still be alive.
      await this.#stop(slot)
      this.#slots.delete(slot.id)
      throw error
    }
  }

  async terminateChild(id: string): Promise<void> {
    const slot = this.#find(id)
    slot.restart = undefined
    await this.#stop(slot)
    if (slot.spec.restart === 'temporary') this.#slots.delete(id)
  }

  async restartChild(id: string): Promise<ProcessId> {
    const slot = this.#findStopped(id)
    await this.#stop(slot)
    this.#refuseIfStopping()
    return this.#start(slot)
  }

  deleteChild(id: string): void {
    this.#slots.delete(this.#findStopped(id).id)
  }

  get childCount(): number {
    return this.#slots.size
  }

  *children(): Iterable<{ id: string; pid: ProcessId | undefined; restarts: number }> {
    for (const { id, actor, restarts } of this.#slots.values()) {
      yield { id, pid: actor?.ending === undefined ? actor?.pid : undefined, restarts }
    }
  }

  childEnded(pid: ProcessId, reason: unknown): Promise<void> | undefined {
    const slot = this.#running.get(pid)
    // A living child can send an exit signal too.
    if (slot === undefined || pid.actor !== undefined) return undefined
    this.#running.delete(pid)
    if (wantsRestart(slot.spec.restart, reason)) {
      // An abnormal reason is in the log already, in the line that has the child's pid.
      const cause = isAbnormal(reason, this.#self.system) ? {} : { reason }
      return this.#planRestart(slot, reason, { childPid: pid, ...cause })
    }
    if (slot.spec.restart === 'temporary' || slot.anonymous) this.#slots.delete(slot.id)
    return undefined
  }

  async restart(pending: PendingRestart): Promise<void> {
    for (const slot of pending.slots) {
      if (slot.restart !== pending || this.#interrupted) continue
      slot.restart = undefined
      slot.restarts++
      this.#self.runtime.restarts++
      try {
        await this.#start(slot)
      } catch (error) {
        if (this.#interrupted) return
        this.#log('error', slot, 'a child failed to restart', { err: error })
        // This takes over the children that were still to start.
        await this.#planRestart(slot, error, {})
        return
      }
    }
  }

  /** `fields` describe the child's end in the log. */
  async #planRestart(failed: Slot, reason: unknown, fields: object): Promise<void> {
    const self = this.#self
    const rules = this.#rules
    const now = self.runtime.env.clock.monotonic()
    const counted = countsAsRestart(reason)
    if (counted && !this.#intensity.allows(now)) {
      const limit = `more than ${rules.maxRestarts} restarts within ${rules.within} ms`
      this.#log('error', failed, `a supervisor gave up after ${limit}`, fields)
      self.stop('shutdown')
      return
    }
    this.#log('info', failed, 'restarting a child', fields)
    if (now - failed.startedAt >= recoveredAfterMs(rules)) failed.failures = 0
    const delayMs = counted ? backoffMs(rules, ++failed.failures, self.random()) : 0
    const group = affected(rules.strategy, failed, this.#slots.values())
    for (const slot of group.toReversed()) {
      if (slot !== failed) await this.#stop(slot)
      if (slot.spec.restart === 'temporary') this.#slots.delete(slot.id)
    }
    const pending = new PendingRestart(group.filter((slot) => this.#slots.has(slot.id)))
    for (const slot of pending.slots) slot.restart = pending
    void this.#stop(failed).then(() => {
      if (delayMs > 0) self.sendAfter(delayMs, self.pid, pending)
      else self.send(self.pid, pending)
    })
  }

  async #start(slot: Slot): Promise<ProcessId> {
    const self = this.#self
    const { behaviour, arg, name, id } = slot.spec
    if (this.#interrupted) throw stopped('shutdown')
    this.#starting = slot
    slot.startedAt = self.runtime.env.clock.monotonic()
    try {
      const pid = await self.waitFor<ProcessId>('the start of the child', slot.id, (wait) => {
        const options = { name, label: id ?? behaviour.name, standby: true }
        slot.actor = launch(self.runtime, self, behaviour, arg, options, self, wait)
      })
      this.#running.set(pid, slot)
      return pid
    } finally {
      this.#starting = undefined
    }
  }

  /** Resolves once the child has ended and its `finally` blocks have run, or its time is up. */
  async #stop(slot: Slot): Promise<void> {
    const { actor, spec } = slot
    if (actor === undefined) return
    this.#running.delete(actor.pid)
    // Its EXIT would be no news, and those of 100,000 children would look like a flood.
    if (actor.ending === undefined)
      actor.addExitHook({ onExit: () => actor.dropLink(this.#self.pid) })
    await waitForUnwind(actor, await shutDown(actor, this.#self.pid, spec.shutdownMs))
    if (slot.actor === actor) slot.actor = undefined
  }

  /** As for a call that came a moment later: nothing was done, so a retry is safe. */
  #refuseIfStopping(): void {
    if (this.#interrupted) throw new RookeryError('noproc', `${this.#self.pid} is stopping`)
  }

  #addSlot(id: string, spec: ChildSpec, anonymous: boolean): Slot {
    const slot = new Slot(id, spec, anonymous)
    this.#slots.set(id, slot)
    return slot
  }

  #freeId(spec: ChildSpec, reserved?: ReadonlySet<string | undefined>): string {
    const base = spec.behaviour.name ?? 'child'
    let id = base
    while (this.#slots.has(id) || reserved?.has(id)) id = `${base}-${++this.#numbered}`
    return id
  }

  #find(id: string): Slot {
    const slot = this.#slots.get(id)
    if (slot !== undefined) return slot
    throw new RookeryError('notFound', `the supervisor has no child ${quote(id)}`)
  }

  #findStopped(id: string): Slot {
    const slot = this.#find(id)
    const running = slot.actor !== undefined && this.#running.has(slot.actor.pid)
    if (!running && slot.restart === undefined) return slot
    throw new RookeryError('refused', `the child ${quote(id)} is running; terminate it first`)
  }

  #log(level: 'info' | 'error', slot: Slot, message: string, fields: object): void {
    this.#self.runtime.exitLog.write(level, this.#self, message, { child: slot.id, ...fields })
  }
}
