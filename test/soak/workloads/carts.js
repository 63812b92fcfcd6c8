// Shoppers over HTTP. An item's count never falls below what any answer has shown, nor exceeds the
// number of requests for it, and no two additions are answered with the same count.

import assert from 'node:assert/strict'
import { once } from 'node:events'
import { request } from 'node:http'
import { json } from 'node:stream/consumers'
import { notYet } from '../outage.js'

/** The first few are busy. The others come so seldom that their carts idle out. */
const USERS = Array.from({ length: 30 }, (_, index) => `user${index}`)
const BUSY = USERS.slice(0, 3)
const ITEMS = ['tea', 'milk', 'rye']

export function carts(run) {
  const tally = () => ({ shown: 0, requested: 0, answers: new Set() })
  const ledger = new Map(USERS.map((user) => [user, new Map(ITEMS.map((item) => [item, tally()]))]))
  let passersBy = 0

  async function ask(node, method, path) {
    const port = run.fleet.portOf(node, 'shop')
    const signal = AbortSignal.timeout(60_000)
    const options = {
      host: '127.0.0.1',
      port,
      method,
      path: `/carts/${path}`,
      signal,
      agent: false,
    }
    const asking = request(options).on('error', () => {})
    const [response] = await once(asking.end(), 'response')
    const body = await json(response)
    if (response.statusCode === 503) throw notYet(`${node.name} answered: ${body.error}`)
    assert.equal(response.statusCode, 200)
    return body
  }

  async function check(user, read, added) {
    const tallies = ledger.get(user)
    const before = new Map([...tallies].map(([item, { shown }]) => [item, shown]))
    if (added) tallies.get(added).requested++
    const cart = await read()
    for (const [item, tally] of tallies) {
      const count = cart[item] ?? 0
      const least = before.get(item) + (item === added ? 1 : 0)
      const twice = item === added && tally.answers.size === tally.answers.add(count).size
      tally.shown = Math.max(tally.shown, count)
      assert.ok(count >= least, `${user} has ${count} ${item}, and was promised ${least}`)
      assert.ok(count <= tally.requested, `${user} has ${count} ${item} of ${tally.requested}`)
      assert.ok(!twice, `two additions gave ${user} ${count} ${item}`)
    }
    run.count(added ? 'carts: additions answered' : 'carts: reads checked')
  }

  return {
    clients: 4,
    everyMs: 400,
    async step(node) {
      const user = run.pick(run.pick([BUSY, BUSY, BUSY, USERS]))
      const item = run.pick(ITEMS)
      const draw = run.rng.random()
      if (draw < 0.7) return check(user, () => ask(node, 'POST', `${user}/${item}`), item)
      if (draw < 0.97) return check(user, () => ask(node, 'GET', user))
      assert.deepEqual(await ask(node, 'GET', `passer${passersBy++}`), {})
    },
    async audit() {
      for (const node of run.fleet.nodes) await check(BUSY[0], () => ask(node, 'GET', BUSY[0]))
      const stored = async ({ node, kvClient }, user) =>
        Object.fromEntries((await kvClient(node).get(`cart/${user}`)) ?? [])
      for (const user of USERS) {
        await check(user, () => run.pick(run.fleet.nodes).evaluate(stored, user))
      }
    },
  }
}
