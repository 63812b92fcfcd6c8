import type { BaseBehaviour } from '../actor/launch.js'
import { ClusterLayer } from '../cluster/cluster.js'
import { Peers } from '../cluster/peers.js'
import type { Address, Env } from '../env/env.js'
import { badArgument, RookeryError } from '../env/errors.js'
import { formatAddress, isLoopback, isWildcard, parseAddress } from '../env/network/address.js'
import { NodeLog } from '../inspection/node-log.js'
import { checkSecret, type NodeOptions } from './options.js'
import type { Wiring } from './wiring.js'

/** Sets `runtime.router` and provides `Peers`. */
export async function wireCluster({ runtime, options, supervise }: Wiring): Promise<ClusterLayer> {
  const { env } = runtime
  const listen =
    options.listen === undefined ? undefined : parseAddress('listen', options.listen, 0)
  const advertise = advertisedAddress(options)
  const seeds = Array.from(options.seeds ?? [], (seed, index) =>
    formatAddress(parseAddress(`seeds[${index}]`, seed)),
  )
  if (listen !== undefined && !isLoopback(listen)) checkExposure(env, options, listen)
  let key: Promise<string> | undefined
  const deriveKey = (): Promise<string> => {
    key ??= secretOf(env, options).then((secret) => {
      runtime.service(NodeLog).secret = secret
      return env.network.deriveKey(secret)
    })
    return key
  }
  const cluster = new ClusterLayer(runtime, {
    hidden: options.hidden ?? false,
    seeds,
    exposes: (options.exposes ?? []) as readonly BaseBehaviour[],
    key: deriveKey,
  })
  runtime.router = cluster.router
  runtime.provide(Peers, cluster)
  await supervise('connections', { close: () => cluster.stop() }, { shutdown: Infinity })
  await supervise('gossip', { open: (owner) => cluster.runGossip(owner) })
  if (seeds.length > 0) await deriveKey()
  if (listen !== undefined) await cluster.listen(listen, advertise)
  return cluster
}

function advertisedAddress({ advertise, listen }: NodeOptions): string | undefined {
  if (advertise === undefined) return undefined
  if (listen === undefined) throw new RookeryError('badArgument', 'advertise needs `listen` too')
  const address = parseAddress('advertise', advertise)
  if (!isWildcard(address)) return formatAddress(address)
  throw badArgument('advertise', 'an address that other nodes can dial', advertise)
}

/** An empty variable counts as unset. A secret that came from a file often ends in a line break. */
function givenSecret(env: Env, options: NodeOptions): string | undefined {
  return (options.secret ?? (env.variable('ROOKERY_SECRET') || undefined))?.trim()
}

async function secretOf(env: Env, options: NodeOptions): Promise<string> {
  const secret = givenSecret(env, options)
  if (secret === undefined) return env.userSecret()
  checkSecret(options.secret === undefined ? 'ROOKERY_SECRET' : 'secret', secret)
  return secret
}

/** Without these options, the node on each machine would make its own secret and its own cluster. */
function checkExposure(env: Env, options: NodeOptions, listen: Address): void {
  const needs: string[] = []
  if (givenSecret(env, options) === undefined) {
    needs.push('a `secret` or ROOKERY_SECRET, the same on every node')
  }
  if (options.seeds === undefined) needs.push('`seeds` ([] to found a cluster)')
  if (needs.length === 0) return
  const message = `a node that listens on ${formatAddress(listen)}, off loopback, needs ${needs.join(', and ')}`
  throw new RookeryError('badArgument', message)
}
