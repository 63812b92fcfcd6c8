// Shows a test what Raft's invariants are about, by wrapping methods of the store's classes.

import { Raft } from '../../dist/raft/raft.js'
import { RaftMember } from '../../dist/store/embedded/member.js'
import { StoreCopy } from '../../dist/store/embedded/store-copy.js'

const tracers = new WeakMap()
/** The member whose `run` is on the stack. Elections are won, and entries applied, only there. */
let running

/**
 * From now on, calls the tracer's `elected(cluster, term, leader)`, `sent(cluster, from, to, message)`
 * and `applied(cluster, index, entry)` for what the node does.
 */
export function traceRaft({ runtime }, tracer) {
  tracers.set(runtime, tracer)
}

const tracerOf = (member) => member && tracers.get(member.host.runtime)

const { run, send } = RaftMember.prototype
const { propose } = Raft.prototype
const { apply } = StoreCopy.prototype

RaftMember.prototype.run = function (now) {
  running = this
  try {
    return run.call(this, now)
  } finally {
    running = undefined
  }
}

RaftMember.prototype.send = function (to, message) {
  tracerOf(this)?.sent(this.copy.cluster, this.copy.raft.id, to, message)
  send.call(this, to, message)
}

Raft.prototype.propose = function (proposal) {
  if (proposal.type === 'elected') {
    tracerOf(running)?.elected(running.copy.cluster, this.term, this.id)
  }
  propose.call(this, proposal)
}

StoreCopy.prototype.apply = function (clock, onApplied) {
  const before = this.applied.index
  const result = apply.call(this, clock, onApplied)
  for (let index = before + 1; index <= this.applied.index; index++) {
    tracerOf(running)?.applied(this.cluster, index, this.raft.log.at(index))
  }
  return result
}
