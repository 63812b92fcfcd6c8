// The state of a running supervisor, and its reaction to a child's exit. Each method runs as a
// handler of the supervisor's server, so no two overlap. A backoff is a timer and not a handler, so
// the supervisor answers calls and can be shut down meanwhile.

import type { Actor } from '../actor/actor.js'
import { isAbnormal } from '../actor/exits/exit-log.js'
import { shutDown, waitForUnwind } from '../actor/exits/shutdown.js'
import { launch } from '../actor/launch.js'
import type { ProcessId } from '../actor/pid.js'
import { stopped } from '../actor/scheduling/wait.js'
import { quote, RookeryError } from '../env/errors.js'
import type { ChildSpec } from './child.js'
import { countsAsRestart, type RestartPolicy, wantsRestart } from './restart-policy.js'

/** What the supervisor keeps about a child across its restarts. */
interface ChildRecord {
  readonly id: string
  readonly spec: ChildSpec
  /** It was added without an id, so it is deleted once it ends and is not to be restarted. */
  readonly anonymous: boolean
  /** The latest process, which may have ended. */
  actor: Actor | undefined
  restart: PendingRestart | undefined
  restarts: number
  /** Consecutive failures, for the backoff. */
  failures: number
  startedAt: number
}

/** The supervisor's message to itself that these children may start again. */
export class PendingRestart {
  readonly children: readonly ChildRecord[]

  constructor(children: readonly ChildRecord[]) {
    this.children = children
  }
}

export class Supervision {
  readonly #self: Actor
  readonly #policy: RestartPolicy
  /** By id, in start order. */
  readonly #children = new Map<string, ChildRecord>()
  /** The children whose exit the supervisor has neither handled nor asked for. */
  readonly #running = new Map<ProcessId, ChildRecord>()
  #lastIdSuffix = 1
  #starting: ChildRecord | undefined = undefined
  #interrupted = false

  constructor(self: Actor, policy: RestartPolicy) {
    this.#self = self
    this.#policy = policy
    self.trapExits = true
  }

  async startAll(specs: readonly ChildSpec[]): Promise<void> {
    const reserved = new Set(specs.map((spec) => spec.id))
    try {
      for (const spec of specs) {
        await this.#start(this.#addChild(spec.id ?? this.#freeId(spec, reserved), spec, false))
      }
    } catch (error) {
      await this.stopAll()
      throw error
    }
  }

