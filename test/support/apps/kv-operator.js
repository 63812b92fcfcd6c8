// What an operator does to the KV's members during a chaos seed, and what that may cost.

import { KvServer } from 'rookery/kv'
import { decommission } from '../../../dist/apps/kv/ring/decommission.js'
import { KvView } from '../../../dist/apps/kv/ring/membership.js'
import { meetsEveryMajority } from '../../../dist/apps/kv/ring/ring.js'
import { nameOf } from '../../../dist/apps/kv/ring/vnodes.js'
import { absentKvNodes, forgetKvNodes } from '../../../dist/apps/kv/status/inspection.js'
import { drawKvOptions } from '../../chaos/options.js'
import { replicaOn } from './kv.js'

export class KvOperator {
  /** The members that it has tried to forget. */
  forgotten = new Set()
  #chaos
  #forgetsLeft
  #servers = new WeakMap()

  constructor(chaos) {
    this.#chaos = chaos
    this.#forgetsLeft = chaos.pick([0, 0, 1, 1, 4])
  }

  startOn(node) {
    const chaos = this.#chaos
    const view = node.runtime.demand(KvView)
    chaos.loop(node, 'kv forgetter', 3000, async (self) => {
      const absent = await absentKvNodes(self, chaos.names)
      if (absent.length > 0 && this.#forgetsLeft-- > 0)
        await this.forget(node, [chaos.pick(absent)], self)
    })
    let seen
    const assessNewRing = () => {
      if (view.ring !== seen) this.#assess(view.ring)
      seen = view.ring
      return false
    }
    // The predicate never holds, so it runs synchronously with each change until the node stops.
    view.changed.wait(node.runtime.node, undefined, assessNewRing).catch(() => {})
    chaos.loop(node, 'kv operator', 5000, (self) => {
      if (replicaOn(node) === undefined || !chaos.chance(0.4)) return
      return chaos.chance(0.6) ? this.#abortLeaving(node, self) : this.#decommission(node, self)
    })
    return this.#startServer(node)
  }

  async forget(node, names, context = node) {
    const { ring, statuses } = node.runtime.demand(KvView)
    for (const member of Object.keys(ring.state.members)) {
      if (names.includes(nameOf(member)) && !statuses.has(member)) this.forgotten.add(member)
    }
    for (const each of this.#chaos.nodes()) this.#assess(each.runtime.demand(KvView).ring)
    const { code } = await this.#chaos.outcome(forgetKvNodes(context, names), 'noQuorum')
    if (code === undefined) this.#chaos.count('kv: a member was forgotten')
  }

  #assess(ring) {
    if (this.forgotten.size === 0) return
    for (const placement of ring?.state.placements ?? []) {
      if (placement.move?.pooling) this.#chaos.count('kv: a view saw survivors pool their copies')
      const left = placement.replicas.filter((member) => !this.forgotten.has(member))
      if (meetsEveryMajority(placement, left)) continue
      for (const range of placement.ranges) this.#chaos.lossyRanges.add(range)
    }
  }

  /** Begins to leave and then stays, so that moves overlap and are aborted. */
  async #abortLeaving(node, self) {
    const replica = replicaOn(node)
    this.#chaos.count('kv: a member began to leave')
    for (const intent of ['leaving', 'staying']) {
      replica.intent = intent
      replica.announce()
      await self.sleep(this.#chaos.pick([30, 100, 1000]))
    }
  }

  /** The KV's part of `decommission`. The node stays, and later joins again with the same disk. */
  async #decommission(node, self) {
    const chaos = this.#chaos
    let outcome
    chaos.outcome(decommission(replicaOn(node)), 'noQuorum', 'stopped').then((value) => {
      outcome = value
    }, chaos.fail)
    while (outcome === undefined && chaos.injectingFaults) await self.sleep(100)
    if (outcome !== undefined && outcome.code === undefined) chaos.count('kv: a member left')
    self.exit(this.#servers.get(node), 'kill')
    await self.sleep(chaos.pick([100, 1000, 5000]))
    await this.#startServer(node)
  }

  async #startServer(node) {
    for (;;) {
      const start = node.start(KvServer, drawKvOptions(this.#chaos))
      const { value, code } = await this.#chaos.outcome(start, 'refused', 'stopped')
      if (code !== 'refused') return this.#servers.set(node, value)
      await node.sleep(1000)
    }
  }
}
