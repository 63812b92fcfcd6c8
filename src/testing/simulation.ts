// What a test can do to its simulated cluster.

import { aBoolean, aCount, aDuration, checkFields, expecting } from '../actor/arguments.js'
import type { ActorNode } from '../actor/node-types.js'
import { badArgument, quote, RookeryError } from '../env/errors.js'
import { checkNodeOptions, DEFAULT_LEASE_MS, type NodeOptions } from '../node/options.js'
import { MAX_VOTERS } from '../store/embedded/lifecycle/voter-choice.js'
import { Machine, SECRET } from './machine.js'
import type { Random } from './random.js'
import type { DiskFaults, NetworkFaults, SimulatedNode, Simulation } from './types.js'
import { type Site, VirtualNetwork } from './virtual-network.js'
import type { World } from './world.js'

const PORT = 7000
const FORMING_MS = 60_000
const FORMING_POLL_MS = 20
const LEAP_MS = 60_000
/** A loop of `advance(0)` lets time pass too. */
const IDLE_ADVANCES_PER_MS = 100

const isAmount = (value: unknown): boolean => Number.isFinite(value) && Number(value) >= 0
const aRate = expecting('a number from 0 up', isAmount)
const aSize = expecting('a number of bytes', (value) => isAmount(value) || value === Infinity)
const anOffset = expecting('a number of milliseconds', Number.isFinite)
const aRange = expecting(
  '[min, max] in milliseconds',
  (value) =>
    Array.isArray(value) && value.length === 2 && value.every(isAmount) && value[0] <= value[1],
)

export class Controls implements Simulation {
  readonly seed: number
  readonly machines = new Map<Site, Machine>()
  /** The time up to which the test has asked to wait; and up to which in one long wait. */
  advancingTo = 0
  leapingTo = 0
  longestLeaseMs = DEFAULT_LEASE_MS
  readonly #world: World
  readonly #wires: VirtualNetwork
  readonly #dice: Random
  readonly #homes = new WeakMap<ActorNode, Machine>()
  #named = 0
  #idleAdvances = 0

  constructor(world: World, seed: number) {
    this.#world = world
    this.seed = seed
    this.#wires = new VirtualNetwork(world)
    this.#dice = world.dice.fork()
  }

  async startNode(given: NodeOptions = {}): Promise<ActorNode> {
    checkNodeOptions(given)
    const name = given.name ?? this.#nextName()
    const options = { listen: PORT, ...given, name }
    const listen =
      typeof options.listen === 'number' ? `${name}:${options.listen || PORT}` : options.listen
    const host = name.replaceAll(':', '-')
    const place = listen?.replace(/^(0\.0\.0\.0|\[::\])(?=:)/, host) ?? `${host}:${PORT}`
    const machine = this.#machineAt(options.advertise ?? place)
    if (machine.busy) {
      const problem = `${quote(machine.name)} is running at ${quote(machine.site.address)}`
      throw new RookeryError('taken', `${problem}; give this node another name or listen address`)
    }
    machine.options = {
      ...options,
      listen,
      seeds: given.seeds ?? [],
      secret: given.secret ?? SECRET,
    }
    this.longestLeaseMs = Math.max(this.longestLeaseMs, given.lease ?? 0)
    return this.#start(machine)
  }

