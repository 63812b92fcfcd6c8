// KV members whose calls and commits a test loses, delays or fails one by one. Each has a real
// storage and coordinator on a simulated node. No background process runs unless the test starts
// it, so nothing repairs what a schedule has set up.

import assert from 'node:assert/strict'
import { Condition } from '../../../dist/actor/scheduling/condition.js'
import { ACCEPT, CONFIRM, PREPARE, READ } from '../../../dist/apps/kv/paxos/acceptor.js'
import { KvCoordinator } from '../../../dist/apps/kv/paxos/coordinator.js'
import { ReplicaServer } from '../../../dist/apps/kv/replica-server.js'
import { isRefusal } from '../../../dist/apps/kv/requests.js'
import { Ring } from '../../../dist/apps/kv/ring/ring.js'
import { EVERY_RANGE, Vnodes } from '../../../dist/apps/kv/ring/vnodes.js'
import { Activity } from '../../../dist/apps/kv/status/activity.js'
import { makeRecord, NO_VALUE, valueIn } from '../../../dist/apps/kv/storage/record.js'
import { Storage } from '../../../dist/apps/kv/storage/storage.js'
import { decodeValue, encodeValue } from '../../../dist/codec/codec.js'
import { RookeryError } from '../../../dist/env/errors.js'
import { AppContext } from '../../../dist/node/app-context.js'
import { overSeeds } from '../embedded-store.js'
import { until } from '../until.js'

/** Every key of these tests is put in this range. */
export const RANGE = 0
export const HOUR = 3_600_000

const NAMES = ['n1', 'n2', 'n3', 'n4']
const STEPS = { [PREPARE]: 'prepare', [CONFIRM]: 'confirm', [READ]: 'read', [ACCEPT]: 'accept' }
const vnodes = new Vnodes()

/** A record with this value, or a tombstone. */
export const record = (epoch, time, value) =>
  makeRecord(epoch, time, value === undefined ? NO_VALUE : encodeValue(value))

/**
 * A test with the members `a` to `d`, of which `a`, `b` and `c` are the replicas of RANGE, and `a`
 * is its first coordinator.
 */
export function withMembers(body) {
  return overSeeds(1, async (sim) => {
    const network = new Network(sim)
    const started = await Promise.all(NAMES.map((name) => startMember(sim, name, network)))
    for (const member of started) network.members.set(member.member, member)
    const ids = vnodes.clockwise(RANGE, [...network.members.keys()])
    const members = ids.map((id) => network.members.get(id))
    const [a, b, c, d] = members
    for (const { view, storage } of members) {
      for (const id of ids) view.statuses.set(id, { member: id, pid: id, reaches: ids })
      storage.suspended = false
    }
    await place(members, { replicas: [a, b, c] })
    /** Fails if `promise` settles within a second. */
    const staysPending = async (promise) => {
      const first = await Promise.race([promise, sim.advance(1000).then(() => 'pending')])
      assert.equal(first, 'pending')
    }
    await body({ sim, network, members, a, b, c, d, staysPending })
  })
}

/** Gives the members a ring with this placement of RANGE. Resolves once it is on their disks. */
export function place(members, { replicas, since = 1, fenced = 1, move }) {
  const idsOf = (some) => some.map(({ member }) => member)
  const placements = [
    { ranges: [RANGE], replicas: idsOf(replicas), since, fenced },
    { ranges: EVERY_RANGE.filter((range) => range !== RANGE), replicas: [], since: 1, fenced: 1 },
  ]
  if (move) placements[0].move = { began: since, ...move, to: idsOf(move.to) }
  for (const { view, storage } of members) {
    const active = [...view.statuses.keys()].map((id) => [id, { state: 'active' }])
    const state = { id: 'ring', version: since, members: Object.fromEntries(active), placements }
    view.ring = new Ring(JSON.stringify(state), vnodes)
    storage.adopt(view.ring)
  }
  return Promise.all(members.map(({ storage }) => storage.flushed()))
}

/**
 * A fault applies to the calls that match `{ from, to, what }` until its `end()`. `what` is a
 * method, or for votes 'prepare', 'read', 'accept' or 'confirm'. What is left out matches all.
 */
class Network {
  members = new Map()
  #faults = new Set()
  #sim

  constructor(sim) {
    this.#sim = sim
  }

  lose(match) {
    return this.#add(match, 'request', lost)
  }

  /** `outcome` is what the caller gets instead. */
  loseReply(match, outcome = lost) {
    return this.#add(match, 'reply', outcome)
  }

