import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { Msg } from '../../../../dist/raft/messages.js'
import { readWal } from '../../../../dist/store/embedded/wal/reader.js'
import { WalWriter } from '../../../../dist/store/embedded/wal/writer.js'
import { overSeeds } from '../../../support/embedded-store.js'
import { copyOf, installSnapshot, keysOf, putEntry } from '../../../support/member-bench.js'
import { append } from '../../../support/raft-bench.js'
import { until } from '../../../support/until.js'

const puts = (term, keys) => [...keys].map((key) => putEntry(term, key))

/** A follower's WAL writer, whose files are read back between any two operations of its disk. */
class Follower {
  identity = { member: 'a', former: [] }
  copy = copyOf(puts(1, 'xyz'), 1)
  raft = this.copy.raft
  #sim
  #files
  #wal

  static async start(sim) {
    const node = await sim.startNode({ listen: undefined })
    sim.disk(node, { delay: [2, 2] })
    const follower = new Follower()
    follower.#sim = sim
    const { disk } = node.runtime.env
    const folder = await disk.open('/wal')
    follower.#files = disk.storage.folders.get('/wal')
    follower.#wal = new WalWriter(node.runtime, folder, undefined, follower)
    await follower.untilSaved()
    return follower
  }

  wake() {}

  crash(error) {
    throw error
  }

  /** Starts the write that is due. */
  writeIfDue() {
    this.#wal.writeIfDue()
  }

  receive(message) {
    this.raft.step('b', message, 0)
  }

  /** What a restart would find at this instant. */
  async stored() {
    const files = this.#files
    const list = async () => [...files.keys()]
    const read = async (name) => (files.has(name) ? Buffer.concat(files.get(name)) : undefined)
    return (await readWal({ path: '/wal', list, read }))?.contents
  }

  /** Fails if the core counts anything as saved, at any moment, that a restart would not find. */
  async runUntil(condition) {
    const step = async () => {
      const stored = await this.stored()
      const { log, hardState, hardStateSaved } = this.raft
      if (hardStateSaved) assert.equal(stored?.hardState, hardState)
      if (log.synced > 0) assert.is(stored?.log.termAt(log.synced), log.termAt(log.synced))
      if (condition(stored)) return stored
      this.writeIfDue()
    }
    return until(this.#sim, step, { every: 1, within: 1000 })
  }

  /** Waits for the write that ends a quiet log. */
  async untilSealed() {
    await this.runUntil(() => this.#wal.deadline < Infinity)
    await this.runUntil(() => this.#wal.deadline === Infinity)
  }

  untilSaved() {
    return this.runUntil(
      () => this.raft.hardStateSaved && this.raft.log.synced === this.raft.log.lastIndex,
    )
  }
}

const withFollower = (body) => overSeeds(1, async (sim) => body(await Follower.start(sim)))

test(
  'a restart finds the term and the vote, also one that was cast during a write',
  withFollower(async (follower) => {
    follower.receive({ type: Msg.StaleTerm, term: 2 })
    follower.writeIfDue()
    follower.receive({ type: Msg.RequestVote, term: 2, trial: false, last: follower.raft.log.last })
    assert.equal((await follower.untilSaved()).hardState, { term: 2, vote: 'b' })
  }),
)

test(
  'a new term is written when the log is quiet, though no entry comes with it',
  withFollower(async (follower) => {
    await follower.untilSealed()
    follower.receive({ type: Msg.StaleTerm, term: 2 })
    assert.is((await follower.untilSaved()).hardState.term, 2)
  }),
)

test(
  'committed entries that take several writes count write by write, and a restart can follow each',
  withFollower(async (follower) => {
    const entries = Array(5).fill(putEntry(1, 'large', new Uint8Array(2 ** 20)))
    follower.receive(append({ term: 1, previousIndex: 3, previousTerm: 1, entries, commit: 8 }))
    assert.is((await follower.untilSaved()).commit, 8)
  }),
)

test(
  'a restart finds the entries that replaced others, and counts none as synced before a write',
  withFollower(async (follower) => {
    const entries = puts(2, 'vw')
    follower.receive(append({ term: 2, previousIndex: 1, previousTerm: 1, entries }))
    const { log } = await follower.untilSaved()
    assert.equal([log.after(1).map(({ term }) => term), log.synced], [[2, 2], 0])
  }),
)

test(
  "a leader's snapshot, and the entries after it, count only once a restart would find them",
  withFollower(async (follower) => {
    follower.receive({ type: Msg.StaleTerm, term: 2 })
    installSnapshot(follower.copy, copyOf([...puts(1, 'x'), ...puts(2, 'vw')]))
    follower.receive(append({ term: 2, previousIndex: 3, previousTerm: 2, terms: [2] }))
    const { state, log } = await follower.untilSaved()
    assert.equal([keysOf(state), log.lastIndex], [[...'xvw'], 4])
  }),
)

test(
  'a snapshot that is replaced while it is written is given up',
  withFollower(async (follower) => {
    installSnapshot(follower.copy, copyOf(puts(1, 'xyzv')))
    follower.writeIfDue()
    installSnapshot(follower.copy, copyOf(puts(1, 'xyzvw')))
    assert.equal(keysOf((await follower.untilSaved()).state), [...'xyzvw'])
  }),
)

test(
  'the entries of a rebuilt cluster are not stored under the id of the old one',
  withFollower(async (follower) => {
    const { copy, raft } = follower
    copy.cluster = { ...copy.cluster, id: 'rebuilt', rebuilds: 1 }
    raft.forceNewCluster([{ type: 'rebuild', revision: 100n }], 0)
    assert.is((await follower.untilSaved()).cluster.id, 'rebuilt')
  }),
)

test.run()
