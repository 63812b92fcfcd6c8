// The process that clients and other members call. The handlers' names are part of the wire format.
// No handler waits: a slow answer is deferred, so that it does not hold up the next call.

import { defer, defineServer, RookeryError, type Signal } from '../../api.js'
import { actorOf, addMember, appContext, type ProcessId } from '../../kit/index.js'
import type { RelayedCall } from './client/routing.js'
import { type AcceptorRequests, voteOnAll } from './paxos/acceptor.js'
import { limitWatermarks, type WatermarkProposal } from './repair/gc-watermark.js'
import { serveAtOne } from './repair/hinted-handoff.js'
import {
  type PageRequest,
  readRecordPage,
  summarize,
  type VersionedRange,
} from './repair/range-sync.js'
import { adoptFloors } from './repair/tombstone-gc.js'
import { Replica, type ReplicaSettings } from './replica.js'
import { type KvRequest, tryCall } from './requests.js'
import { LEADER_NAME } from './ring/controller.js'
import { decommission } from './ring/decommission.js'
import { KvView, REPLICAS_GROUP } from './ring/membership.js'
import type { RingReview } from './ring/rebalance-plan.js'
import { type ListingRequest, listKeys } from './scan-page.js'
import { kvSection, reportOf } from './status/member-report.js'
import { Storage } from './storage/storage.js'

export interface ReplicaArgument {
  readonly settings: ReplicaSettings
  /** The server sets this as it starts, for the workers that start after it. */
  replica?: Replica
}

/** How long a member that stops waits for the requests that it is coordinating. */
const DRAIN_TIMEOUT_MS = 1000

function deferring(answer: unknown): unknown {
  return answer instanceof Promise ? defer(answer) : answer
}

export const ReplicaServer = defineServer({
  name: 'kv replica',
  async init(shared: ReplicaArgument, self): Promise<Replica> {
    const actor = actorOf(self)
    const { runtime } = actor
    const app = appContext(runtime)
    const { folder } = app
    if (folder === undefined) {
      const message = 'the KV keeps its data on disk, but this node has no dataDir: give it one'
      throw new RookeryError('refused', message)
    }
    if (app.peers.own.hidden) {
      throw new RookeryError('refused', 'a hidden node holds no KV data; it can use kvClient')
    }
    const view = runtime.demand(KvView)
    const storage = await Storage.open(runtime, folder, view.vnodes, (error) => {
      replica.diskFailed(error)
    })
    if (!actor.isLive()) {
      storage.close()
      await actor.rejectStopped()
    }
    const replica = new Replica(actor, storage, view, shared.settings)
    shared.replica = replica
    app.onDecommission(actor, () => decommission(replica))
    actor.addExitHook({
      onExit() {
        view.localReplica = undefined
        storage.close()
        replica.changed.notify('progress')
      },
    })
    app.addStatusSection(actor, 'kv', () => kvSection(replica))
    addMember(actor, REPLICAS_GROUP)
    return replica
  },
  handlers: {
    serve: (replica, request: KvRequest) =>
      deferring(request.level === 'ONE' ? serveAtOne(replica, request) : replica.serve(request)),
    vote: ({ storage }, requests: AcceptorRequests) => deferring(voteOnAll(storage, requests)),
    ping: () => true,
    list: ({ storage }, request: ListingRequest) => deferring(listKeys(storage, request)),
    relay: (replica, { member, method, arg }: RelayedCall) =>
      deferring(tryCall(replica.actor, replica.pidOf(member), method, arg)),

    subscribe: (replica, view: ProcessId) => replica.subscribe(view),
    ring: ({ view }) => view.ring?.text,

    summarize: ({ storage }, scopes: VersionedRange[]) => deferring(summarize(storage, scopes)),
    page(replica, request: PageRequest) {
      replica.pagesServed++
      replica.changed.notify('progress')
      return deferring(readRecordPage(replica.storage, request))
    },
    horizons: (replica, proposal: WatermarkProposal) =>
      deferring(limitWatermarks(replica, proposal)),
    floors: (replica, { source, scopes }: { source: string; scopes: VersionedRange[] }) =>
      deferring(adoptFloors(replica, source, scopes)),

    report: (replica) => reportOf(replica),
    history: ({ activity }) => [...activity.history],
    forget({ actor, settings }, forgotten: string[]) {
      const review: RingReview = { overdue: [], forgotten, copies: settings.replicas }
      return deferring(actor.call(LEADER_NAME, 'review', review))
    },
  },
  info(replica, message) {
    const signal = message as Signal
    if (signal?.type === 'DOWN') replica.unsubscribe(signal.pid as ProcessId)
  },
  terminate: ({ coordinator }) => coordinator.drain(DRAIN_TIMEOUT_MS),
})
