// Clusters with managers, and operations that note what they do.

import { defineOperation, Manager, operationsClient } from 'rookery/operations'
import { OperationsCache } from '../../../dist/apps/operations/manager/cache.js'
import { operationsReport } from '../../../dist/apps/operations/status/report.js'
import { until } from '../until.js'

/** The node's watch cache of the operations' keys. */
export const operationsCacheOf = (node) => node.runtime.demand(OperationsCache)

/** The operations' part of what the node reports to the tools, if it has one. */
export const operationsReportOf = (node) => operationsReport(node.runtime)

/**
 * An operation whose steps and undos note themselves in `calls`, as 'a' or 'undo a', and in the
 * data's `trail`. `changes` has more fields for some steps; a `run` or `undo` there comes after the
 * note.
 */
export function noting(calls, names, changes = {}, name = 'noting') {
  const steps = names.map((step) => ({
    name: step,
    ...changes[step],
    run(data, op) {
      calls.push(step)
      data.trail = [...(data.trail ?? []), step]
      return changes[step]?.run?.(data, op)
    },
    undo(data, op) {
      calls.push(`undo ${step}`)
      return changes[step]?.undo?.(data, op)
    },
  }))
  return defineOperation({ name, steps })
}

export function throwing(message) {
  return () => {
    throw new Error(message)
  }
}

/** Resolves with the managers' statuses once `node` sees so many, each with its range. */
export function untilSplit(time, node, count, within) {
  const read = async () => {
    const managers = await operationsClient(node).managers()
    const whole = managers.reduce((sum, { share }) => sum + share, 0) === 1
    const served = managers.every(({ share }) => share > 0)
    const led = managers.some(({ primary }) => primary)
    return managers.length === count && whole && served && led && managers
  }
  return until(time, read, { every: 50, within })
}

/** Starts a manager on each node, and resolves with their pids once all have their ranges. */
export async function manage(time, nodes, options) {
  const pids = await Promise.all(nodes.map((node) => node.start(Manager, options)))
  await untilSplit(time, nodes[0], nodes.length)
  return pids
}

/** Resolves with the operation's status once it has these fields. */
export function untilStatus(time, client, id, fields, within) {
  return until(
    time,
    async () => {
      const status = await client.status(id)
      return Object.entries(fields).every(([key, value]) => status?.[key] === value) && status
    },
    { within },
  )
}

/** Submits every `ms` until `end()`, which resolves with the ids once all have succeeded. */
export function flow(node, operation, ms) {
  const client = operationsClient(node)
  const submissions = []
  const pid = node.spawn(async (self) => {
    for (;;) {
      submissions.push(client.submit(operation, {}, { timeout: 60_000 }))
      await self.sleep(ms)
    }
  })
  return async function end() {
    node.exit(pid, 'shutdown')
    const ids = await Promise.all(submissions)
    await Promise.all(ids.map((id) => client.result(id, { timeout: 30_000 })))
    return ids
  }
}