  delay(match) {
    return this.#add(match, 'request')
  }

  delayReply(match) {
    return this.#add(match, 'reply')
  }

  async call(from, id, method, arg) {
    const to = this.members.get(id)
    const whats =
      method === 'vote' ? arg.filter((_, at) => at % 6 === 0).map((step) => STEPS[step]) : [method]
    const pass = async (leg, proceed) => {
      await this.#sim.advance(1)
      for (const fault of [...this.#faults]) {
        const { from: sender = from, to: receiver = to, what = whats[0] } = fault.match
        if (fault.leg !== leg || sender !== from || receiver !== to || !whats.includes(what))
          continue
        fault.hits++
        if (fault.outcome !== undefined) return fault.outcome()
        await fault.ended
      }
      return proceed()
    }
    return pass('request', async () => {
      const result = ReplicaServer.definition.handlers[method](to, arg)
      const reply = await (result?.promise ?? result)
      return pass('reply', () => reply)
    })
  }

  #add(match, leg, outcome) {
    const fault = { match, leg, outcome, hits: 0 }
    fault.ended = new Promise((resolve) => {
      fault.end = () => resolve(this.#faults.delete(fault))
    })
    fault.hit = (times = 1) => until(this.#sim, () => fault.hits >= times, { every: 1 })
    this.#faults.add(fault)
    return fault
  }
}

function lost() {
  throw new RookeryError('noconnection', 'the test lost the call')
}

class Disk {
  /** How many of the next commits fail. */
  failures = 0
  #resumed = undefined

  /** Commits wait until `resume()`. */
  stall() {
    this.#resumed = new Promise((resolve) => {
      this.resume = resolve
    })
  }

  control(table) {
    const commit = table.commit.bind(table)
    table.commit = async (changes) => {
      await this.#resumed
      if (this.failures === 0) return commit(changes)
      this.failures--
      throw new Error('the test failed the commit')
    }
    return table
  }
}

async function startMember(sim, name, network) {
  const node = await sim.startNode({ name, dataDir: name })
  const { folder } = node.runtime.service(AppContext)
  const disk = new Disk()
  const openTable = async (file) => disk.control(await folder.openTable(file))
  const storage = await Storage.open(node.runtime, { openTable }, vnodes, () => {})
  return new Member(node, storage, disk, network)
}

/** Stands in for a `Replica`, and for the `ReplicaWorker` of one. */
class Member {
  replica = this
  changed = new Condition()
  caughtUp = new Set()
  copied = new Set()
  clearedFloors = new Map()

  constructor(node, storage, disk, network) {
    const { runtime } = node
    const { actor } = node.spawn((self) => self.receive())
    actor.call = (to, method, arg) => network.call(this, to, method, arg)
    actor.addExitHook({ onExit: () => storage.close() })
    const statuses = new Map()
    const view = { statuses, vnodes, lostAt: new Map(), nextHop: (id) => statuses.get(id) }
    const activity = new Activity(runtime)
    Object.assign(this, { node, runtime, actor, self: actor, storage, disk, view, activity })
    Object.assign(this, { coordinator: new KvCoordinator(this), member: storage.member })
  }

  pidOf(id) {
    return this.view.statuses.get(id)?.pid
  }

  announce() {}
  announceProgress() {}
  noteMiss() {}

  /** Has this member coordinate a request. Resolves with a get's value, 'ok' or a refusal's code. */
  async request(kind, value, { key = 'key', level = 'QUORUM', ms = 5000, expected } = {}) {
    const bytes = (one) => (one === undefined || kind === 'share' ? one : encodeValue(one))
    const request = {
      kind,
      key,
      range: RANGE,
      level,
      ms,
      value: bytes(value),
      expected: bytes(expected),
    }
    const answer = await new Promise((reply) => this.coordinator.submit(request, reply))
    if (isRefusal(answer)) return answer.code
    return kind === 'get' ? this.#decode(answer) : 'ok'
  }

  get(options) {
    return this.request('get', undefined, options)
  }

  put(value, options) {
    return this.request('put', value, options)
  }

  /** Puts a record on this disk alone, as an earlier coordinator may have left it. */
  plant(planted, key = 'key') {
    this.storage.merge(RANGE, key, planted)
    return this.storage.flushed()
  }

  stored(key = 'key') {
    return this.#decode(valueIn(this.storage.record(RANGE, key)))
  }

  metadata(which) {
    return this.storage.metadata(RANGE, which)
  }

  #decode(bytes) {
    return bytes && decodeValue(bytes, this.runtime)
  }
}
