import {
  aBoolean,
  anObject,
  type Check,
  checkFields,
  expecting,
  someText,
} from '../actor/arguments.js'
import { checkBehaviour } from '../actor/launch.js'
import { isNodeName } from '../actor/pid.js'
import type { AnyBehaviour, Logger } from '../actor/types.js'
import { badArgument, quote, RookeryError } from '../env/errors.js'

export interface Coordinator {
  readonly __coordinator: true
}

export interface NodeOptions {
  /** Unique in the cluster. Default: generated, and kept in `dataDir` if there is one. */
  name?: string
  /** A port (on 127.0.0.1; 0 picks a free one) or 'host:port'. Absent: no port is opened. */
  listen?: number | string
  /** The address that other nodes dial, where it differs from `listen`. */
  advertise?: string
  /** Addresses to join through. May hold the node's own, so all nodes can share one list. */
  seeds?: readonly string[]
  /** Default: ROOKERY_SECRET, else a per-user file that is made on first use. */
  secret?: string
  /** Where the node keeps what must survive a restart. Absent: nothing is written. */
  dataDir?: string
  /** A client or tool: reaches the cluster, but never votes and is not in `nodes()`. */
  hidden?: boolean
  /** Default: embedded Raft. See 'rookery/etcd'. */
  coordinator?: Coordinator
  /** How long a silent node keeps its global names. Default 5000. */
  lease?: number
  /** What other nodes may start here with `{ on }`. No code crosses the wire. */
  exposes?: readonly AnyBehaviour[]
  /** Default: warnings and crashes to stderr. A pino logger fits. */
  logger?: Logger | false
  /** How much of the `dataDir` the node's log may take. Default 256 MiB. */
  logBytes?: number
}

export const DEFAULT_LEASE_MS = 5000
export const DEFAULT_LOG_BYTES = 256 * 1024 * 1024
const SMALLEST_LOG_BYTES = 1024 * 1024
const SHORTEST_LEASE_MS = 100
const SHORTEST_SECRET = 16
const LEVELS = ['debug', 'info', 'warn', 'error'] as const

/** The error never quotes the secret. */
export function checkSecret(name: string, secret: unknown): void {
  if (typeof secret === 'string' && secret.length >= SHORTEST_SECRET) return
  const rule = `${name} must be a string of at least ${SHORTEST_SECRET} characters`
  throw new RookeryError('badArgument', `${rule}; \`openssl rand -hex 32\` makes a good one`)
}

function checkExposes(name: string, behaviours: unknown): void {
  if (!Array.isArray(behaviours)) throw badArgument(name, 'an array of behaviours', behaviours)
  const byName = new Map<string, unknown>()
  for (const [index, value] of behaviours.entries()) {
    const behaviour = checkBehaviour(`${name}[${index}]`, value)
    if (behaviour.name === undefined) {
      const message = `${name}[${index}] needs a name, by which other nodes ask for it`
      throw new RookeryError('badArgument', message)
    }
    if ((byName.get(behaviour.name) ?? behaviour) !== behaviour) {
      const message = `${name} has two behaviours named ${quote(behaviour.name)}`
      throw new RookeryError('badArgument', message)
    }
    byName.set(behaviour.name, behaviour)
  }
}

function atLeast(least: number, unit: string): Check {
  const accepts = (value: unknown): boolean => Number.isFinite(value) && (value as number) >= least
  return expecting(`a number of ${unit} from ${least} up`, accepts)
}

// Addresses are parsed, and so checked, by the cluster layer.
const CHECKS: Record<keyof NodeOptions, Check> = {
  name: expecting('up to 255 letters, digits and _ . @ : -', isNodeName),
  listen: expecting("a port or 'host:port'", (value) => /^(number|string)$/.test(typeof value)),
  advertise: someText,
  seeds: expecting("an array of 'host:port' addresses", Array.isArray),
  secret: checkSecret,
  dataDir: someText,
  hidden: aBoolean,
  coordinator: anObject,
  lease: atLeast(SHORTEST_LEASE_MS, 'milliseconds'),
  exposes: checkExposes,
  logBytes: atLeast(SMALLEST_LOG_BYTES, 'bytes'),
  logger: expecting(
    `false, or an object with the functions ${LEVELS.join(', ')}`,
    (value) =>
      value === false || LEVELS.every((level) => typeof (value as Logger)?.[level] === 'function'),
  ),
}

export function checkNodeOptions(options: NodeOptions): void {
  checkFields("startNode's options", options, CHECKS)
}
