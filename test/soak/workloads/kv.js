// Writers that each have keys of their own. A key holds its last answered write, or one that got no
// answer, which may take effect once at any later time. At ONE that holds only once all has healed.

import assert from 'node:assert/strict'
import { notYet } from '../outage.js'

const CLIENTS = 4
const KEYS_EACH = 100
const PADDING = 'x'.repeat(200)

export function kv(run) {
  /** Values are numbers, and `undefined` stands for a deletion. */
  const ledger = new Map()
  const passing = Array.from({ length: CLIENTS }, () => [])
  let written = 0

  const ask = (node, ...args) =>
    node.evaluate(({ node, kvClient }, method, ...args) => kvClient(node)[method](...args), ...args)

  function entryOf(key) {
    if (!ledger.has(key)) ledger.set(key, { value: undefined, unanswered: [] })
    return ledger.get(key)
  }

  async function write(node, key, value, level) {
    const entry = entryOf(key)
    entry.unanswered.push(value)
    try {
      if (value === undefined) await ask(node, 'delete', key, { level })
      else await ask(node, 'put', key, { value, PADDING }, { level })
    } catch (error) {
      // This one promises that the write never happens.
      if (error.code === 'noQuorum') entry.unanswered.pop()
      throw error
    }
    entry.value = entry.unanswered.pop()
    run.count(`kv: writes answered at ${level}`)
  }

  function check(key, stored) {
    const entry = entryOf(key)
    const { value, unanswered } = entry
    const found = stored?.value
    if (found !== value) {
      const late = unanswered.indexOf(found)
      const message = `${key} holds ${found}, and not ${value} or any of [${unanswered}]`
      if (late < 0 && key.startsWith('soak/one/')) throw notYet(message)
      entry.value = found
      assert.ok(late >= 0, message)
      unanswered.splice(late, 1)
    }
    run.count('kv: reads checked')
  }

  /** Keys that are used once and deleted must leave nothing behind. */
  async function pass(node, keys) {
    if (keys.length < 5) {
      keys.push(`soak/passing/${++written}`)
      return write(node, keys.at(-1), written, 'QUORUM')
    }
    await write(node, keys[0], undefined, 'QUORUM')
    keys.shift()
  }

  return {
    clients: CLIENTS,
    everyMs: 120,
    async step(node, client) {
      const name = `${client}/${run.rng.between(1, KEYS_EACH)}`
      const key = `soak/kept/${name}`
      const draw = run.rng.random()
      if (draw < 0.3) check(key, await ask(node, 'get', key))
      else if (draw < 0.55) await write(node, key, ++written, 'QUORUM')
      else if (draw < 0.6) await write(node, key, ++written, 'ALL')
      else if (draw < 0.65) await write(node, key, undefined, 'QUORUM')
      else if (draw < 0.8) await write(node, `soak/one/${name}`, ++written, 'ONE')
      else await pass(node, passing[client])
    },
    async audit() {
      const stored = await run.pick(run.fleet.nodes).evaluate(async ({ node, kvClient }) => {
        const pairs = new Map()
        const scan = kvClient(node).scan('soak/', { level: 'ALL' })
        for await (const [key, value] of scan) pairs.set(key, value)
        return pairs
      })
      for (const key of new Set([...ledger.keys(), ...stored.keys()])) {
        check(key, stored.get(key))
        // Should it come back, the scan finds a key that the ledger takes to be absent.
        const { value, unanswered } = ledger.get(key)
        if (value === undefined && unanswered.length === 0) ledger.delete(key)
      }
    },
  }
}
