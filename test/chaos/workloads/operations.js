// Operations of three steps that wait, throw, are retried, cancelled and undone, while managers come
// and go. Steps and undos keep their order, a manager that was replaced commits nothing, each job
// runs under one id or, if it was refused or cancelled, not at all, and in the end all have ended.

import assert from 'node:assert/strict'
import { defineOperation, Manager, operationsClient } from 'rookery/operations'
import { operationsReportOf } from '../../support/apps/operations.js'
import { untilEqual } from '../../support/until.js'

const STEPS = ['a', 'b', 'c']

/** What a job goes through if `failsAt` is the index of the step that throws for good. */
function expectedCallsOf(failsAt) {
  if (failsAt === undefined) return STEPS
  const undos = STEPS.slice(0, failsAt).map((name) => `undo ${name}`)
  return [...STEPS.slice(0, failsAt + 1), ...undos.reverse()]
}

export default {
  needsDisk: true,
  create(chaos) {
    /** Each has its `expectedCalls`, and the token of the last attempt at each of its `calls` so far. */
    const jobs = []
    /** Whether some managers clear operations out or refuse them. Transfers need their history. */
    const scarce = !chaos.workloads.includes('transfer') && chaos.chance(0.3)
    const ifScarce = (...values) => (scarce ? values : [])

    function note(call, data, { id, token }) {
      const job = jobs[data.job]
      const { expectedCalls, calls, tokens } = job
      assert.ok(!job.refused && !job.cancelled, `the job ${data.job} was refused or cancelled`)
      job.id ??= id
      assert.equal(id, job.id, `the job ${data.job} runs under two ids`)
      if (call !== calls.at(-1)) calls.push(call)
      else chaos.count('operations: calls repeated')
      assert.deepEqual(calls, expectedCalls.slice(0, calls.length))
      assert.ok(token >= (job.token ?? 0n), `the token of ${id} fell`)
      for (const [earlier, by] of Object.entries(data.tokens)) {
        assert.equal(by, tokens[earlier], `a manager that was replaced committed ${earlier}`)
      }
      job.token = tokens[call] = data.tokens[call] = token
    }

    async function work(call, data, op) {
      try {
        note(call, data, op)
      } catch (error) {
        chaos.fail(error)
      }
      if (chaos.chance(0.5)) await op.self.sleep(chaos.pick([1, 30, 1000]))
      if (chaos.chance(0.1)) throw new Error('for now')
      if (call === STEPS[jobs[data.job].failsAt]) throw new Error('for good')
    }

    const operation = defineOperation({
      name: 'job',
      steps: STEPS.map((name) => ({
        name,
        delay: name === 'b' ? undefined : () => chaos.pick([0, 0, 0, 500]),
        run: (data, op) => work(name, data, op),
        retry: (error) => (error.message === 'for now' ? chaos.pick([0, 200]) : undefined),
        undo: (data, op) => work(`undo ${name}`, data, op),
      })),
    })

    async function submit(client) {
      const failsAt = chaos.pick([undefined, undefined, 0, 1, 2, 2])
      const job = { failsAt, expectedCalls: expectedCallsOf(failsAt), calls: [], tokens: {} }
      const data = {
        job: jobs.push(job) - 1,
        tokens: {},
        bulk: 'x'.repeat(chaos.pick([0, 0, 1100])),
      }
      const once = chaos.chance(0.5) ? `job ${data.job}` : undefined
      // A `once` string counts only while its operation is kept.
      for (let tries = 0; tries < (once && !scarce ? 3 : 1); tries++) {
        const submission = client.submit(operation, data, { once, timeout: chaos.pick([20, 3000]) })
        const refusals = ['noQuorum', ...ifScarce('overloaded')]
        const { value, code } = await chaos.outcome(submission, 'unknownOutcome', ...refusals)
        chaos.count(`operations: submissions ${code ?? 'answered'}`)
        job.refused = refusals.includes(code) && tries === 0
        if (job.refused) return assert.deepEqual(job.calls, [])
        job.id ??= value
        assert.equal(value ?? job.id, job.id)
        if (value !== undefined && chaos.chance(0.7)) return follow(client, job)
      }
    }

    async function follow(client, job) {
      if (chaos.chance(0.2)) {
        job.asked = true
        const { value } = await chaos.outcome(client.cancel(job.id), 'noQuorum', 'unknownOutcome')
        job.cancelled = value
        if (value) assert.deepEqual(job.calls, [])
      } else if (job.failsAt === undefined) {
        const result = client.result(job.id, { timeout: 1000 })
        const { value } = await chaos.outcome(result, 'timeout', ...ifScarce('notFound'))
        if (value !== undefined) assert.deepEqual(value.tokens, job.tokens)
      }
    }

    function keepManager(node) {
      let manager
      chaos.loop(node, 'managers', 8000, async (self) => {
        if (manager !== undefined) self.exit(manager, chaos.pick(['shutdown', 'kill']))
        manager = await self.start(Manager, {
          operations: [operation],
          concurrency: chaos.pick([2, 100]),
          keep: chaos.pick([undefined, Infinity, ...ifScarce(0, 3000)]),
          capacity: chaos.pick([undefined, 2 ** 32, ...ifScarce(10_000)]),
        })
      })
      return () => manager ?? node.start(Manager, { operations: [operation] })
    }

    const ensurers = new Map()

    return {
      started(node) {
        ensurers.set(node.name, keepManager(node))
        chaos.loop(node, 'operations', 600 * chaos.names.length, (self) =>
          submit(operationsClient(self)),
        )
      },
      async settle() {
        const { sim } = chaos
        const nodes = chaos.nodes()
        const client = operationsClient(nodes[0])
        for (const ensure of ensurers.values()) await ensure()
        const served = async () =>
          (await client.managers()).filter((each) => each.share > 0 && each.operations[0] === 'job')
        await untilEqual(sim, async () => (await served()).length, nodes.length, { every: 200 })
        const open = () => client.list({ states: ['submitted', 'running', 'undoing'] })
        await untilEqual(sim, open, [], { within: 120_000, every: 500 })
        const states = new Map((await client.list()).map(({ id, state }) => [id, state]))
        for (const job of jobs.filter(({ id }) => id !== undefined)) {
          const ending = job.failsAt === undefined ? 'succeeded' : 'failed'
          const state = states.get(job.id)
          const clearedOut = scarce && state === undefined
          chaos.count(`operations: ${state ?? 'cleared out'}`)
          const cancelled = clearedOut ? job.calls.length === 0 : state === 'cancelled'
          if (cancelled && job.asked && job.cancelled !== false) assert.deepEqual(job.calls, [])
          else {
            if (!clearedOut) assert.equal(state, ending)
            assert.deepEqual(job.calls, job.expectedCalls)
          }
        }
        const total = (node) =>
          Object.values(operationsReportOf(node).counts).reduce((sum, count) => sum + count)
        const miscounts = async () => {
          const kept = scarce ? (await client.list()).length : states.size
          return nodes.map(total).filter((count) => count !== kept)
        }
        await untilEqual(sim, miscounts, [])
      },
    }
  },
}
