// A simulated computer with one node on it. Its address, disk and wall clock outlast a restart.

import type { ActorNode } from '../actor/node-types.js'
import { ignore } from '../actor/scheduling/wait.js'
import type { Logger } from '../actor/types.js'
import type { Env } from '../env/env.js'
import { printable, quote, RookeryError } from '../env/errors.js'
import { LineScan } from '../env/log/line-scan.js'
import { realEnv } from '../env/real-env.js'
import { scrub } from '../inspection/node-log.js'
import { nodeLogger } from '../node/logger.js'
import type { Node } from '../node/node.js'
import type { NodeOptions } from '../node/options.js'
import { startNodeOn } from '../node/start-node.js'
import { MessageWatch } from './mutation-detector.js'
import { VirtualClock } from './virtual-clock.js'
import { Platter, VirtualDisk } from './virtual-disk.js'
import { NodeNetwork, type Site, type VirtualNetwork } from './virtual-network.js'
import { describeWaits, waitsOf } from './waits.js'
import type { World } from './world.js'

/** 2030-01-01, at midnight UTC. */
const EPOCH_MS = 1_893_456_000_000
export const SECRET = 'the secret of a simulation'

/** One run of a node. */
interface Run {
  readonly clock: VirtualClock
  readonly station: NodeNetwork
  readonly disk: VirtualDisk
  node: Node | undefined
  /** Tells whoever waits for its start that it will never finish. */
  abandon: () => void
}

export class Machine {
  readonly site: Site
  readonly platter = new Platter()
  options: NodeOptions = {}
  skewMs = 0
  heapBytes = 4 * 1024 ** 3
  run: Run | undefined = undefined
  readonly #world: World
  readonly #network: VirtualNetwork

  constructor(network: VirtualNetwork, site: Site) {
    this.#world = network.world
    this.#network = network
    this.site = site
  }

  get name(): string {
    return this.options.name ?? this.site.address
  }

  /** Whether a node is starting or running here. */
  get busy(): boolean {
    return this.run !== undefined && this.run.node?.ending === undefined
  }

  /** Switches the machine on. */
  #boot(): Env {
    const world = this.#world
    const dice = world.dice.fork()
    const clock = new VirtualClock(world, () => EPOCH_MS + world.timeline.now + this.skewMs)
    const station = new NodeNetwork(this.#network, this.site, clock)
    const disk = new VirtualDisk(this.platter, clock, dice.fork())
    this.run = { clock, station, disk, node: undefined, abandon: ignore }
    return {
      clock,
      network: station,
      disk,
      heapBytes: this.heapBytes,
      random: () => dice.random(),
      uniqueId: () => Array.from({ length: 21 }, () => dice.between(0, 35).toString(36)).join(''),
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
    const run = this.run as Run
    return new Promise((resolve, reject) => {
      run.abandon = () =>
        reject(new RookeryError('stopped', `${this.name} crashed while it started`))
      startNodeOn(env, { ...this.options, logger: this.#logger(env, run) }).then(
        (node) => {
          run.node = node as unknown as Node
          run.node.runtime.tap = new MessageWatch(this.#world)
          if (this.run === run) resolve(node)
          else kill(run.node)
        },
        (error) => {
          reject(error)
          if (this.run === run) this.halt(false)
        },
      )
    })
  }

  /** Cuts the node off from the world, and then kills its processes, so that no wait is left. */
  halt(powerCut: boolean): void {
    const { run } = this
    if (run === undefined) return
    this.run = undefined
    run.station.halt(powerCut)
    run.disk.halt()
    run.clock.resume()
    if (run.node === undefined) run.abandon()
    else kill(run.node)
  }

  /** What the finished test left waiting stays unsettled, since nobody would handle a rejection. */
  dismantle(): void {
    const { run } = this
    if (run === undefined) return
    run.abandon = ignore
    if (run.node !== undefined) for (const wait of waitsOf(run.node)) wait.settled = true
    this.halt(true)
  }

  pause(ms: number): void {
    this.run?.clock.pause(ms)
    this.run?.node?.runtime.scheduler.interrupt()
  }

  /** How long it is until something happens here that the test or one of its processes has asked for. */
  untilPlanned(): number {
    const { run } = this
    if (run?.clock.paused) return run.clock.untilWaking
    return run?.node?.runtime.timers.msUntilKeepAliveTimer() ?? Number.POSITIVE_INFINITY
  }

  describeWaits(): string[] {
    const { run } = this
    if (run === undefined) return []
    if (run.node === undefined) return [`${this.name} is still starting`]
    return [...(run.clock.paused ? [`${this.name} is paused`] : []), ...describeWaits(run.node)]
  }

  /** Every line is an event. Without a logger of the test's, only errors are printed too. */
  #logger(env: Env, run: Run): Logger {
    const { logger } = this.options
    const given = nodeLogger(env, this.name, logger, this.options)
    const write =
      (level: keyof Logger): Logger['warn'] =>
      (fields, message) => {
        if (this.run !== run) return
        this.#world.trace.record(this.name, printable(message), () =>
          describeFields(scrub(fields, message, this.options.secret).fields, this.name),
        )
        if (logger !== undefined || level === 'error') given[level](fields, message)
      }
    return {
      debug: write('debug'),
      info: write('info'),
      warn: write('warn'),
      error: write('error'),
    }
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
