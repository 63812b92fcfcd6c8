// The `sim` object: starts nodes, advances time and injects faults.

import { aBoolean, aCount, aDuration, checkFields, expecting } from '../actor/arguments.js'
import type { ActorNode } from '../actor/types.js'
import { badArgument, quote, RookeryError } from '../env/errors.js'
import { checkNodeOptions, DEFAULT_LEASE_MS, type NodeOptions } from '../node/options.js'
import { MAX_VOTERS } from '../store/embedded/lifecycle/voter-choice.js'
import { SECRET, SimulatedMachine } from './machine.js'
import type { Random } from './random.js'
import type { DiskFaults, NetworkFaults, SimulatedNode, Simulation } from './types.js'
import { VirtualNetwork } from './virtual-network.js'
import type { World } from './world.js'

const PORT = 7000
const FORMING_MS = 60_000
const FORMING_POLL_MS = 20
const LONG_WAIT_MS = 60_000
/** One in this many calls of `advance(0)` takes 1 ms, so that a polling loop lets time pass. */
const IDLE_ADVANCES_PER_MS = 100

const isAmount = (value: unknown): boolean => Number.isFinite(value) && Number(value) >= 0
const aRate = expecting('a number from 0 up', isAmount)
const aSize = expecting('a number of bytes', (value) => isAmount(value) || value === Infinity)
const anOffset = expecting('a number of milliseconds', Number.isFinite)
const isPair = (value: unknown): value is [number, number] =>
  Array.isArray(value) && value.length === 2 && value.every(isAmount)
const aRange = expecting('[min, max] in milliseconds', (pair) => isPair(pair) && pair[0] <= pair[1])

export class SimulationControls implements Simulation {
  readonly seed: number
  readonly machines: SimulatedMachine[] = []
  /** The latest time that the test has asked to advance to. */
  advancingTo = 0
  /** The end of the latest long wait. */
  longWaitUntil = 0
  longestLeaseMs = DEFAULT_LEASE_MS
  readonly #world: World
  readonly #network: VirtualNetwork
  readonly #rng: Random
  readonly #machinesByNode = new WeakMap<ActorNode, SimulatedMachine>()
  #named = 0
  #idleAdvances = 0

  constructor(world: World, seed: number) {
    this.#world = world
    this.seed = seed
    this.#network = new VirtualNetwork(world)
    this.#rng = world.rng.fork()
  }

