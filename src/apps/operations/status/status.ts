import { RookeryError } from '../../../api.js'
import { decodeValue, type LockRecord, type Runtime } from '../../../kit/index.js'
import type { ManagerTable } from '../manager/manager-table.js'
import { hasEnded, type OperationRecord } from '../storage/record.js'
import type { OperationStatus } from '../types.js'

/** `managerTable` is needed only for an operation that is open and not reserved. */
export function statusOf(
  runtime: Runtime,
  key: string,
  record: OperationRecord,
  reservation: LockRecord | undefined,
  managerTable: ManagerTable | undefined,
): OperationStatus {
  const id = BigInt(key)
  const { name, state, step, attempts, submittedAt, changedAt } = record
  const ended = hasEnded(record)
  let error = record.error && (decodeValue(record.error, runtime) as Error)
  let waiting: string | undefined
  if (!ended && reservation === undefined) {
    const managed = managerTable !== undefined && managerTable.managers.length > 0
    const unrunnable = managed ? managerTable.whyUnrunnable(record) : 'no manager is running'
    if (managed && unrunnable !== undefined) error ??= new RookeryError('notFound', unrunnable)
    waiting = unrunnable ?? whyWaiting(record, runtime.env.clock.now())
  }
  const node = ended ? record.node : reservation?.pid.node
  return { id, name, state, step, attempts, node, error, waiting, submittedAt, changedAt }
}

function whyWaiting({ changedAt, wait }: OperationRecord, now: number): string {
  const left = Math.min(wait, changedAt + wait - now)
  return left > 0 ? `due in ${Math.ceil(left / 1000)} s` : 'no manager has taken it yet'
}
