// The KV's supervision tree. The replica comes first, and all after it work on its state.

import { type Behaviour, child, defineSupervisor } from '../../api.js'
import {
  type Actor,
  aCount,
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
import type { ReplicaSettings } from './replica.js'
import { ReplicaServer } from './replica-server.js'
import { LEADER_NAME, RingLeader, watchMembers } from './ring/controller.js'
import { deleteMovedRanges, transferRanges } from './ring/range-transfer.js'
import { adoptStoredRing } from './ring/ring-adoption.js'
import { workerChild } from './worker.js'

export interface KvServerOptions {
  /** How many nodes keep each key. Default 3. */
  replicas?: number
  /** How long a node may be down before others take its keys. Default 30,000. */
  replaceAfter?: number
}

const NAME = 'kv'
const MOST_RESTARTS = 20

function treeOf(settings: ReplicaSettings): Behaviour<void, unknown> {
  return defineSupervisor({
    name: NAME,
    strategy: 'restForOne',
    maxRestarts: MOST_RESTARTS,
    children: [
      child(ReplicaServer, settings, { name: ownLocalName('rookery.kv') }),
      child(RingLeader, undefined, { name: LEADER_NAME as never }),
      workerChild('kv membership', watchMembers),
      workerChild('kv merger', adoptStoredRing),
      workerChild('kv mover', transferRanges),
      workerChild('kv sweeper', deleteMovedRanges),
      workerChild('kv outbox', handOffHints),
      workerChild('kv anti-entropy', runAntiEntropy),
      workerChild('kv collector', collectTombstones),
    ],
  })
}

/** A supervisor whose children depend on its argument. */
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
