// A soak is a row of rounds. In each, clients work while faults are injected, and go on for a while
// after the last has healed. Then they rest, all that they were ever answered is audited, and each
// node is sampled.
//
// A workload is a function of the run, and gives:
//   clients, everyMs   how many loops call `step`, and their mean pause
//   step(node, client) one request through this node, whose answer it checks and notes
//   audit()            checks the whole ledger; it is repeated while it fails as an outage would
// A wrong answer is a failed assertion.

import { setMaxListeners } from 'node:events'
import { setTimeout as sleep } from 'node:timers/promises'
import { Random } from '../../dist/testing/random.js'
import { startEtcd } from '../support/real/etcd-server.js'
import { withRealCluster } from '../support/real/real-cluster.js'
import { injectFaults } from './faults.js'
import { startFleet } from './fleet.js'
import { isOutage } from './outage.js'
import { sampleEtcd, sampleNode } from './samples.js'
import { carts } from './workloads/carts.js'
import { chat } from './workloads/chat.js'
import { ids } from './workloads/ids.js'
import { jobs } from './workloads/jobs.js'
import { kv } from './workloads/kv.js'
import { singleton } from './workloads/singleton.js'
import { transfers } from './workloads/transfers.js'

const WORKLOADS = { carts, chat, ids, jobs, kv, singleton, transfers }
const ETCD_FLAGS = ['--auto-compaction-mode=periodic', '--auto-compaction-retention=1m']
const FAULTY_SHARE = 0.7
const LEAST_FAULT_FREE_SHARE = 0.1
/** How long after the last fault everything must work again. */
const RECOVERY_MS = 90_000
const MOST_FAILURES = 50

/**
 * Resolves with `{ failures, counts, samples, lines }`, where `samples` has a row for each round.
 * `beforeAudit` and `afterRound` get the run, and `nodeOptions` go to each node.
 */
export async function soak({ store, ...plan }) {
  const etcd = store === 'etcd' ? await startEtcd(1, ETCD_FLAGS) : undefined
  try {
    return await withRealCluster(async (real) => {
      if (etcd) real.useEtcd(etcd.hosts[0])
      const run = new Run(real, await startFleet(real, plan.nodeOptions), etcd, plan.seed)
      await run.play(plan).catch((error) => run.fail('the run ended early', error))
      run.readReports()
      return { failures: run.failures, counts: run.counts, samples: run.samples, lines: real.lines }
    })
  } finally {
    etcd?.stop()
  }
}

class Run {
  failures = []
  counts = {}
  samples = []
  #faultRng
  #workloads

  constructor(real, fleet, etcd, seed) {
    this.real = real
    this.fleet = fleet
    this.etcd = etcd
    this.#faultRng = new Random(seed)
    this.rng = this.#faultRng.fork()
    this.#workloads = Object.entries(WORKLOADS).map(([name, make]) => ({ name, ...make(this) }))
  }

  count(label, by = 1) {
    this.counts[label] = (this.counts[label] ?? 0) + by
  }

  pick(items) {
    return items[this.rng.between(0, items.length - 1)]
  }

  fail(where, error) {
    const failure = `${where}: ${error.message ?? error}`
    this.real.note('test', `FAILED ${where}: ${error.stack ?? error}`)
    if (this.failures.length < MOST_FAILURES) this.failures.push(failure)
  }

  async play({ rounds, roundMs, faults = true, beforeAudit, afterRound }) {
    await this.#auditAll()
    const began = this.real.elapsed()
    for (let round = 1; round <= rounds && this.failures.length < MOST_FAILURES; round++) {
      this.real.note('test', `round ${round}`)
      await this.#workDuring(async () => {
        const faultyMs = roundMs * FAULTY_SHARE
        await (faults ? injectFaults(this, this.#faultRng, faultyMs) : sleep(faultyMs))
        const left = began + round * roundMs - this.real.elapsed()
        await sleep(Math.max(left, roundMs * LEAST_FAULT_FREE_SHARE))
      })
      await beforeAudit?.(this)
      await this.#auditAll()
      this.samples.push(await this.#sample())
      this.readReports()
      await afterRound?.(this)
    }
    // Each OS process must then end by itself.
    for (const node of this.fleet.nodes) await node.stop()
  }

  /** Only a cart may crash, which it does by design when the KV is out of reach. */
  readReports() {
    for (const death of this.real.deaths.splice(0)) this.fail('ended unasked', death)
    for (const text of this.real.printed.splice(0)) this.fail('printed', text)
    for (const node of this.fleet.nodes) {
      for (const { level, message, fields } of node.log.splice(0)) {
        if (level !== 'error') continue
        if (fields.label === 'cart' && /^RookeryError/.test(fields.err))
          this.count('carts: crashes')
        else this.fail(`${node.name} logged`, `${message} ${JSON.stringify(fields)}`)
      }
    }
  }

  async #workDuring(events) {
    const shift = new AbortController()
    setMaxListeners(0, shift.signal)
    const clients = this.#workloads.flatMap((workload) =>
      Array.from({ length: workload.clients }, (_, client) =>
        this.#loop(workload, client, shift.signal),
      ),
    )
    try {
      await events()
    } finally {
      shift.abort()
    }
    await inTime('a request', Promise.all(clients))
  }

  async #loop({ name, step, everyMs }, client, signal) {
    while (!signal.aborted) {
      const node = this.pick(this.fleet.awake())
      try {
        if (node !== undefined) await step(node, client)
      } catch (error) {
        if (isOutage(error)) this.count(`${name}: unanswered`)
        else this.fail(`${name} through ${node.name}`, error)
      }
      await sleep(this.rng.between(0, 2 * everyMs), undefined, { signal }).catch(() => {})
    }
  }

  #auditAll() {
    const audits = this.#workloads.map(({ name, audit }) =>
      persist(`the audit of ${name}`, audit).catch((error) => {
        if (error.code !== 'ERR_ASSERTION') throw error
        this.fail(`the audit of ${name}`, error)
      }),
    )
    return Promise.all(audits)
  }

  async #sample() {
    const row = { operations: this.counts['transfers: submitted'] ?? 0, of: {} }
    for (const node of this.fleet.nodes) {
      row.of[node.name] = await persist(`a sample of ${node.name}`, () => sampleNode(node))
    }
    if (this.etcd) row.of.etcd = await persist('a sample of etcd', () => sampleEtcd(this.etcd))
    return row
  }
}

function inTime(what, promise, why = () => 'it has not settled') {
  const late = sleep(RECOVERY_MS, undefined, { ref: false }).then(() => {
    throw new Error(`${what} is stuck ${RECOVERY_MS} ms after the last fault: ${why()}`)
  })
  return Promise.race([promise, late])
}

async function persist(what, attempt) {
  let last
  let wanted = true
  const attempts = async () => {
    for (; wanted; await sleep(250)) {
      try {
        return await attempt()
      } catch (error) {
        if (!isOutage(error)) throw error
        last = error.message
      }
    }
  }
  return inTime(what, attempts(), () => last ?? 'it has not settled').finally(() => {
    wanted = false
  })
}
