// The processes that work on a replica in the background.

import { type Child, child, defineProcess } from '../../api.js'
import { type Actor, actorOf } from '../../kit/index.js'
import type { Replica } from './replica.js'
import { MembershipView } from './ring/membership.js'

export interface ReplicaWorker {
  readonly self: Actor
  readonly replica: Replica
}

export function workerChild(name: string, work: (worker: ReplicaWorker) => Promise<never>): Child {
  return child(
    defineProcess({
      name,
      run(_arg: void, process) {
        const self = actorOf(process)
        const replica = self.runtime.demand(MembershipView).localReplica
        // Without one, the replica has just ended, and the supervisor is about to start all anew.
        return replica === undefined ? self.receive() : work({ self, replica })
      },
    }),
  )
}

/** Runs `job` on each item, a few at a time. Whether all succeeded. */
export async function runConcurrently<T>(
  lanes: number,
  items: readonly T[],
  job: (item: T) => Promise<boolean>,
): Promise<boolean> {
  let next = 0
  let succeeded = true
  const lane = async (): Promise<void> => {
    while (next < items.length) if (!(await job(items[next++] as T))) succeeded = false
  }
  await Promise.all(Array.from({ length: Math.min(lanes, items.length) }, lane))
  return succeeded
}
