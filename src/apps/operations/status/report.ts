// What tools show of the operations. It comes from one node's cache, and needs no majority.

import { atOnce, type Entry, quote, type Runtime } from '../../../kit/index.js'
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

/** `undefined` on a node that has never run a manager. With `listed`, it scans all cached ids. */
export function operationsReport(runtime: Runtime, listed: boolean): OperationsReport | undefined {
  const cache = runtime.lookUp(OperationsCache)
  if (cache === undefined) return undefined
  return {
    managers: cache.managerTable.describe(cache.reservations.list()),
    counts: { ...cache.counts },
    full: cache.watchCache.get(FULL) !== undefined,
    stuck: stuckOf(runtime, cache),
    latest: listed ? latestOf(runtime, cache) : [],
  }
}

/** Newest first. */
function latestOf(runtime: Runtime, cache: OperationsCache): OperationRow[] {
  const { open, ended, reservations, managerTable } = cache
  // Roughly newest first, so that most ids are passed over after one comparison.
  const ids = atOnce(newest([...ended.keys(), ...open.keys()].reverse(), LISTED))
  return ids.reverse().map((id) => {
    const record = decodeRecord(runtime, ((ended.get(id) ?? open.get(id)) as Entry).value)
    const { error, ...status } = statusOf(
      runtime,
      id,
      record,
      reservations.holder(id),
      managerTable,
    )
    return { ...status, id, error: error && String(error.message).slice(0, LONGEST_ERROR) }
  })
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
