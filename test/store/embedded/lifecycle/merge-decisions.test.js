import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { decideMerge } from '../../../../dist/store/embedded/lifecycle/merge.js'
import { initialStatus } from '../../../../dist/store/embedded/member-status.js'
import { PeerTable } from '../../../../dist/store/embedded/peer-table.js'

function storePeerOf(name, { origin = 'first', rebuilds = 0, ...fields }) {
  const cluster = { id: name, origin, rebuilds, founded: 1 }
  const status = { ...initialStatus({ member: name, former: [] }, true), cluster, ...fields }
  return { peer: { name, hidden: false }, status }
}

/** What a node does when it meets a node of another cluster. */
function decision(own, foreign) {
  const peerTable = new PeerTable(storePeerOf('own', own))
  const storePeer = storePeerOf('foreign', foreign)
  peerTable.nodes.set(storePeer.peer, storePeer)
  return decideMerge(peerTable).type
}

const SURVIVOR = { standing: 'leaderless', lasting: true }
const REBUILT = { standing: 'leading', lasting: true, rebuilds: 1 }

test('a node gives up its data for a later rebuild of its own cluster, and for no other', () => {
  assert.is(decision(SURVIVOR, REBUILT), 'leave')
  assert.is(decision(SURVIVOR, { ...REBUILT, origin: 'second' }), 'refuse')
  assert.is(decision({ ...SURVIVOR, rebuilds: 1 }, REBUILT), 'refuse')
})

test('a node keeps its data while its own cluster has a leader, or the rebuilt one has none', () => {
  assert.is(decision({ ...SURVIVOR, standing: 'following' }, REBUILT), 'refuse')
  assert.is(decision(SURVIVOR, { ...REBUILT, standing: 'leaderless' }), 'stay')
})

test('a follower stays with its leader, which alone knows whether data is about to commit', () => {
  const foreign = { standing: 'leading', origin: 'second', size: 5 }
  assert.is(decision({ standing: 'leading' }, foreign), 'leave')
  assert.is(decision({ standing: 'following' }, foreign), 'stay')
})

test.run()
