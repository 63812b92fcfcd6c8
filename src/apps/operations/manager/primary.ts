// The primary: the manager that splits the ranges and sweeps. Both are compare-and-swaps that any
// manager could make without harm, so a deposed primary needs no fence, and work goes on without one.

import { isDeepStrictEqual } from 'node:util'
import type { Behaviour } from '../../../api.js'
import {
  type Actor,
  actorOf,
  contextOf,
  createLinkedChild,
  deadlineIn,
  encodeValue,
  recover,
} from '../../../kit/index.js'
import { partitionOf } from '../../ids/index.js'
import type { LeaderProcess } from '../../leader/index.js'
import { defineOwnLeader } from '../../leader/index.js'
import { ID_PARTITION, RANGES } from '../storage/keys.js'
import { OperationsCache } from './cache.js'
import type { RangeAssignment } from './manager-table.js'
import { type Retention, Sweeper } from './sweeper.js'

/** The nodes whose managers the primary reaches. A killed one leaves long before its lease ends. */
interface Reach {
  nodes: string[]
}

/** The candidate of the manager whose key on the roster is `key`. */
export function definePrimary(key: string, retention: Retention): Behaviour<void, unknown> {
  let splitter: Splitter | undefined
  let nodes: readonly string[] = []
  const note = (reach: Reach, node: string, reached: boolean): void => {
    reach.nodes = [...reach.nodes.filter((other) => other !== node), ...(reached ? [node] : [])]
    nodes = [...reach.nodes]
    splitter?.reach(nodes)
  }
  return defineOwnLeader({
    name: 'rookery/operations',
    initial: { nodes: [] } as Reach,
    leaderHandlers: {},
    elected(reach, self) {
      keepOffice(self, (owner) => {
        splitter = new Splitter(owner, { primary: key, ...retention })
        splitter.reach(nodes)
        owner.begin(() => new Sweeper(owner, retention).run())
      })
      note(reach, self.node.name, true)
      // The first node to ask for an id issues them, and a manager's node outlasts a client's.
      partitionOf(actorOf(self).runtime, ID_PARTITION).volunteer()
    },
    memberUp: (reach, node) => note(reach, node, true),
    memberDown: (reach, node) => note(reach, node, false),
  })
}

/** Gives `begin` a process that ends with the term, and a new one if that is ended sooner. */
function keepOffice(self: LeaderProcess, begin: (owner: Actor) => void): void {
  const owner = createLinkedChild(actorOf(self), 'office')
  const exitHook = contextOf(self).addExitHook({ onExit: () => owner.end('shutdown') })
  owner.observe({
    down() {
      exitHook.remove()
      if (contextOf(self).isLive()) keepOffice(self, begin)
    },
  })
  begin(owner)
}

class Splitter {
  readonly #owner: Actor
  readonly #own: Omit<RangeAssignment, 'managers'>
  readonly #cache: OperationsCache
  #nodes: readonly string[] = []
  #busy = false

  constructor(owner: Actor, own: Omit<RangeAssignment, 'managers'>) {
    this.#owner = owner
    this.#own = own
    this.#cache = owner.runtime.demand(OperationsCache)
    owner.addExitHook({ onExit: this.#cache.observe({ managerTable: () => this.#wake() }) })
  }

  reach(nodes: readonly string[]): void {
    this.#nodes = nodes
    this.#wake()
  }

  #wake(): void {
    if (this.#busy) return
    this.#busy = true
    this.#owner.runtime.scheduler.defer(() => {
      this.#resplit().catch((error) => this.#owner.crash(error))
    })
  }

  async #resplit(): Promise<void> {
    const { runtime } = this.#owner
    const { watchCache } = this.#cache
    while (this.#owner.isLive()) {
      const { members, split } = this.#cache.managerTable
      const reached = members.filter(({ node }) => this.#nodes.includes(node))
      const wanted: RangeAssignment = { ...this.#own, managers: reached.map(({ key }) => key) }
      if (isDeepStrictEqual(split, wanted)) break
      try {
        const content = { value: encodeValue(wanted) }
        const verdict = await watchCache.compareAndSwap(
          RANGES,
          watchCache.get(RANGES),
          content,
          deadlineIn(runtime),
        )
        const managers = reached.map(({ node }) => node)
        if (verdict === 'applied') runtime.log.info({ managers }, 'split the operations anew')
      } catch (error) {
        await recover(runtime, error)
      }
    }
    this.#busy = false
  }
}
