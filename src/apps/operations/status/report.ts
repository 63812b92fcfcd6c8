// What tools show of the operations. It comes from one node's cache, and needs no majority.

import { inSlices, quote, type Runtime } from '../../../kit/index.js'
import { newest } from '../client/listing.js'
import { OperationsCache } from '../manager/cache.js'
import { FULL } from '../storage/keys.js'
import { decodeRecord } from '../storage/record.js'
import type { OperationRow, OperationsReport } from './operations-report.js'
import { statusOf } from './status.js'

const LISTED = 50
const LONGEST_ERROR = 500
/** How many open operations are checked for being stuck. The oldest are, since stuck ones grow old. */
const EXAMINED = 500
/** An undo counts as stuck after this many attempts, which take over ten seconds with the backoff. */
const FAILED_UNDOS = 8

/** With an empty `latest`. `undefined` on a node that has never run a manager. */
export function operationsReport(runtime: Runtime): OperationsReport | undefined {
  const cache = runtime.lookUp(OperationsCache)
  if (cache === undefined) return undefined
  return {
    managers: cache.managerTable.describe(cache.reservations.list()),
    counts: { ...cache.counts },
    full: cache.watchCache.get(FULL) !== undefined,
    stuck: stuckOf(runtime, cache),
    latest: [],
  }
}

/** The report with its `latest` operations, newest first. It scans all cached ids, in slices. */
export async function operationsListing(runtime: Runtime): Promise<object> {
  const cache = runtime.demand(OperationsCache)
  const { open, ended, reservations } = cache
  // `open` is scanned first, so an operation that ends meanwhile is found twice, and never missed.
  const ofOpen = await inSlices(runtime, newest(open.keys(), LISTED))
  const ofEnded = await inSlices(runtime, newest(ended.keys(), LISTED))
  const ids = [...new Set([...ofOpen, ...ofEnded])].sort().slice(-LISTED)
  const latest = ids.reverse().flatMap((id): OperationRow | [] => {
    const entry = ended.get(id) ?? open.get(id)
    if (entry === undefined) return []
    const record = decodeRecord(runtime, entry.value)
    const status = statusOf(runtime, id, record, reservations.holder(id), cache.managerTable)
    const error = status.error && String(status.error.message).slice(0, LONGEST_ERROR)
    return { ...status, id, error }
  })
  return { ...operationsReport(runtime), latest }
}

function stuckOf(runtime: Runtime, cache: OperationsCache): OperationsReport['stuck'] {
  const { open, managerTable } = cache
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