  async stopAll(): Promise<void> {
    for (const child of [...this.#children.values()].reverse()) await this.#stop(child)
  }

  /** Called at shutdown: stops the child that is starting, whose `init` might never finish. */
  interrupt(): void {
    this.#interrupted = true
    const child = this.#starting
    if (child?.actor) void shutDown(child.actor, this.#self.pid, child.spec.shutdownMs)
  }

  /** Stops the children of a killed supervisor, even those that trap and ignore its exit signal. */
  async stopOrphans(): Promise<void> {
    await Promise.all(Array.from(this.#children.values(), (child) => this.#stop(child)))
  }

  async startChild(spec: ChildSpec): Promise<ProcessId> {
    if (spec.id !== undefined && this.#children.has(spec.id)) {
      throw new RookeryError('taken', `the supervisor already has a child ${quote(spec.id)}`)
    }
    this.#refuseIfStopping()
    const child = this.#addChild(spec.id ?? this.#freeId(spec), spec, spec.id === undefined)
    try {
      return await this.#start(child)
    } catch (error) {
      // If it is the supervisor that has ended, the child may still be alive.
      await this.#stop(child)
      this.#children.delete(child.id)
      throw error
    }
  }

  async terminateChild(id: string): Promise<void> {
    const child = this.#find(id)
    child.restart = undefined
    await this.#stop(child)
    if (child.spec.restart === 'temporary') this.#children.delete(id)
  }

  async restartChild(id: string): Promise<ProcessId> {
    const child = this.#findStopped(id)
    await this.#stop(child)
    this.#refuseIfStopping()
    return this.#start(child)
  }

  deleteChild(id: string): void {
    this.#children.delete(this.#findStopped(id).id)
  }

  get childCount(): number {
    return this.#children.size
  }

  *children(): Iterable<{ id: string; pid: ProcessId | undefined; restarts: number }> {
    for (const { id, actor, restarts } of this.#children.values()) {
      yield { id, pid: actor?.ending === undefined ? actor?.pid : undefined, restarts }
    }
  }

  childEnded(pid: ProcessId, reason: unknown): Promise<void> | undefined {
    const child = this.#running.get(pid)
    // A living child can send an exit signal too.
    if (child === undefined || pid.actor !== undefined) return undefined
    this.#running.delete(pid)
    if (wantsRestart(child.spec.restart, reason)) {
      // An abnormal reason is in the log already, in the line that has the child's pid.
      const cause = isAbnormal(reason, this.#self.system) ? {} : { reason }
      return this.#planRestart(child, reason, { childPid: pid, ...cause })
    }
    if (child.spec.restart === 'temporary' || child.anonymous) this.#children.delete(child.id)
    return undefined
  }

  async restart(pending: PendingRestart): Promise<void> {
    for (const child of pending.children) {
      if (child.restart !== pending || this.#interrupted) continue
      child.restart = undefined
      child.restarts++
      this.#self.runtime.restarts++
      try {
        await this.#start(child)
      } catch (error) {
        if (this.#interrupted) return
        this.#log('error', child, 'a child failed to restart', { err: error })
        // The new plan includes the children that `pending` had yet to start.
        await this.#planRestart(child, error, {})
        return
      }
    }
  }

  /** `fields` describe the child's end in the log. */
  async #planRestart(failed: ChildRecord, reason: unknown, fields: object): Promise<void> {
    const self = this.#self
    const policy = this.#policy
    const now = self.runtime.env.clock.monotonic()
    const counted = countsAsRestart(reason)
    if (counted && !policy.allows(now)) {
      const limit = `more than ${policy.maxRestarts} restarts within ${policy.within} ms`
      this.#log('error', failed, `a supervisor gave up after ${limit}`, fields)
      self.stop('shutdown')
      return
    }
    this.#log('info', failed, 'restarting a child', fields)
    if (now - failed.startedAt >= policy.recoveredAfterMs) failed.failures = 0
    const delayMs = counted ? policy.backoffMs(++failed.failures, self.random()) : 0
    const group = policy.affected(failed, this.#children.values())
    for (const child of group.toReversed()) {
      if (child !== failed) await this.#stop(child)
      if (child.spec.restart === 'temporary') this.#children.delete(child.id)
    }
    const pending = new PendingRestart(group.filter((child) => this.#children.has(child.id)))
    for (const child of pending.children) child.restart = pending
    void this.#stop(failed).then(() => {
      if (delayMs > 0) self.sendAfter(delayMs, self.pid, pending)
      else self.send(self.pid, pending)
    })
  }

  async #start(child: ChildRecord): Promise<ProcessId> {
    const self = this.#self
    const { behaviour, arg, name, id } = child.spec
    if (this.#interrupted) throw stopped('shutdown')
    this.#starting = child
    child.startedAt = self.runtime.env.clock.monotonic()
    try {
      const pid = await self.waitFor<ProcessId>('the start of the child', child.id, (wait) => {
        const options = { name, label: id ?? behaviour.name, standby: true }
        child.actor = launch(self.runtime, self, behaviour, arg, options, self, wait)
      })
      this.#running.set(pid, child)
      return pid
    } finally {
      this.#starting = undefined
    }
  }

  /** Resolves once the child has ended and its `finally` blocks have run, or its time is up. */
  async #stop(child: ChildRecord): Promise<void> {
    const { actor, spec } = child
    if (actor === undefined) return
    const parent = this.#self.pid
    this.#running.delete(actor.pid)
    // Unlinks at the exit, or the EXITs of 100,000 stopped children would flood the mailbox.
    if (actor.ending === undefined) actor.addExitHook({ onExit: () => actor.dropLink(parent) })
    await waitForUnwind(actor, await shutDown(actor, parent, spec.shutdownMs))
    if (child.actor === actor) child.actor = undefined
  }

  /** 'noproc' is what a slightly later call would get: nothing was done, so a retry is safe. */
  #refuseIfStopping(): void {
    if (this.#interrupted) throw new RookeryError('noproc', `${this.#self.pid} is stopping`)
  }

  #addChild(id: string, spec: ChildSpec, anonymous: boolean): ChildRecord {
    const counts = { restarts: 0, failures: 0, startedAt: 0 }
    const child = { id, spec, anonymous, actor: undefined, restart: undefined, ...counts }
    this.#children.set(id, child)
    return child
  }

  #freeId(spec: ChildSpec, reserved?: ReadonlySet<string | undefined>): string {
    const base = spec.behaviour.name ?? 'child'
    let id = base
    while (this.#children.has(id) || reserved?.has(id)) id = `${base}-${++this.#lastIdSuffix}`
    return id
  }

  #find(id: string): ChildRecord {
    const child = this.#children.get(id)
    if (child !== undefined) return child
    throw new RookeryError('notFound', `the supervisor has no child ${quote(id)}`)
  }

  #findStopped(id: string): ChildRecord {
    const child = this.#find(id)
    const running = child.actor !== undefined && this.#running.has(child.actor.pid)
    if (!running && child.restart === undefined) return child
    throw new RookeryError('refused', `the child ${quote(id)} is running; terminate it first`)
  }

  #log(level: 'info' | 'error', child: ChildRecord, message: string, fields: object): void {
    this.#self.runtime.exitLog.write(level, this.#self, message, { child: child.id, ...fields })
  }
}
