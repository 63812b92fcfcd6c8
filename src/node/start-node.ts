import type { Actor } from '../actor/actor.js'
import { BaseContext } from '../actor/context.js'
import { shutDown, waitForUnwind } from '../actor/exits/shutdown.js'
import type { ActorNode } from '../actor/node-types.js'
import type { ProcessId } from '../actor/pid.js'
import { Runtime } from '../actor/runtime.js'
import { Services } from '../behaviours/services.js'
import { defineSupervisor } from '../behaviours/supervisor.js'
import type { Env } from '../env/env.js'
import { realEnv } from '../env/real-env.js'
import { NodeLog } from '../inspection/node-log.js'
import { AppContext } from './app-context.js'
import type { Assembly } from './assembly.js'
import { openDataDir } from './data-dir.js'
import { nodeLogger, withLog } from './logger.js'
import { Node } from './node.js'
import { checkNodeOptions, DEFAULT_LOG_BYTES, type NodeOptions } from './options.js'
import { wireCluster } from './wire-cluster.js'
import { wireClusterTime } from './wire-cluster-time.js'
import { wireCoordination } from './wire-coordination.js'
import { wireInspection } from './wire-inspection.js'
import { wirePeerOptions } from './wire-peer-options.js'
import { wireRegistry } from './wire-registry.js'
import { wireStore } from './wire-store.js'

const SystemSupervisor = defineSupervisor({ name: 'rookery', maxRestarts: 10, children: [] })

/** Starts the node's own processes, which inherit `system` from it. */
class SystemContext extends BaseContext {
  get actor(): undefined {
    return undefined
  }

  isLive(): boolean {
    return true
  }
}

/** Never waits for other nodes. */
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
  runtime.provide(Services, new Services(system, supervisor.pid))
  const dismantle = async (): Promise<void> => {
    await shutDown(supervisor, runtime.pid, Number.POSITIVE_INFINITY)
    // If the supervisor was killed, its children are still stopping.
    await waitForUnwind(supervisor, Number.POSITIVE_INFINITY)
    if (runtime.stopping) runtime.log.info({}, 'the node has stopped')
    log.close()
    await folder?.close()
  }
  const assembly: Assembly = {
    runtime,
    options,
    folder,
    async supervise(child) {
      const pid = await system.call(supervisor.pid, 'startChild', child, { timeout: Infinity })
      return (pid as ProcessId).actor as Actor
    },
  }
  try {
    const networking = await wireCluster(assembly)
    await wirePeerOptions(assembly)
    await wireStore(assembly)
    await wireCoordination(assembly)
    await wireRegistry(assembly)
    await wireClusterTime(assembly)
    await wireInspection(assembly)
    runtime.provide(AppContext, new AppContext(runtime, folder))
    const node = new Node(runtime, networking, dismantle)
    runtime.node = node as unknown as ActorNode
    // A node that has lost its own processes must not look alive.
    supervisor.observe({ down: () => void node.stop() })
    networking.begin()
    // Only now, so that a start which is refused leaves the disk as it was.
    if (folder) log.keepIn(folder.openTextLog(options.logBytes ?? DEFAULT_LOG_BYTES))
    runtime.log.info({ address: networking.address }, 'the node has started')
    return runtime.node
  } catch (error) {
    await dismantle()
    throw error
  }
}
