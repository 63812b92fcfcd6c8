import { inspect } from 'node:util'
import type { Actor } from '../actor/actor.js'
import { aFunction } from '../actor/arguments.js'
import { BaseContext } from '../actor/context.js'
import { shutDownAll } from '../actor/exits/shutdown.js'
import type { Runtime } from '../actor/runtime.js'
import { DEFAULT_TIMEOUT_MS } from '../actor/scheduling/wait.js'
import type { CallOptions, Logger, NodeStatus, Process, ProcessInfo } from '../actor/types.js'
import type { ClusterLayer } from '../cluster/cluster.js'
import { RookeryError } from '../env/errors.js'
import { Coordination } from '../locks/coordination.js'
import { askStore } from '../store/ask-store.js'
import { Store } from '../store/store.js'
import { appContext } from './app-context.js'

const DECOMMISSION_MS = 30_000

/** The node as the program sees it. */
export class Node extends BaseContext {
  readonly name: string
  readonly #cluster: ClusterLayer
  readonly #stopSystem: () => Promise<void>
  #stopping: Promise<void> | undefined

  /** `stopSystem` stops the system processes and closes the log and the `dataDir`. */
  constructor(runtime: Runtime, cluster: ClusterLayer, stopSystem: () => Promise<void>) {
    super(runtime, false)
    this.name = runtime.origin.name
    this.#cluster = cluster
    this.#stopSystem = stopSystem
  }

  get actor(): undefined {
    return undefined
  }

  get address(): string | undefined {
    return this.#cluster.own.address
  }

  get log(): Logger {
    return this.runtime.log
  }

  isLive(): boolean {
    return this.ending === undefined
  }

  run(body: (self: Process) => unknown): Promise<unknown> {
    return this.waitFor('the end of a run', undefined, (wait) => {
      aFunction('body', body)
      let answer = (reason: unknown): void => {
        if (reason === 'normal') wait.resolve(undefined)
        else wait.reject(asError(actor, reason))
      }
      // What the body throws goes to the caller, so it is not logged as a crash.
      const pid = this.spawn(async () => {
        try {
          const value = await body(actor.self)
          if (actor.isLive()) answer = () => wait.resolve(value)
        } catch (error) {
          if (actor.isLive()) answer = () => wait.reject(error)
          actor.endUnlogged(error)
        }
      })
      const actor = pid.actor as Actor
      actor.observe({ down: (reason) => answer(reason) })
    })
  }

  connect(address: string): Promise<string> {
    return this.waitFor('a connection to', address, (wait) => {
      const store = this.runtime.service(Store)
      this.#cluster
        .connect(address, (node, deadline) => store.untilSharedWith(node, deadline))
        .then(wait.resolve.bind(wait), wait.reject.bind(wait))
    })
  }

  nodes(): string[] {
    return this.#cluster.router.nodes()
  }

  ready(options?: CallOptions): Promise<void> {
    return askStore(this, 'a majority', options, DEFAULT_TIMEOUT_MS, (deadline) =>
      this.runtime.service(Coordination).ready(deadline),
    )
  }

  status(): NodeStatus {
    const { cluster, leader, voters } = this.runtime.service(Store).status()
    const members = this.#cluster
      .members()
      .map(({ name, address, state }) => ({ name, address, state, voter: voters.includes(name) }))
    return { cluster, leader, members }
  }

  processes(): ProcessInfo[] {
    const { actors, names } = this.runtime
    const ofProgram = actors.items().filter((actor) => !actor.system)
    return ofProgram.map((actor) => ({
      pid: actor.pid,
      label: actor.label,
      mailbox: actor.mailbox?.length ?? 0,
      links: [...(actor.links ?? [])],
      keys: names.keysOf(actor),
    }))
  }

  stop(): Promise<void> {
    this.#stopping ??= this.runtime.asyncContext.run(() => this.#stop())
    return this.#stopping
  }

  async decommission(): Promise<void> {
    await appContext(this.runtime).runDecommissionHooks()
    await askStore(this, 'a majority', undefined, DECOMMISSION_MS, (deadline) =>
      this.runtime.service(Store).decommission(deadline),
    )
    await this.stop()
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.stop()
  }

  [inspect.custom](): string {
    return `Node ${this.name}`
  }

  async #stop(): Promise<void> {
    this.runtime.stopping = true
    // Messages that were sent before `stop` was called are delivered first.
    await new Promise<void>((resolve) => this.runtime.scheduler.defer(resolve))
    await shutDownAll(this.runtime)
    this.runtime.exitLog.flush()
    this.fence('shutdown')
    await this.#stopSystem()
  }
}

function asError(actor: Actor, reason: unknown): Error {
  if (reason instanceof Error) return reason
  const message = `${actor.pid} ended with ${actor.runtime.exitLog.describe(reason)}`
  return new RookeryError('exited', message, { cause: reason })
}
