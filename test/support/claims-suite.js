// What the claims and shared values beneath global names promise, on either store.

import * as assert from 'uvu/assert'
import { Coordination } from '../../dist/coordination/coordination.js'
import { idle, rejection } from './on-node.js'
import { throughout, until, untilEqual } from './until.js'

const bytes = (value) => Buffer.from(String(value))
const text = (value) => value && Buffer.from(value).toString()
const coordination = (node) => node.runtime.service(Coordination)
const limit = (node, ms = 10_000) => ({ deadline: node.runtime.env.clock.monotonic() + ms })
export const holderOn = (node, key = 'x') => coordination(node).names.holder(key)
const holders = (nodes) => nodes.map((node) => holderOn(node)?.pid.toString())

/** A process, and the requests that it can make for the key 'x'. */
export function claimant(node, key = 'x') {
  const pid = node.spawn(idle)
  const { actor } = pid
  const { names } = coordination(node)
  return {
    node,
    pid,
    name: pid.toString(),
    ended: () => actor.ending?.reason,
    claim: (value = '', ms = undefined) => names.claim(actor, key, bytes(value), limit(node, ms)),
    standby: () => names.standby(actor, key, bytes('')),
    update: (value) => names.update(actor, key, bytes(value), limit(node)),
    release: () => names.release(actor, key, limit(node)),
    giveAway: (to) => names.giveAway(actor, key, to, limit(node)),
  }
}

export function increment(node, ms) {
  let result
  const modify = (value) => {
    result = Number(text(value) ?? 0) + 1
    return bytes(result)
  }
  const { shared } = coordination(node)
  return shared.change('count', modify, limit(node, ms)).then(() => result)
}

/** `onCluster` is as for the leader suite. */
export function claimsSuite(test, onCluster) {
  const promise = (title, body) => test(title, onCluster(body))
  const everywhere = (t, holder) =>
    untilEqual(t.time, () => holders(t.nodes), Array(3).fill(holder?.name))

  promise('of fifty claims in one tick one wins, and each loser sees the winner', async (t) => {
    const all = Array.from({ length: 50 }, (_, index) => claimant(t.nodes[index % 3]))
    const seen = async (one) => [await one.claim(), holderOn(one.node).pid.toString()]
    const outcomes = await Promise.all(all.map(seen))
    const winners = all.filter((_, index) => outcomes[index][0])
    assert.is(winners.length, 1)
    assert.equal([...new Set(outcomes.map(([, holder]) => holder))], [winners[0].name])
  })

  promise('a key that was released or whose holder ended can be claimed at once', async (t) => {
    const [first, second, third] = [0, 1, 1].map((index) => claimant(t.nodes[index]))
    await first.claim()
    assert.equal([await second.release(), await first.release()], [false, true])
    assert.ok(await second.claim())
    second.node.exit(second.pid, 'kill')
    assert.is(holderOn(second.node), undefined)
    assert.ok(await third.claim())
    third.node.exit(third.pid, 'kill')
    await everywhere(t, undefined)
    assert.is(first.ended(), undefined)
  })

  promise('a token stays through a new value, and rises with each holder', async (t) => {
    const chain = [0, 0, 1].map((index) => claimant(t.nodes[index]))
    await chain[0].claim('old')
    const { token } = holderOn(t.nodes[0])
    await chain[0].update('new')
    assert.is(holderOn(t.nodes[0]).token, token)
    await everywhere(t, chain[0])
    const seen = t.nodes.map((node) => {
      const claims = []
      coordination(node).names.observe((_key, claim) => claims.push(claim))
      return claims
    })
    await chain[0].giveAway(chain[1].pid)
    await chain[1].giveAway(chain[2].pid)
    assert.is(holders(t.nodes)[0], chain[2].name)
    await everywhere(t, chain[2])
    for (const claims of seen) {
      assert.not(claims.includes(undefined), 'the key is never free')
      assert.ok(claims.at(-1).token > claims.at(-2).token && claims.at(-2).token > token)
      assert.is(text(claims.at(-1).payload), 'new')
    }
    // It is under the heir's lease now.
    await t.nodes[0].stop()
    await throughout(t.time, 200, () => holderOn(t.nodes[2])?.pid.toString() === chain[2].name)
  })

  promise('a gift to a process that has ended frees the key', async (t) => {
    for (const node of t.nodes.slice(0, 2)) {
      const [giver, dead] = [claimant(t.nodes[0]), claimant(node)]
      node.exit(dead.pid, 'kill')
      assert.ok((await giver.claim()) && (await giver.giveAway(dead.pid)))
      await everywhere(t, undefined)
      assert.is(giver.ended(), undefined)
    }
  })

  promise('standbys get a key oldest first, ahead of any claim', async (t) => {
    const [holder, ...queue] = [0, 2, 1, 0, 2].map((index) => claimant(t.nodes[index]))
    await holder.claim()
    const served = []
    for (const one of queue) {
      one.standby().then(() => served.push(one.name))
      await t.time.advance(150)
    }
    const [quitter] = queue.splice(1, 1)
    quitter.node.exit(quitter.pid, 'kill')
    await holder.release()
    assert.is(await holder.claim(), false)
    for (const one of queue) {
      await until(t.time, () => served.at(-1) === one.name)
      one.node.exit(one.pid, 'kill')
    }
    assert.is(served.length, 3)
  })

  promise('a holder that is cut off ends before its standby is served', async (t) => {
    const [holder, cutOff, standby] = [0, 0, 1].map((index) => claimant(t.nodes[index]))
    await holder.claim()
    const turn = cutOff.standby()
    await t.time.advance(150)
    t.isolate(holder.node)
    await standby.standby()
    assert.equal([holder.ended(), cutOff.ended()], ['nameLost', undefined])
    t.heal()
    await standby.release()
    await turn
    await everywhere(t, cutOff)
  })

  promise('a claim that was rejected leaves nothing held', async (t) => {
    const [one, other] = [claimant(t.nodes[0]), claimant(t.nodes[1])]
    await claimant(one.node, 'takes the lease').claim()
    t.isolate(one.node)
    const { code } = await rejection(one.claim('', 200))
    assert.ok(code === 'noQuorum' || code === 'unknownOutcome')
    t.heal()
    await throughout(t.time, 1000, () => holderOn(one.node) === undefined)
    await until(t.time, () => other.claim())
  })

  promise('shared updates from all nodes each count once, and none is starved', async (t) => {
    const results = []
    let slowest = 3
    const loop = async (node) => {
      for (let count = 0; slowest > 0; count++) {
        results.push(await increment(node))
        if (count === 10) slowest--
      }
    }
    await Promise.all(t.nodes.map(loop))
    assert.equal(
      results.sort((a, b) => a - b),
      results.map((_, index) => index + 1),
    )
  })

  promise('a shared change is judged by the present value, not by a copy', async (t) => {
    const [one, other] = t.nodes
    const needsValue = (value) => value ?? assert.unreachable('there is no value')
    await rejection(coordination(other).shared.change('count', needsValue, limit(other)))
    await increment(one)
    await coordination(other).shared.change('count', needsValue, limit(other))
    assert.is(text(coordination(other).shared.get('count')), '1')
  })
}
