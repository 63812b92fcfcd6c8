// What global names and shared counters promise, on either store.

import { defineProcess, registry } from 'rookery'
import * as assert from 'uvu/assert'
import { coordinationOf, stallWatch } from '../internals.js'
import { idle, rejection } from '../on-node.js'
import { throughout, until, untilEqual } from '../until.js'

const COUNT = ['c', 'g', 'count']
const nameOf = (term = 'x') => ['n', 'g', term]
export const holderOn = (node, term) => registry.where(node, nameOf(term))
const holders = (nodes) => nodes.map((node) => holderOn(node)?.toString())

/** Whether `promise` resolves, or else rejects with `code`. */
function succeeds(promise, code) {
  return promise.then(
    () => true,
    (error) => (error.code === code ? false : Promise.reject(error)),
  )
}

/** A process, and the requests that it can make for a name. */
export function contender(node, term) {
  const pid = node.spawn(idle)
  const self = pid.actor
  const name = nameOf(term)
  return {
    node,
    pid,
    name: pid.toString(),
    ended: () => self.ending?.reason,
    acquire: (value) => succeeds(registry.reg(self, name, value), 'taken'),
    standby: () => registry.standby(self, name),
    update: (value) => registry.setValue(self, name, value),
    release: () => succeeds(registry.unreg(self, name), 'notFound'),
    giveAway: (to) => succeeds(registry.giveAway(self, name, to), 'notFound'),
  }
}

export const startCounting = (node) => registry.regShared(node, COUNT, 0)
export const increment = (node) => registry.updateSharedCounter(node, COUNT, 1)

/** `onCluster` is as for the leader suite. */
export function locksSuite(test, onCluster) {
  const promise = (title, body) => test(title, onCluster(body))
  const everywhere = (t, holder) =>
    untilEqual(t.time, () => holders(t.nodes), Array(3).fill(holder?.name))

  promise(
    'of fifty registrations in one tick one wins, and each loser sees the winner',
    async (t) => {
      const all = Array.from({ length: 50 }, (_, index) => contender(t.nodes[index % 3]))
      const seen = async (one) => [await one.acquire(), holderOn(one.node).toString()]
      const outcomes = await Promise.all(all.map(seen))
      const winners = all.filter((_, index) => outcomes[index][0])
      assert.is(winners.length, 1)
      assert.equal([...new Set(outcomes.map(([, holder]) => holder))], [winners[0].name])
    },
  )

  promise('a key that was released or whose holder ended can be acquired at once', async (t) => {
    const [first, second, third] = [0, 1, 1].map((index) => contender(t.nodes[index]))
    await first.acquire()
    assert.equal([await second.release(), await first.release()], [false, true])
    assert.ok(await second.acquire())
    second.node.exit(second.pid, 'kill')
    assert.is(holderOn(second.node), undefined)
    assert.ok(await third.acquire())
    third.node.exit(third.pid, 'kill')
    await everywhere(t, undefined)
    assert.is(first.ended(), undefined)
  })

  promise('a token stays through a new value, and rises with each holder', async (t) => {
    const chain = [0, 0, 1].map((index) => contender(t.nodes[index]))
    await chain[0].acquire('old')
    const token = registry.tokenOf(t.nodes[0], nameOf())
    await chain[0].update('new')
    assert.is(registry.tokenOf(t.nodes[0], nameOf()), token)
    await everywhere(t, chain[0])
    const seen = t.nodes.map((node) => {
      const records = []
      coordinationOf(node).names.observe((_key, record) => records.push(record))
      return records
    })
    await chain[0].giveAway(chain[1].pid)
    await chain[1].giveAway(chain[2].pid)
    assert.is(holders(t.nodes)[0], chain[2].name)
    await everywhere(t, chain[2])
    for (const records of seen) {
      assert.not(records.includes(undefined), 'the key is never free')
      assert.ok(records.at(-1).token > records.at(-2).token && records.at(-2).token > token)
    }
    for (const node of t.nodes) assert.is(registry.getValue(node, nameOf()), 'new')
    // It is under the successor's lease now.
    await t.nodes[0].stop()
    await throughout(t.time, 200, () => holderOn(t.nodes[2])?.toString() === chain[2].name)
  })

  promise('a transfer to a process that has ended frees the key', async (t) => {
    for (const node of t.nodes.slice(0, 2)) {
      const [giver, dead] = [contender(t.nodes[0]), contender(node)]
      node.exit(dead.pid, 'kill')
      assert.ok((await giver.acquire()) && (await giver.giveAway(dead.pid)))
      await everywhere(t, undefined)
      assert.is(giver.ended(), undefined)
    }
  })

  promise('standbys get a key oldest first, ahead of any registration', async (t) => {
    const [holder, ...queue] = [0, 2, 1, 0, 2].map((index) => contender(t.nodes[index]))
    await holder.acquire()
    const served = []
    for (const one of queue) {
      one.standby().then(
        () => served.push(one.name),
        () => {},
      )
      await t.time.advance(150)
    }
    const [quitter] = queue.splice(1, 1)
    quitter.node.exit(quitter.pid, 'kill')
    await holder.release()
    assert.is(await holder.acquire(), false)
    for (const one of queue) {
      await until(t.time, () => served.at(-1) === one.name)
      one.node.exit(one.pid, 'kill')
    }
    assert.is(served.length, 3)
  })

  promise('a registration that waits for a standby says so, and blames no majority', async (t) => {
    const [holder, standby] = [contender(t.nodes[0]), contender(t.nodes[1])]
    await holder.acquire()
    standby.standby().catch(() => {})
    await until(t.time, () => coordinationOf(holder.node).names.hasStandby('"x"'))
    stallWatch(standby.node, 'names')
    await holder.release()
    const options = { name: nameOf(), timeout: 1000 }
    const error = await rejection(holder.node.start(defineProcess({ run() {} }), 0, options))
    assert.is(error.code, 'timeout')
    assert.match(error.message, /reserved for a standby/)
  })

  promise('a holder that is cut off ends before its standby is served', async (t) => {
    const [holder, cutOff, standby] = [0, 0, 1].map((index) => contender(t.nodes[index]))
    await holder.acquire()
    const acquired = cutOff.standby()
    await t.time.advance(150)
    t.isolate(holder.node)
    await standby.standby()
    assert.equal([holder.ended(), cutOff.ended()], ['nameLost', undefined])
    t.heal()
    await standby.release()
    await acquired
    await everywhere(t, cutOff)
  })

  promise('a registration that was rejected leaves nothing held', async (t) => {
    const [one, other] = [contender(t.nodes[0]), contender(t.nodes[1])]
    await contender(one.node, 'takes the lease').acquire()
    t.isolate(one.node)
    const name = nameOf()
    const start = one.node.start(defineProcess({ run() {} }), undefined, { name, timeout: 200 })
    const { code } = await rejection(start)
    assert.ok(code === 'noQuorum' || code === 'unknownOutcome')
    t.heal()
    await throughout(t.time, 1000, () => holderOn(one.node) === undefined)
    await until(t.time, () => other.acquire())
  })

  promise('shared updates from all nodes each count once, and none is starved', async (t) => {
    const results = []
    let slowest = 3
    await startCounting(t.nodes[0])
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
    assert.is((await rejection(increment(other))).code, 'notFound')
    await startCounting(one)
    assert.is(await increment(other), 1)
    assert.is(registry.getValue(other, COUNT), 1)
  })
}
