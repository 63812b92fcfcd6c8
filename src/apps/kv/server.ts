// The KV's supervision tree. The replica server starts first, and the workers after it share
// its state, so they restart with it. docs/internals/kv.md explains how the parts fit together.

import { type Behaviour, type Child, child, defineProcess, defineSupervisor } from '../../api.js'
import {
  type Actor,
  aCount,
  actorOf,
  aDuration,
  BaseBehaviour,
  checkBehaviour,
  checkFields,
  ownLocalName,
  type Startup,
} from '../../kit/index.js'
import { runAntiEntropy } from './repair/anti-entropy.js'
import { handOffHints } from './repair/hinted-handoff.js'
import { collectTombstones } from './repair/tombstone-gc.js'
import type { ReplicaSettings, ReplicaWorker } from './replica.js'
import { type ReplicaArgument, ReplicaServer } from './replica-server.js'
import { LEADER_NAME, RingLeader, watchMembers } from './ring/controller.js'
import { deleteMovedRanges, transferRanges } from './ring/range-transfer.js'
import { adoptStoredRing } from './ring/ring-adoption.js'

export interface KvServerOptions {
  /** How many nodes keep each key. Default 3. */
  replicas?: number
  /** How long a node may be down before others take its keys. Default 30,000. */
  replaceAfter?: number
}

const NAME = 'kv'
const MOST_RESTARTS = 20

function treeOf(settings: ReplicaSettings): Behaviour<void, unknown> {
  const shared: ReplicaArgument = { settings }
  const worker = (name: string, work: (worker: ReplicaWorker) => Promise<never>): Child => {
    const process = defineProcess({
      name,
      run({ replica }: ReplicaArgument, self) {
        // If the replica has just ended, the supervisor is about to restart this worker too.
        return replica?.actor.isLive() ? work({ self: actorOf(self), replica }) : self.receive()
      },
    })
    return child(process, shared)
  }
  return defineSupervisor({
    name: NAME,
    strategy: 'restForOne',
    maxRestarts: MOST_RESTARTS,
    children: [
      child(ReplicaServer, shared, { name: ownLocalName('rookery.kv') }),
      child(RingLeader, undefined, { name: LEADER_NAME as never }),
      worker('kv membership', watchMembers),
      worker('kv ring adoption', adoptStoredRing),
      worker('kv range transfer', transferRanges),
      worker('kv range cleanup', deleteMovedRanges),
      worker('kv hinted handoff', handOffHints),
      worker('kv anti-entropy', runAntiEntropy),
      worker('kv tombstone GC', collectTombstones),
    ],
  })
}

/** A supervisor whose children depend on its argument, which `defineSupervisor` cannot express. */
class KvBehaviour extends BaseBehaviour {
  readonly acceptsCalls = true
  override readonly shutdownMs = Number.POSITIVE_INFINITY

  launch(actor: Actor, options: unknown = {}, startup: Startup): void {
    try {
      checkFields("KvServer's options", options, { replicas: aCount, replaceAfter: aDuration })
    } catch (error) {
      startup.fail(error)
      return
    }
    const { replicas = 3, replaceAfter = 30_000 } = options as KvServerOptions
    checkBehaviour(NAME, treeOf({ replicas, replaceAfter })).launch(actor, undefined, startup)
  }
}

/** The supervised application. Start it on every node that is to hold data. */
export const KvServer: Behaviour<KvServerOptions | void, unknown> = new KvBehaviour(NAME)
