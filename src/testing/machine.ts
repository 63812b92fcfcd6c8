// A simulated computer with one node on it. Its address, disk and wall clock outlast a restart.

import { ignore } from '../actor/scheduling/wait.js'
import type { ActorNode, Logger } from '../actor/types.js'
import type { Env } from '../env/env.js'
import { printable, quote, RookeryError } from '../env/errors.js'
import { LineScan } from '../env/log/line-scan.js'
import { realEnv } from '../env/real-env.js'
import { scrub } from '../inspection/node-log.js'
import { nodeLogger } from '../node/logger.js'
import type { Node } from '../node/node.js'
import type { NodeOptions } from '../node/options.js'
import { startNodeOn } from '../node/start-node.js'
import { MutationDetector } from './mutation-detector.js'
import { VirtualClock } from './virtual-clock.js'
import { StableStorage, VirtualDisk } from './virtual-disk.js'
import { NodeNetwork, type VirtualHost, type VirtualNetwork } from './virtual-network.js'
import { describeWaits, waitsOf } from './waits.js'

/** 2030-01-01, at midnight UTC. */
const EPOCH_MS = 1_893_456_000_000
export const SECRET = 'the secret of a simulation'

/** One incarnation of a node, from its start until it stops or crashes. */
interface Incarnation {
  readonly clock: VirtualClock
  readonly nodeNetwork: NodeNetwork
  readonly disk: VirtualDisk
  node: Node | undefined
  /** Rejects the pending `start`. */
  abortStart: () => void
}

export class SimulatedMachine {
  readonly host: VirtualHost
  readonly storage = new StableStorage()
  options: NodeOptions = {}
  skewMs = 0
  heapBytes = 4 * 1024 ** 3
  incarnation: Incarnation | undefined = undefined
  readonly #network: VirtualNetwork

  constructor(network: VirtualNetwork, host: VirtualHost) {
    this.#network = network
    this.host = host
  }

  get name(): string {
    return this.options.name ?? this.host.address
  }

  /** Whether a node is starting or running here. */
  get busy(): boolean {
    return this.incarnation !== undefined && this.incarnation.node?.ending === undefined
  }

  /** Begins a new incarnation, and returns its environment. */
  #boot(): Env {
    const { world } = this.#network
    const rng = world.rng.fork()
    const clock = new VirtualClock(world, () => EPOCH_MS + world.timeline.now + this.skewMs)
    const nodeNetwork = new NodeNetwork(this.#network, this.host, clock)
    const disk = new VirtualDisk(this.storage, clock, rng.fork())
    this.incarnation = { clock, nodeNetwork, disk, node: undefined, abortStart: ignore }
    return {
      clock,
      network: nodeNetwork,
      disk,
      heapBytes: this.heapBytes,
      random: () => rng.random(),
      uniqueId: () => Array.from({ length: 21 }, () => rng.between(0, 35).toString(36)).join(''),
      userSecret: async () => SECRET,
      variable: () => undefined,
      report: realEnv.report,
      usage: () => ({ memoryBytes: 0, cpuMs: 0 }),
      async search(query, parts) {
        const scan = new LineScan(query, parts)
        return { next: async () => scan.next(), close: () => scan.close() }
      },
    }
  }

  start(): Promise<ActorNode> {
    this.halt(false)
    const env = this.#boot()
    const incarnation = this.incarnation as Incarnation
    return new Promise((resolve, reject) => {
      incarnation.abortStart = () =>
        reject(new RookeryError('stopped', `${this.name} crashed while it started`))
      startNodeOn(env, { ...this.options, logger: this.#logger(env, incarnation) }).then(
        (node) => {
          incarnation.node = node as unknown as Node
          incarnation.node.runtime.tap = new MutationDetector(this.#network.world)
          if (this.incarnation === incarnation) resolve(node)
          else kill(incarnation.node)
        },
        (error) => {
          reject(error)
          if (this.incarnation === incarnation) this.halt(false)
        },
      )
    })
  }

  /** Detaches the node from the network and disk, then kills its processes to settle all waits. */
  halt(powerCut: boolean): void {
    const { incarnation } = this
    if (incarnation === undefined) return
    this.incarnation = undefined
    incarnation.nodeNetwork.halt(powerCut)
    incarnation.disk.halt()
    incarnation.clock.resume()
    if (incarnation.node === undefined) incarnation.abortStart()
    else kill(incarnation.node)
  }

  /** Halts after the test, whose waits stay unsettled since nobody would handle a rejection. */
  tearDown(): void {
    if (this.incarnation === undefined) return
    const { node } = this.incarnation
    this.incarnation.abortStart = ignore
    if (node !== undefined) for (const wait of waitsOf(node)) wait.settled = true
    this.halt(true)
  }

  pause(ms: number): void {
    this.incarnation?.clock.pause(ms)
    this.incarnation?.node?.runtime.scheduler.interrupt()
  }

  /** The time until the node resumes, or until the next timer set by the test or its processes. */
  msUntilNextTimer(): number {
    const { clock, node } = this.incarnation ?? {}
    return clock?.msUntilResume ?? node?.runtime.timers.msUntilKeepAliveTimer() ?? Infinity
  }

  describeWaits(): string[] {
    const { incarnation } = this
    if (incarnation === undefined) return []
    if (incarnation.node === undefined) return [`${this.name} is still starting`]
    const waits = describeWaits(incarnation.node)
    return incarnation.clock.paused ? [`${this.name} is paused`, ...waits] : waits
  }

  /** Traces every log line. Forwards them all to the test's logger, or else prints only errors. */
  #logger(env: Env, incarnation: Incarnation): Logger {
    const { logger } = this.options
    const given = nodeLogger(env, this.name, logger, this.options)
    const write = (level: keyof Logger, fields: object, message: string): void => {
      if (this.incarnation !== incarnation) return
      this.#network.world.trace.record(this.name, printable(message), () =>
        describeFields(scrub(fields, message, this.options.secret).fields, this.name),
      )
      if (logger !== undefined || level === 'error') given[level](fields, message)
    }
    const at = (level: keyof Logger) => write.bind(undefined, level)
    return { debug: at('debug'), info: at('info'), warn: at('warn'), error: at('error') }
  }
}

function kill(node: Node): void {
  node.runtime.scheduler.interrupt()
  if (node.ending === undefined) node.fence('killed')
  for (const actor of node.runtime.actors.items()) actor.endUnlogged('killed')
}

function describeFields(fields: object, node: string): string {
  return Object.entries(fields)
    .filter(([name, value]) => name !== 'stack' && value !== undefined)
    .filter(([name, value]) => name !== 'node' || value !== node)
    .map(([name, value]) => ` ${name}=${quote((name === 'err' && Object(value).message) || value)}`)
    .join('')
}
