// The process that other nodes talk to. No handler waits, so none holds up the next.

import { defer, defineServer, RookeryError, type Signal } from '../../api.js'
import { actorOf, addMember, appContext, type ProcessId } from '../../kit/index.js'
import type { RelayedCall } from './client/routing.js'
import { type AcceptorRequests, voteOnAll } from './paxos/acceptor.js'
import { limitWatermarks, type WatermarkProposal } from './repair/gc-watermark.js'
import {
  type PageRequest,
  readRecordPage,
  summarize,
  type VersionedRange,
} from './repair/range-sync.js'
import { adoptFloors } from './repair/tombstone-gc.js'
import { Replica, type ReplicaSettings } from './replica.js'
import { type KvRequest, tryCall } from './requests.js'
import { LEADER_NAME, type RingReview } from './ring/controller.js'
import { decommission } from './ring/decommission.js'
import { MembershipView, REPLICAS_GROUP } from './ring/membership.js'
import { type ListingRequest, listKeys } from './scan-page.js'
import { reportOf } from './status/report.js'
import { kvSection } from './status/section.js'
import { Storage } from './storage/storage.js'

/** How long a member that stops goes on with the requests that it has begun. */
const LAST_REQUESTS_MS = 1000

function soon(answer: unknown): unknown {
  return answer instanceof Promise ? defer(answer) : answer
}

export const ReplicaServer = defineServer({
  name: 'kv replica',
  async init(settings: ReplicaSettings, self): Promise<Replica> {
    const actor = actorOf(self)
    const { runtime } = actor
    const { folder } = appContext(runtime)
    if (folder === undefined) {
      const message = 'the KV keeps its data on disk, but this node has no dataDir: give it one'
      throw new RookeryError('refused', message)
    }
    if (appContext(runtime).peers.own.hidden) {
      throw new RookeryError('refused', 'a hidden node holds no KV data; it can use kvClient')
    }
    const view = runtime.demand(MembershipView)
    const storage = await Storage.open(runtime, folder, view.vnodes, (error) => {
      replica.diskFailed(error)
    })
    if (!actor.isLive()) {
      storage.close()
      await actor.rejectStopped()
    }
    const replica = new Replica(actor, storage, settings)
    appContext(runtime).onDecommission(actor, () => decommission(replica))
    view.localReplica = replica
    actor.addExitHook({
      onExit() {
        view.localReplica = undefined
        storage.close()
      },
    })
    appContext(runtime).addStatusSection(actor, 'kv', () => kvSection(runtime))
    addMember(actor, REPLICAS_GROUP)
    return replica
  },
  handlers: {
    serve: (replica, request: KvRequest) => soon(replica.serve(request)),
    vote: ({ storage }, requests: AcceptorRequests) => soon(voteOnAll(storage, requests)),
    ping: () => true,
    list: ({ storage }, request: ListingRequest) => soon(listKeys(storage, request)),
    relay: (replica, { member, method, arg }: RelayedCall) =>
      soon(tryCall(replica.actor, replica.pidOf(member), method, arg)),

    subscribe: (replica, view: ProcessId) => replica.subscribe(view),
    ring: ({ view }) => view.ring?.text,

    summarize: ({ storage }, scopes: VersionedRange[]) => soon(summarize(storage, scopes)),
    page(replica, request: PageRequest) {
      replica.pagesServed++
      return soon(readRecordPage(replica.storage, request))
    },
    horizons: (replica, proposal: WatermarkProposal) => soon(limitWatermarks(replica, proposal)),
    floors: (replica, { source, scopes }: { source: string; scopes: VersionedRange[] }) =>
      soon(adoptFloors(replica, source, scopes)),

    report: (replica) => reportOf(replica),
    history: ({ activity }) => activity.history,
    forget({ actor, settings }, forgotten: string[]) {
      const review: RingReview = { overdue: [], forgotten, copies: settings.replicas }
      return soon(actor.call(LEADER_NAME, 'review', review))
    },
  },
  info(replica, message) {
    const signal = message as Signal
    if (signal?.type === 'DOWN') replica.unsubscribe(signal.pid as ProcessId)
  },
  async terminate({ actor, coordinator }) {
    for (let waited = 0; !coordinator.idle && waited < LAST_REQUESTS_MS; waited += 5) {
      await actor.sleep(5)
    }
  },
})
