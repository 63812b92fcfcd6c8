import type { ActorNode } from '../actor/types.js'
import type { NodeOptions } from '../node/options.js'

export interface SimulateOptions {
  /** Default: ROOKERY_SEED, else a random one. */
  seed?: number
  /**
   * The virtual time after which the test fails. By default it fails once it has taken both an hour
   * and two million events, apart from those within a single long wait.
   */
  timeLimit?: number
}

/** A node or its name. Either stands for the machine, also before a start and after a restart. */
export type SimulatedNode = ActorNode | string

export interface NetworkFaults {
  /** How long traffic takes, one way. Default [1, 3]. */
  delay?: [min: number, max: number]
  /** How often a connection is reset, over the whole network. Default 0. */
  resetsPerMinute?: number
}

export interface DiskFaults {
  /** How long an operation takes. Default [0, 2]. */
  delay?: [min: number, max: number]
  /** How many more bytes fit: 0 is a full disk. Default `Infinity`. */
  free?: number
}

export interface Simulation {
  readonly seed: number
  /** The node's address is `${name}:7000`. Names are n1, n2, … unless given. */
  startNode(options?: NodeOptions): Promise<ActorNode>
  /** Nodes n1, n2, … that share one seed list, each with a disk, connected and ready. */
  cluster(size: number, options?: NodeOptions): Promise<ActorNode[]>
  /** Virtual time also runs on by itself whenever everything waits. */
  advance(ms: number): Promise<void>
  /** The virtual time since the simulation began. */
  elapsed(): number
  /**
   * Silently drops traffic between the sides, in place of any earlier partition or cut. A node on
   * two sides reaches both; a node on none reaches all.
   */
  partition(...sides: SimulatedNode[][]): void
  /** Silently drops traffic in one direction, in addition to what is dropped already. */
  cut(from: SimulatedNode, to: SimulatedNode): void
  heal(): void
  /** Resets the connections between two nodes. `one` notices at once. */
  reset(one: SimulatedNode, other: SimulatedNode): void
  /** A field of `faults` that is left out keeps its value. */
  network(faults: NetworkFaults): void
  /** A field of `faults` that is left out keeps its value. */
  disk(node: SimulatedNode, faults: DiskFaults): void
  /** The heap limit, which sets the memory budget, from the node's next start on. Default 4 GiB. */
  heap(node: SimulatedNode, bytes: number): void
  /** A power cut: the node falls silent, and what was not synced is lost or torn. */
  crash(node: SimulatedNode): void
  /** As `crash`, but the machine lives on and closes the node's sockets, as after SIGKILL. */
  kill(node: SimulatedNode): void
  /** Starts the node with the options and disk that it had. If it still runs, it is killed first. */
  restart(node: SimulatedNode, options?: { wipe?: boolean }): Promise<ActorNode>
  /** The node runs no code for `ms`, while its clocks go on. */
  pause(node: SimulatedNode, ms: number): void
  /** Moves the node's wall clock. */
  skew(node: SimulatedNode, ms: number): void
  random(): number
  /** A hash of every event so far. */
  fingerprint(): string
}
