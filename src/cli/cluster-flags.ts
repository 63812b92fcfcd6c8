// The flags that say where the cluster is, and how a tool connects to it as a hidden node.

import { setTimeout as sleep } from 'node:timers/promises'
import { contextOf } from '../actor/context.js'
import type { Runtime } from '../actor/runtime.js'
import type { ActorNode } from '../actor/types.js'
import { hasCode, RookeryError } from '../env/errors.js'
import { formatAddress, parseAddress } from '../env/network/address.js'
import type { NodeOptions } from '../node/options.js'
import { startNode } from '../node/start-node.js'
import type { EmbeddedStore } from '../store/embedded/embedded-store.js'
import { Store } from '../store/store.js'
import { type FlagValues, UsageError } from './command.js'
import { readConfig } from './kv/config.js'

/** Counted from the start of the OS process, so the time to load the command is part of it. */
const CONNECT_MS = 2500
const SHORTEST_CONNECT_MS = 1500
const REDIAL_MS = 200

export const TOOL_FLAGS = {
  seeds: { type: 'string', multiple: true },
  config: { type: 'string' },
} as const

export const NODE_FLAGS = {
  ...TOOL_FLAGS,
  name: { type: 'string' },
  listen: { type: 'string' },
  advertise: { type: 'string' },
  data: { type: 'string' },
} as const

const SEEDS_USAGE = `  --seeds A,B    host:port of nodes of the cluster (default: ROOKERY_SEEDS)`

export const TOOL_USAGE = `${SEEDS_USAGE}
  --config FILE  or the cluster file of \`rookery kv serve\``

export const NODE_USAGE = `  --name N       this node's name (default: generated)
  --listen A     a port on 127.0.0.1, or host:port
  --advertise A  the address that other nodes dial, if it is not that
${SEEDS_USAGE}
  --data DIR     where the node keeps what must survive a restart

The secret comes from ROOKERY_SECRET, or else from your user's own secret file.`

export type ToolFlags = FlagValues<typeof TOOL_FLAGS>

/** `--seeds ''` is the empty list, which founds a cluster. */
export function seedsOf({ seeds, config }: ToolFlags): string[] | undefined {
  if (config !== undefined) {
    if (seeds !== undefined) throw new UsageError('give --seeds or --config, not both')
    return readConfig(config)
  }
  const text = seeds?.join(',') ?? (process.env.ROOKERY_SEEDS?.trim() || undefined)
  const source = seeds === undefined ? 'ROOKERY_SEEDS' : '--seeds'
  return text
    ?.split(/[\s,]+/)
    .filter((seed) => seed !== '')
    .map((seed) => formatAddress(parseAddress(`each address in ${source}`, seed)))
}

/** The same flags, quoted for a shell, to append to a command that is suggested to the user. */
export function asArguments({ seeds, config }: ToolFlags): string {
  const value = config ?? seeds?.join(',')
  if (value === undefined) return ''
  const word = /^[\w.,:/@-]+$/.test(value) ? value : `'${value.replaceAll("'", "'\\''")}'`
  return ` ${config === undefined ? '--seeds' : '--config'} ${word}`
}

export function nodeOptionsOf(flags: FlagValues<typeof NODE_FLAGS>): NodeOptions {
  const { name, advertise, data: dataDir } = flags
  const listen = flags.listen && portOrAddress(flags.listen)
  return { name, listen, advertise, seeds: seedsOf(flags), dataDir }
}

export function portOrAddress(text: string): number | string {
  return /^\d+$/.test(text) ? Number(text) : text
}

/** Resolves once one of the seeds has answered. */
export async function connectToSeeds(node: ActorNode, seeds: readonly string[]): Promise<void> {
  const causes = new Map(seeds.map((seed) => [seed, `${seed} did not answer`]))
  const finished = new AbortController()
  const { signal } = finished
  // A seed that was started together with this command may not listen yet.
  const attempts = seeds.map(async (seed) => {
    while (!signal.aborted) {
      try {
        await node.connect(seed)
        return true
      } catch (error) {
        causes.set(seed, (error as Error).message)
        if (!hasCode(error, 'noconnection')) throw error
      }
      await sleep(REDIAL_MS)
    }
    return false
  })
  const timeoutMs = Math.max(SHORTEST_CONNECT_MS, CONNECT_MS - performance.now())
  const answered = Promise.any(attempts).catch(() => false)
  const connected = await Promise.race([answered, sleep(timeoutMs, false, { signal })])
  finished.abort()
  // `connect` also waits for the seed's peers, so it may time out although the seed has answered.
  if (connected || node.nodes().length > 0) return
  throw new RookeryError('noconnection', ['no seed was reached:', ...causes.values()].join('\n  '))
}

/** A tool's own store is the embedded one, whatever the cluster's is. */
export function storeOf(runtime: Runtime): EmbeddedStore {
  return runtime.service(Store) as EmbeddedStore
}

/**
 * Runs `tool` on a hidden node that has reached the cluster, and stops that node afterwards. A tool
 * that needs the store, or global names, calls `node.ready()` first.
 */
export async function asTool<T>(
  flags: ToolFlags,
  tool: (node: ActorNode, runtime: Runtime) => Promise<T>,
): Promise<T> {
  const seeds = seedsOf(flags)
  if (seeds === undefined || seeds.length === 0) {
    throw new UsageError('say where the cluster is, with --config, --seeds or ROOKERY_SEEDS')
  }
  const node = await startNode({ hidden: true, seeds, logger: false })
  const { runtime } = contextOf(node)
  storeOf(runtime).deferJoin()
  try {
    await connectToSeeds(node, seeds)
    return await tool(node, runtime)
  } finally {
    await node.stop()
  }
}