  async startNode(given: NodeOptions = {}): Promise<ActorNode> {
    checkNodeOptions(given)
    const name = given.name ?? this.#nextName()
    const options = { listen: PORT, ...given, name }
    const listen =
      typeof options.listen === 'number' ? `${name}:${options.listen || PORT}` : options.listen
    const hostname = name.replaceAll(':', '-')
    const address = listen?.replace(/^(0\.0\.0\.0|\[::\])(?=:)/, hostname) ?? `${hostname}:${PORT}`
    const machine = this.#machineAt(options.advertise ?? address)
    if (machine.busy) {
      const problem = `${quote(machine.name)} is running at ${quote(machine.host.address)}`
      throw new RookeryError('taken', `${problem}; give this node another name or listen address`)
    }
    const { seeds = [], secret = SECRET } = given
    machine.options = { ...options, listen, seeds, secret }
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
    // Nodes that join an existing cluster may find that it has enough voters.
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
      this.noteWait(ms)
      timeline.last(ms > 0 || ++this.#idleAdvances % IDLE_ADVANCES_PER_MS > 0 ? ms : 1, resolve)
    })
  }

  /** Records a wait. The events during a long wait do not count towards the test's event limit. */
  noteWait(ms: number): void {
    if (ms >= LONG_WAIT_MS) this.longWaitUntil = Math.max(this.longWaitUntil, this.elapsed() + ms)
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
    this.#network.heal()
    const everyone = new Set(groups.flat())
    for (const machine of everyone) {
      const reached = new Set(groups.filter((side) => side.includes(machine)).flat())
      for (const other of everyone) if (!reached.has(other)) machine.host.cutTo.add(other.host)
    }
  }

  cut(from: SimulatedNode, to: SimulatedNode): void {
    const [sender, receiver] = [this.#machineOf(from), this.#machineOf(to)]
    this.#record(`cut from ${sender.name} to ${receiver.name}`)
    sender.host.cutTo.add(receiver.host)
  }

  heal(): void {
    this.#record('heal')
    this.#network.heal()
  }

  reset(one: SimulatedNode, other: SimulatedNode): void {
    const { host } = this.#machineOf(other)
    for (const socket of this.#machineOf(one).incarnation?.nodeNetwork.sockets ?? []) {
      if (socket.other.nodeNetwork.host === host) this.#network.reset(socket)
    }
  }

  network(faults: NetworkFaults): void {
    checkFields('the faults', faults, { delay: aRange, resetsPerMinute: aRate })
    this.#record(`network ${quote(faults)}`)
    if (faults.delay !== undefined) this.#network.delay = wholeRange(faults.delay)
    if (faults.resetsPerMinute !== undefined) this.#network.resetAtRandom(faults.resetsPerMinute)
  }

  disk(node: SimulatedNode, faults: DiskFaults): void {
    checkFields('the faults', faults, { delay: aRange, free: aSize })
    const { storage } = this.#traceFault(`disk ${quote(faults)} of`, node)
    if (faults.delay !== undefined) storage.delay = wholeRange(faults.delay)
    if (faults.free !== undefined) storage.freeBytes = faults.free
  }

  heap(node: SimulatedNode, bytes: number): void {
    aCount('bytes', bytes)
    this.#machineOf(node).heapBytes = bytes
  }

  crash(node: SimulatedNode): void {
    this.#traceFault('crash', node).halt(true)
  }

  kill(node: SimulatedNode): void {
    this.#traceFault('kill', node).halt(false)
  }

  async restart(node: SimulatedNode, options: { wipe?: boolean } = {}): Promise<ActorNode> {
    checkFields('the options', options, { wipe: aBoolean })
    const machine = this.#traceFault(options.wipe ? 'wipe and restart' : 'restart', node)
    machine.halt(false)
    if (options.wipe) machine.storage.wipe()
    return this.#start(machine)
  }

  pause(node: SimulatedNode, ms: number): void {
    aDuration('ms', ms)
    this.#traceFault(`pause for ${ms} ms`, node).pause(ms)
  }

  skew(node: SimulatedNode, ms: number): void {
    anOffset('ms', ms)
    this.#traceFault(`skew by ${ms} ms`, node).skewMs += ms
  }

  random(): number {
    return this.#rng.random()
  }

  fingerprint(): string {
    return this.#world.trace.fingerprint()
  }

  #machineAt(address: string): SimulatedMachine {
    const host = this.#network.host(address)
    const known = this.machines.find((machine) => machine.host === host)
    const machine = known ?? new SimulatedMachine(this.#network, host)
    if (known === undefined) this.machines.push(machine)
    return machine
  }

  async #start(machine: SimulatedMachine): Promise<ActorNode> {
    this.#world.progress()
    const node = await machine.start()
    this.#machinesByNode.set(node, machine)
    return node
  }

  #nextName(): string {
    const name = `n${++this.#named}`
    return this.#findNamed(name) === undefined ? name : this.#nextName()
  }

  #findNamed(name: string): SimulatedMachine | undefined {
    return this.machines.findLast((machine) => machine.options.name === name)
  }

  #machineOf(node: SimulatedNode): SimulatedMachine {
    if (typeof node === 'string') return this.#findNamed(node) ?? this.#machineAt(`${node}:${PORT}`)
    const machine = this.#machinesByNode.get(node)
    if (machine === undefined) throw badArgument('node', 'a node of this simulation', node)
    return machine
  }

  /** Traces a fault, and returns the machine of `node`, which must have been started before. */
  #traceFault(what: string, node: SimulatedNode): SimulatedMachine {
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
