// Raft without a runtime: the test works the clock, the disks and the connections by hand.

import * as assert from 'uvu/assert'
import { RaftLog } from '../../dist/raft/log.js'
import { Msg } from '../../dist/raft/messages.js'
import { Raft } from '../../dist/raft/raft.js'

export const HEARTBEAT_MS = 100

/** Each letter of `ids` is a member. */
export const votersOf = (ids) => [...ids].map((id) => ({ id, name: id, address: id, disk: true }))

export const jointOf = (from, to) => ({ voters: votersOf(to), outgoing: votersOf(from) })

/** A proposal that `notesOf` finds again by its text. */
export const note = (lease) => ({ type: 'expire', lease })

/** The notes that a core has committed. */
export const notesOf = ({ log, commit }) =>
  log.after(1).flatMap((entry, at) => (at + 2 <= commit && entry.lease ? [entry.lease] : []))

export function raftOptions(id, send = () => {}, random = () => 0) {
  return { id, name: id, baseHeartbeatMs: HEARTBEAT_MS, random, send }
}

/** Completes a write of the term, the vote and the whole log. */
export function sync(core) {
  core.log.written = core.log.lastIndex
  core.saved(core.hardState, core.log.last)
}

/** A cluster of Raft cores. */
export class Bench {
  now = 1
  cores = {}
  /** The members whose writes do not complete. */
  slowDisks = new Set()
  /** By 'from to', the messages on each open connection. */
  wires = new Map()
  /** The wires that keep their messages while time passes. */
  slowWires = new Set()

  constructor(ids, voters = ids) {
    for (const [position, id] of [...ids].entries()) {
      const send = (to, message) => this.wires.get(`${id} ${to}`)?.push(message)
      const log = new RaftLog({ index: 1, term: 0, configuration: { voters: votersOf(voters) } })
      this.cores[id] = this.createCore(id, log, send, () => position / 10)
    }
    this.partition(ids)
  }

  createCore(id, log, send, random) {
    const stored = { log, hardState: { term: 0, vote: null }, commit: 1 }
    return new Raft(raftOptions(id, send, random), stored, this.now)
  }

  connect(core, other) {
    core.connect(other, this.now)
  }

  disconnect(core, other) {
    core.disconnect(other, this.now)
  }

  receive(core, from, message) {
    core.step(from, message, this.now)
  }

  flush(core) {
    core.flush(this.now)
  }

  partition(...sides) {
    for (const core of Object.values(this.cores)) {
      for (const other of this.others(core)) {
        const wire = `${core.id} ${other}`
        const open = sides.some((side) => side.includes(core.id) && side.includes(other))
        if (open && !this.wires.has(wire)) {
          this.wires.set(wire, [])
          this.connect(core, other)
        } else if (!open && this.wires.delete(wire)) this.disconnect(core, other)
      }
    }
  }

  deliver(wire) {
    const [from, to] = wire.split(' ')
    const message = this.wires.get(wire)?.shift()
    if (message) this.receive(this.cores[to], from, message)
  }

  run(ms) {
    for (const end = this.now + ms; this.now < end; this.now++) {
      this.#flushAll()
      for (const [wire, messages] of this.#fastWires()) while (messages.length) this.deliver(wire)
    }
  }

  /** Delivers one message a wire at a time. What was sent as `condition` came true is in flight. */
  runUntil(condition) {
    for (const end = this.now + 5000; !condition(); this.now++) {
      assert.ok(this.now < end, `this is still not so: ${condition}`)
      for (const [wire] of this.#fastWires()) this.deliver(wire)
      this.#flushAll()
    }
  }

  leaders() {
    return Object.values(this.cores).filter((core) => core.replication)
  }

  elect() {
    this.run(1000)
    assert.is(this.leaders().length, 1)
    return this.leaders()[0]
  }

  /** Makes `id` campaign, and returns as it wins: its first append is still in flight. */
  campaign(id) {
    const core = this.cores[id]
    core.step(id, { type: Msg.TimeoutNow, term: core.term }, this.now)
    this.runUntil(() => core.replication)
  }

  /** Makes `id` the leader, and lets its first entry commit. */
  lead(id) {
    this.campaign(id)
    this.run(10)
  }

  others(core) {
    return Object.keys(this.cores).filter((id) => id !== core.id)
  }

  #flushAll() {
    for (const core of Object.values(this.cores)) {
      if (!this.slowDisks.has(core.id)) sync(core)
      this.flush(core)
    }
  }

  #fastWires() {
    return [...this.wires].filter(([wire]) => !this.slowWires.has(wire))
  }
}

export const entriesOf = (terms) => terms.map((term) => ({ type: 'elected', leader: 'b', term }))

/** An append that has one entry for each of `terms`. */
export function append({ terms = [], ...fields }) {
  const defaults = { previousIndex: 0, previousTerm: 0, commit: 0, round: 1, probe: true }
  return {
    type: 'append',
    beatMs: HEARTBEAT_MS,

    entries: entriesOf(terms),
    ...defaults,
    ...fields,
  }
}

export const vote = (term, trial = false) => ({ type: 'vote', term, trial, renewalsMs: 0 })

/** The one core 'a', connected to 'b' to 'e', whose messages the test writes. */
export class SingleCore {
  now = 1
  #sent = []

  /** The log starts at index 1, with one synced entry for each of `terms`. */
  constructor({ terms = [], term = terms.at(-1) ?? 0, commit = 0, configuration } = {}) {
    configuration ??= { voters: votersOf('abc') }
    const log = new RaftLog({ index: 0, term: 0, configuration })
    for (const entry of entriesOf(terms)) log.append(entry)
    const options = raftOptions('a', (to, message) => this.#sent.push({ to, ...message }))
    this.core = new Raft(options, { log, hardState: { term, vote: null }, commit }, this.now)
    for (const id of 'bcde') this.core.connect(id, this.now)
    sync(this.core)
  }

  /** The term of each entry in the log. */
  get terms() {
    const { log } = this.core
    return log.after(log.base.index).map(({ term }) => term)
  }

  sent(type) {
    return this.#sent.filter((message) => message.type === type)
  }

  receive(from, message) {
    this.core.step(from, message, this.now)
    this.core.flush(this.now)
  }

  sync() {
    sync(this.core)
    this.core.flush(this.now)
  }

  advance(ms) {
    this.now += ms
    this.core.flush(this.now)
  }

  /** Starts an election in the next term. The core's own vote is not synced yet. */
  campaign() {
    this.receive('b', { type: Msg.TimeoutNow, term: this.core.term })
  }

  /** Wins the next term. The term's first entry is not synced yet. */
  win() {
    this.campaign()
    this.sync()
    for (const id of 'bcde') this.receive(id, vote(this.core.term))
    assert.ok(this.core.replication)
  }

  /** Each of `ids` acknowledges that it has synced the log up to `index`. */
  acknowledge(ids, index, fields) {
    const { term } = this.core
    const message = { type: 'accepted', term, round: 0, matched: index, synced: index, ...fields }
    for (const id of ids) this.receive(id, message)
  }
}
