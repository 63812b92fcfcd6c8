// Leaders, ids and operations write under a lock. In these tests the lock, or what the write builds
// on, changes in the store while the write is in flight, and the writer's node does not hear of it.

import assert from 'node:assert/strict'
import { leaderOf } from 'rookery'
import { decodeId, nextId } from 'rookery/ids'
import { operationsClient } from 'rookery/operations'
import { test } from 'uvu'
import { blockKey } from '../../dist/apps/ids/block.js'
import { leaderName } from '../../dist/apps/ids/issuer.js'
import { HELD, OPEN, RESERVATIONS } from '../../dist/apps/operations/storage/keys.js'
import { GENERATION_KEY } from '../../dist/store/generation.js'
import { agent } from '../support/agents.js'
import { manage, noting, operationsCacheOf } from '../support/apps/operations.js'
import { overSeeds, put } from '../support/embedded-store.js'
import { deleteKey, duplicate, holdUp, lostAnswer } from '../support/held-writes.js'
import { stallWatch } from '../support/internals.js'
import { listLeader, startInstances } from '../support/suites/leader.js'
import { until } from '../support/until.js'

const LOG = 'state/"list"/log/'

const rule = (title, body) =>
  test(
    title,
    overSeeds(1, async (sim) => body(sim, ...(await sim.cluster(2, { logger: false })))),
  )

function deposeUnnoticed(node, name) {
  stallWatch(node, 'leaders')
  return deleteKey(node, `leaders/held/${name}`)
}

for (const successor of [false, true]) {
  const title = `a deposed leader's commit has no effect, ${successor ? 'with' : 'without'} a successor`
  rule(title, async (sim, node, other) => {
    const receiver = await agent(node)
    const terms = []
    const List = listLeader(terms, {
      leaderHandlers: {
        tell(draft, item, self) {
          draft.items.push(item)
          self.send(receiver.pid, self.term.token)
        },
      },
    })
    const { leader } = await startInstances(sim, [node], List)
    const held = holdUp(node, LOG, 'write')
    node.cast(leader.pid, 'tell', 'lost')
    const letGo = await held
    await deposeUnnoticed(node, 'list')
    if (successor) {
      await other.call(await other.start(List), 'add', 'kept')
      assert.equal(leaderOf(other, 'list'), other.name)
    }
    letGo()
    await sim.advance(1000)
    // A later term may apply the cast.
    assert.ok(!receiver.inbox.includes(terms[0].token))
  })
}

rule("a leader's commit that arrives twice applies once", async (sim, node) => {
  const { leader } = await startInstances(sim, [node], listLeader())
  const outcomes = duplicate(node, LOG)
  await leader.call('add', 1)
  await until(sim, () => outcomes.length > 0)
  assert.equal(outcomes[0].applied, false)
})

rule('a deposed issuer commits no block and gives no id', async (_, node) => {
  const held = holdUp(node, blockKey(1), 'write')
  const id = nextId(node, 1, { timeout: 2000 })
  const letGo = await held
  await deposeUnnoticed(node, leaderName(1))
  letGo()
  await assert.rejects(id, { code: 'noQuorum' })
})

rule('a block of ids that arrives twice is committed once', async (_, node) => {
  const outcomes = duplicate(node, blockKey(1))
  await nextId(node, 1)
  assert.equal(outcomes[0].applied, false)
})

rule(
  'a block of ids that was chosen in one generation of the store is not used in the next',
  async (_, node) => {
    const held = holdUp(node, blockKey(1), 'write')
    const id = nextId(node, 1)
    const letGo = await held
    await put(node, GENERATION_KEY, '1')
    letGo()
    const counters = [await id, await nextId(node, 2)].map((id) => decodeId(id).counter)
    assert.equal(counters[0], counters[1])
  },
)

rule('a block of ids whose answer is lost is used, and not skipped', async (_, node) => {
  const held = holdUp(node, blockKey(1), 'answer')
  const id = nextId(node, 1)
  const letGo = await held
  letGo(Promise.reject(lostAnswer()))
  assert.equal(decodeId(await id).counter, 1n)
})

/** Submits an operation from `client`, for a manager on `node`. */
async function managed(sim, node, client) {
  const calls = []
  const operation = noting(calls, ['a'])
  await manage(sim, [node], { operations: [operation] })
  return { calls, submit: () => operationsClient(client).submit(operation, {}) }
}

rule("a manager's commit does not overwrite a cancellation", async (sim, node, client) => {
  const { calls, submit } = await managed(sim, node, client)
  const held = holdUp(node, OPEN, 'write')
  const [id, letGo] = await Promise.all([submit(), held])
  assert.ok(await operationsClient(client).cancel(id))
  letGo()
  await sim.advance(1000)
  assert.deepEqual([calls, (await operationsClient(client).status(id)).state], [[], 'cancelled'])
})

rule(
  'a manager that finds its commit, but not its reservation, runs no step',
  async (sim, node, client) => {
    const { calls, submit } = await managed(sim, node, client)
    const held = holdUp(node, OPEN, 'answer')
    const [id, letGo] = await Promise.all([submit(), held])
    operationsCacheOf(node).reservations.cache.close()
    await deleteKey(client, RESERVATIONS + HELD + id)
    // The manager may reserve the operation again, which would also run the step.
    void holdUp(node, RESERVATIONS, 'write')
    letGo(Promise.reject(lostAnswer()))
    await sim.advance(1000)
    assert.deepEqual(calls, [])
  },
)

test.run()
