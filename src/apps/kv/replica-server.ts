// The process that other nodes talk to. No handler waits, so none holds up the next.

import { defer, defineServer, RookeryError, type Signal } from '../../api.js'
import { actorOf, addMember, appContext, type ProcessId } from '../../kit/index.js'
import type { Errand } from './client/routing.js'
import { answerAll, type Questions } from './paxos/acceptor.js'
import { limitHorizons, type Proposal } from './repair/gc-watermark.js'
import { type PageRequest, pageOf, type Scope, summarize } from './repair/range-sync.js'
import { takeFloors } from './repair/tombstone-gc.js'
import { Replica, type Settings } from './replica.js'
import { type Request, tryCall } from './requests.js'
import { LEADER_NAME, type Review } from './ring/controller.js'
import { leave } from './ring/decommission.js'
import { REPLICAS_GROUP, View } from './ring/membership.js'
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
  async init(settings: Settings, self): Promise<Replica> {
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
    const view = runtime.demand(View)
    const storage = await Storage.open(runtime, folder, view.points, (error) => {
      replica.diskFailed(error)
    })
    if (!actor.isLive()) {
      storage.close()
      await actor.rejectStopped()
    }
    const replica = new Replica(actor, storage, settings)
    appContext(runtime).onDecommission(actor, () => leave(replica))
    view.own = replica
    actor.addExitHook({
      onExit() {
        view.own = undefined
        storage.close()
      },
    })
    appContext(runtime).addStatusSection(actor, 'kv', () => kvSection(runtime))
    addMember(actor, REPLICAS_GROUP)
    return replica
  },
  handlers: {
    serve: (replica, request: Request) => soon(replica.serve(request)),
    vote: ({ storage }, questions: Questions) => soon(answerAll(storage, questions)),
    ping: () => true,
    list: ({ storage }, request: ListingRequest) => soon(listKeys(storage, request)),
    relay: (replica, { member, method, arg }: Errand) =>
      soon(tryCall(replica.actor, replica.pidOf(member), method, arg)),

    subscribe: (replica, view: ProcessId) => replica.subscribe(view),
    ring: ({ view }) => view.ring?.text,

    summarize: ({ storage }, scopes: Scope[]) => soon(summarize(storage, scopes)),
    page(replica, request: PageRequest) {
      replica.pagesServed++
      return soon(pageOf(replica.storage, request))
    },
    horizons: (replica, proposal: Proposal) => soon(limitHorizons(replica, proposal)),
    floors: (replica, { source, scopes }: { source: string; scopes: Scope[] }) =>
      soon(takeFloors(replica, source, scopes)),

    report: (replica) => reportOf(replica),
    history: ({ activity }) => activity.history,
    forget({ actor, settings }, forgotten: string[]) {
      const review: Review = { overdue: [], forgotten, copies: settings.replicas }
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
