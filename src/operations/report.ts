import type { Runtime } from '../actor/runtime.js'
import type { OperationsReport } from '../inspection/report.js'
import { overviewOf } from './overview.js'

const LISTED = 50
const LONGEST_ERROR = 500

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
  return { managers, counts, full, latest }
}
