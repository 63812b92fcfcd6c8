import type { Actor } from '../actor/actor.js'
import { BaseContext } from '../actor/context.js'
import { shutDown, waitForUnwind } from '../actor/exits/shutdown.js'
import { Runtime } from '../actor/runtime.js'
import type { ActorNode } from '../actor/types.js'
import { superviseService } from '../behaviours/services.js'
import { defineSupervisor } from '../behaviours/supervisor.js'
import type { Env } from '../env/env.js'
import { realEnv } from '../env/real-env.js'
import { NodeLog } from '../inspection/node-log.js'
import { openDataDir } from './data-dir.js'
import { nodeLogger, withLog } from './logger.js'
import { Node } from './node.js'
import { checkNodeOptions, DEFAULT_LOG_BYTES, type NodeOptions } from './options.js'
import { wireCluster } from './wire-cluster.js'
import { wireLayers } from './wire-layers.js'
import { systemProcess, type Wiring } from './wiring.js'

const SystemSupervisor = defineSupervisor({ name: 'rookery', maxRestarts: 10, children: [] })

/** The context that starts the system processes. They inherit its `system` flag. */
class SystemContext extends BaseContext {
  get actor(): undefined {
    return undefined
  }

  isLive(): boolean {
    return true
  }
}

/** Resolves once this node runs. It never waits for other nodes. */
export function startNode(options: NodeOptions = {}): Promise<ActorNode> {
  return startNodeOn(realEnv, options)
}

export async function startNodeOn(env: Env, options: NodeOptions): Promise<ActorNode> {
  checkNodeOptions(options)
  const { name, folder } = await openDataDir(env, options)
  const log = new NodeLog(env, name)
  log.secret = options.secret
  const runtime = new Runtime(env, name, withLog(log, nodeLogger(env, name, options.logger, log)))
  runtime.provide(NodeLog, log)
  const system = new SystemContext(runtime, true)
  const supervisor = (await system.start(SystemSupervisor)).actor as Actor
  const stopSystem = async (): Promise<void> => {
    await shutDown(supervisor, runtime.pid, Number.POSITIVE_INFINITY)
    // If the supervisor was killed, its children are still stopping.
    await waitForUnwind(supervisor, Number.POSITIVE_INFINITY)
    if (runtime.stopping) runtime.log.info({}, 'the node has stopped')
    log.close()
    await folder?.close()
  }
  const supervise: Wiring['supervise'] = (...spec) =>
    system.call(supervisor.pid, 'startChild', systemProcess(...spec), { timeout: Infinity })
  const startService: Wiring['startService'] = (service) =>
    system.cast(supervisor.pid, 'startChild', superviseService(service))
  const wiring = { runtime, options, folder, supervise, startService }
  try {
    const cluster = await wireCluster(wiring)
    await wireLayers(wiring)
    const node = new Node(runtime, cluster, stopSystem)
    runtime.node = node as unknown as ActorNode
    // A node whose system supervisor has ended stops, so that it does not look alive to others.
    supervisor.observe({ down: () => void node.stop() })
    // Connections come and go only from here on, when every layer has opened its channels.
    cluster.begin()
    // The log goes to disk last, so that a start which is refused leaves the dataDir unchanged.
    if (folder) log.attachFiles(folder.openTextLog(options.logBytes ?? DEFAULT_LOG_BYTES))
    runtime.log.info({ address: cluster.own.address }, 'the node has started')
    return runtime.node
  } catch (error) {
    await stopSystem()
    throw error
  }
}
