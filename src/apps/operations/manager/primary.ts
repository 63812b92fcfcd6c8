// The primary is the one manager that assigns the ranges and sweeps. Both jobs write by
// compare-and-swap, so a deposed primary needs no fencing. Operations run without a primary too.
//
// It is a leader, and not only a lock holder, for the leader's members: a killed node stops being
// one long before its lease ends, and its ranges go to the other managers at that moment.

import { isDeepStrictEqual } from 'node:util'
import type { Behaviour } from '../../../api.js'
import {
  type Actor,
  actorOf,
  deadlineIn,
  encodeValue,
  forceSend,
  ignore,
  retry,
  runAs,
} from '../../../kit/index.js'
import { partitionOf } from '../../ids/index.js'
import { defineOwnLeader } from '../../leader/index.js'
import { ID_PARTITION, RANGES } from '../storage/keys.js'
import { OperationsCache } from './cache.js'
import { startPermanentChild } from './permanent-child.js'
import { type Retention, runSweeper } from './sweeper.js'

interface PrimaryState {
  /** The nodes whose managers are connected to the primary. */
  nodes: string[]
}

/** The candidate for primary of the manager that has `key` in the manager table. */
export function definePrimary(key: string, retention: Retention): Behaviour<void, unknown> {
  let nodes: readonly string[] = []
  let requestAssignment = ignore

  function setConnected(state: PrimaryState, node: string, connected: boolean): void {
    state.nodes = [...state.nodes.filter((other) => other !== node), ...(connected ? [node] : [])]
    nodes = [...state.nodes]
    requestAssignment()
  }

  /** Resolves once the stored assignment lists exactly the managers that are connected. */
  async function assignRanges(owner: Actor, cache: OperationsCache): Promise<void> {
    const { runtime } = owner
    const { watchCache } = cache
    while (owner.isLive()) {
      const { managers, assignment } = cache.managerTable
      const connected = managers.filter(({ node }) => nodes.includes(node))
      const wanted = { primary: key, ...retention, managers: connected.map(({ key }) => key) }
      if (isDeepStrictEqual(assignment, wanted)) return
      const content = { value: encodeValue(wanted) }
      const stored = watchCache.get(RANGES)
      const outcome = await watchCache.compareAndSwap(RANGES, stored, content, deadlineIn(runtime))
      if (outcome !== 'applied') continue
      const fields = { managers: connected.map(({ node }) => node) }
      runtime.log.info(fields, 'reassigned the ranges of operations')
    }
  }

  function servePrimary(owner: Actor): void {
    const { runtime } = owner
    const cache = runtime.demand(OperationsCache)
    requestAssignment = () => forceSend(owner, owner.pid, 'assign')
    owner.addExitHook({ onExit: cache.observe({ managersChanged: requestAssignment }) })
    const assign = () => assignRanges(owner, cache)
    owner.begin(async () => {
      for (;;) {
        await retry(runtime, () => owner.isLive(), assign)
        await owner.receive()
      }
    })
    runAs(owner, () => runSweeper(owner, retention))
  }

  return defineOwnLeader({
    name: 'rookery/operations',
    initial: { nodes: [] } as PrimaryState,
    leaderHandlers: {},
    elected(state, self) {
      setConnected(state, self.node.name, true)
      startPermanentChild(self, 'primary', servePrimary)
      // Otherwise the first node to submit would issue the ids, and a client may exit at any time.
      partitionOf(actorOf(self).runtime, ID_PARTITION).volunteer()
    },
    memberUp: (state, node) => setConnected(state, node, true),
    memberDown: (state, node) => setConnected(state, node, false),
  })
}
