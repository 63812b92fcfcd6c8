import { quote, type Runtime } from '../../../kit/index.js'
import { OperationsCache } from '../manager/cache.js'
import { decodeRecord } from '../storage/record.js'
import type { OperationsReport } from './operations-report.js'
import { overviewOf } from './overview.js'

const LISTED = 50
const LONGEST_ERROR = 500
/** Of the open operations, the oldest: those that are stuck gather there. */
const EXAMINED = 500
/** With the backoff, these take over ten seconds. */
const FAILED_UNDOS = 8

/** The section of a node's report. Finding the latest operations means going through all. */
export function operationsReport(runtime: Runtime, listed: boolean): OperationsReport | undefined {
  const overview = overviewOf(runtime, listed ? LISTED : 0)
  if (overview === undefined) return undefined
  const { managers, counts, full } = overview
  const latest = overview.latest.map(({ id, error, ...status }) => ({
    ...status,
    id: `${id}`,
    error: error && String(error.message).slice(0, LONGEST_ERROR),
  }))
  return { managers, counts, full, stuck: stuckOf(runtime), latest }
}

function stuckOf(runtime: Runtime): OperationsReport['stuck'] {
  const { open, managerTable } = runtime.demand(OperationsCache)
  const stuck: OperationsReport['stuck'] = {}
  let left = managerTable.members.length > 0 ? EXAMINED : 0
  for (const [id, { value }] of open) {
    if (left-- === 0) break
    const record = decodeRecord(runtime, value)
    const obstacle = managerTable.whyUnrunnable(record)
    if (obstacle !== undefined) stuck.unknown ??= { id, why: obstacle }
    else if (record.state === 'undoing' && record.attempts >= FAILED_UNDOS) {
      const why = `the undo of ${quote(record.step)} has been tried ${record.attempts} times`
      stuck.undoing ??= { id, why }
    }
  }
  return stuck
}
