// Jobs of the scheduler come and go, and one stays. An answered change is never undone, no run
// fires twice, and a run that was heard of is never missing from the count.

import assert from 'node:assert/strict'
import { notYet } from '../outage.js'

/** A long name makes each run a large commit, so that the store's log is compacted in each third. */
const STEADY = 'steady'.padEnd(2000, '.')
const MOST_JOBS = 4

export function jobs(run) {
  /** By name: 'present', 'unsure' or 'removed', and who fired and who heard each run. */
  const ledger = new Map()
  const named = (...states) => [...ledger].filter(([, { state }]) => states.includes(state))
  const short = (job) => job.slice(0, 12)

  /** The list is that of the instance that answered, which has every change up to this one. */
  const change = async ({ node, groups }, method, arg) => {
    const scheduler = groups.closest(node, 'scheduler')
    if (scheduler === undefined) throw Object.assign(new Error('no leader'), { code: 'notYet' })
    await node.call(scheduler, method, arg)
    return node.call(scheduler, 'list')
  }

  async function changeAndCheck(node, method, arg, settle) {
    const heard = new Map([...ledger].map(([job, { highest }]) => [job, highest]))
    const listed = await node.evaluate(change, method, arg)
    settle?.()
    for (const [job, { state }] of ledger) {
      if (state === 'unsure') continue
      assert.equal(listed.has(job), state === 'present', `${short(job)} should be ${state}`)
      if (state === 'removed') continue
      const { runs } = listed.get(job)
      assert.ok(runs >= heard.get(job), `${short(job)} has ${runs} runs of ${heard.get(job)}`)
    }
    run.count('jobs: changes checked')
    return listed
  }

  function add(node, job, everyMs) {
    const entry = { state: 'unsure', added: false, highest: 0, runs: new Map() }
    ledger.set(job, entry)
    return changeAndCheck(node, 'add', { job, everyMs }, () => {
      Object.assign(entry, { state: 'present', added: true })
    })
  }

  /** An addition that got no answer may still come after its removal. */
  function remove(node, job) {
    const entry = Object.assign(ledger.get(job), { state: 'unsure' })
    return changeAndCheck(node, 'remove', job, () => {
      if (entry.added) entry.state = 'removed'
    })
  }

  async function collect(node) {
    const messages = await node.evaluate(({ recorded }) => recorded.fired.splice(0))
    for (const { job, run: number, node: by } of messages) {
      const entry = ledger.get(job)
      const { by: first, heardBy } = entry.runs.get(number) ?? { by, heardBy: [] }
      const twice = first !== by || heardBy.includes(node.name)
      assert.ok(!twice, `run ${number} of ${short(job)} fired twice`)
      entry.runs.set(number, { by, heardBy: [...heardBy, node.name] })
      entry.highest = Math.max(entry.highest, number)
    }
    run.count('jobs: firings checked', messages.length)
  }

  return {
    clients: 2,
    everyMs: 700,
    step(node, client) {
      if (client === 1) return collect(node)
      const others = named('present').filter(([job]) => job !== STEADY)
      if (others.length >= MOST_JOBS) return remove(node, others[0][0])
      return add(node, `job ${ledger.size}`, run.rng.between(1000, 5000))
    },
    async audit() {
      const { nodes } = run.fleet
      if (ledger.get(STEADY)?.state !== 'present') await add(nodes[0], STEADY, 200)
      for (const node of nodes) {
        const listed = await changeAndCheck(node, 'remove', 'no such job')
        for (const [job] of named('unsure')) if (listed.has(job)) await remove(node, job)
        await collect(node)
      }
      const before = ledger.get(STEADY).highest
      await run.real.advance(500)
      await collect(run.pick(nodes))
      if (ledger.get(STEADY).highest === before) throw notYet('no job fires')
    },
  }
}