  async cluster(size: number, options: NodeOptions = {}): Promise<ActorNode[]> {
    aCount('size', size)
    checkNodeOptions(options)
    const names = Array.from({ length: size }, () => this.#nextName())
    const seeds = options.seeds ?? names.map((name) => `${name}:${PORT}`)
    const nodes = await Promise.all(
      names.map((name) => this.startNode({ dataDir: '/data', ...options, seeds, name })),
    )
    // Nodes that join other seeds may find the seats taken.
    const voters = options.seeds === undefined ? Math.min(size, MAX_VOTERS) : 0
    const members = options.hidden ? [] : names
    const deadline = this.elapsed() + FORMING_MS
    while (!nodes.every((node) => sees(node, members, voters))) {
      if (this.elapsed() > deadline) {
        const views = nodes.map((node) => `${node.name} sees ${quote(node.status().members)}`)
        throw new RookeryError('timeout', `the cluster did not form: ${views.join('; ')}`)
      }
      await this.advance(FORMING_POLL_MS)
    }
    await Promise.all(nodes.map((node) => node.ready({ timeout: FORMING_MS })))
    return nodes
  }

  advance(ms: number): Promise<void> {
    const { timeline } = this.#world
    return new Promise((resolve) => {
      aRate('ms', ms)
      this.advancingTo = Math.max(this.advancingTo, timeline.now + ms)
      this.leap(ms)
      timeline.last(ms > 0 || ++this.#idleAdvances % IDLE_ADVANCES_PER_MS > 0 ? ms : 1, resolve)
    })
  }

  /** Notes a wait. The events within a long one do not count towards the test's limit. */
  leap(ms: number): void {
    if (ms >= LEAP_MS) this.leapingTo = Math.max(this.leapingTo, this.elapsed() + ms)
  }

  elapsed(): number {
    return this.#world.timeline.now
  }

  partition(...sides: SimulatedNode[][]): void {
    if (sides.length < 2 || !sides.every(Array.isArray)) {
      throw badArgument('the sides', 'two or more arrays of nodes', sides)
    }
    const groups = sides.map((side) => side.map((node) => this.#machineOf(node)))
    this.#record(`partition ${groups.map((side) => side.map(({ name }) => name)).join(' | ')}`)
    this.#wires.heal()
    const everyone = new Set(groups.flat())
    for (const machine of everyone) {
      const reached = new Set(groups.filter((side) => side.includes(machine)).flat())
      for (const other of everyone) if (!reached.has(other)) machine.site.cutTo.add(other.site)
    }
  }

  cut(from: SimulatedNode, to: SimulatedNode): void {
    const [sender, receiver] = [this.#machineOf(from), this.#machineOf(to)]
    this.#record(`cut from ${sender.name} to ${receiver.name}`)
    sender.site.cutTo.add(receiver.site)
  }

  heal(): void {
    this.#record('heal')
    this.#wires.heal()
  }

  reset(one: SimulatedNode, other: SimulatedNode): void {
    const { site } = this.#machineOf(other)
    for (const socket of this.#machineOf(one).run?.station.sockets ?? []) {
      if (socket.other.station.site === site) this.#wires.reset(socket)
    }
  }

  network(faults: NetworkFaults): void {
    checkFields('the faults', faults, { delay: aRange, resetsPerMinute: aRate })
    this.#record(`network ${quote(faults)}`)
    if (faults.delay !== undefined) this.#wires.delay = wholeRange(faults.delay)
    if (faults.resetsPerMinute !== undefined) this.#wires.resetAtRandom(faults.resetsPerMinute)
  }

  disk(node: SimulatedNode, faults: DiskFaults): void {
    checkFields('the faults', faults, { delay: aRange, free: aSize })
    const { platter } = this.#act(`disk ${quote(faults)} of`, node)
    if (faults.delay !== undefined) platter.delay = wholeRange(faults.delay)
    if (faults.free !== undefined) platter.freeBytes = faults.free
  }

  heap(node: SimulatedNode, bytes: number): void {
    aCount('bytes', bytes)
    this.#machineOf(node).heapBytes = bytes
  }

  crash(node: SimulatedNode): void {
    this.#act('crash', node).halt(true)
  }

  kill(node: SimulatedNode): void {
    this.#act('kill', node).halt(false)
  }

  async restart(node: SimulatedNode, options: { wipe?: boolean } = {}): Promise<ActorNode> {
    checkFields('the options', options, { wipe: aBoolean })
    const machine = this.#act(options.wipe ? 'wipe and restart' : 'restart', node)
    machine.halt(false)
    if (options.wipe) machine.platter.wipe()
    return this.#start(machine)
  }

  pause(node: SimulatedNode, ms: number): void {
    aDuration('ms', ms)
    this.#act(`pause for ${ms} ms`, node).pause(ms)
  }

  skew(node: SimulatedNode, ms: number): void {
    anOffset('ms', ms)
    this.#act(`skew by ${ms} ms`, node).skewMs += ms
  }

  random(): number {
    return this.#dice.random()
  }

  fingerprint(): string {
    return this.#world.trace.fingerprint()
  }

  #machineAt(address: string): Machine {
    const site = this.#wires.site(address)
    const machine = this.machines.get(site) ?? new Machine(this.#wires, site)
    this.machines.set(site, machine)
    return machine
  }

  async #start(machine: Machine): Promise<ActorNode> {
    this.#world.progress()
    const node = await machine.start()
    this.#homes.set(node, machine)
    return node
  }

  #nextName(): string {
    const name = `n${++this.#named}`
    return this.#findNamed(name) === undefined ? name : this.#nextName()
  }

  #findNamed(name: string): Machine | undefined {
    return [...this.machines.values()].findLast((machine) => machine.options.name === name)
  }

  #machineOf(node: SimulatedNode): Machine {
    if (typeof node === 'string') return this.#findNamed(node) ?? this.#machineAt(`${node}:${PORT}`)
    const machine = this.#homes.get(node)
    if (machine === undefined) throw badArgument('node', 'a node of this simulation', node)
    return machine
  }

  /** Records a fault of a node that has been started. */
  #act(what: string, node: SimulatedNode): Machine {
    const machine = this.#machineOf(node)
    if (machine.options.name === undefined) {
      throw badArgument('node', 'a node of this simulation', node)
    }
    this.#record(`${what} ${machine.name}`)
    return machine
  }

  #record(what: string): void {
    this.#world.progress()
    this.#world.trace.record('test', what)
  }
}

function wholeRange([min, max]: [number, number]): [number, number] {
  return [Math.ceil(min), Math.ceil(max)]
}

function sees(node: ActorNode, members: string[], voters: number): boolean {
  const reached = new Set([node.name, ...node.nodes()])
  if (!members.every((name) => reached.has(name))) return false
  return node.status().members.filter((member) => member.voter).length >= voters
}
