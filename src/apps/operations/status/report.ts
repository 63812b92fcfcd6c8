import { quote, type Runtime } from '../../../kit/index.js'
import { OperationsCache } from '../manager/cache.js'
import { decodeRecord } from '../storage/record.js'
import type { OperationsReport } from './operations-report.js'
import { overviewOf } from './overview.js'

const LISTED = 50
const LONGEST_ERROR = 500
/** How many open operations are checked for being stuck. The oldest are, since stuck ones grow old. */
const EXAMINED = 500
/** An undo counts as stuck after this many attempts, which take over ten seconds with the backoff. */
const FAILED_UNDOS = 8

/** The section of a node's report. With `listed` it has the latest operations, which takes a scan. */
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
  let left = managerTable.managers.length > 0 ? EXAMINED : 0
  for (const [id, { value }] of open) {
    if (left-- === 0) break
    const record = decodeRecord(runtime, value)
    const unrunnable = managerTable.whyUnrunnable(record)
    if (unrunnable !== undefined) stuck.unknown ??= { id, why: unrunnable }
    else if (record.state === 'undoing' && record.attempts >= FAILED_UNDOS) {
      const why = `the undo of ${quote(record.step)} has been tried ${record.attempts} times`
      stuck.undoing ??= { id, why }
    }
  }
  return stuck
}
