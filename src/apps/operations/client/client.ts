import type { CallOptions, Context } from '../../../api.js'
import {
  aCount,
  appContext,
  askStore,
  CALL_CHECKS,
  checkFields,
  contextOf,
  expecting,
  quote,
  someText,
  unchanged,
  unknownOutcome,
  type Wait,
} from '../../../kit/index.js'
import { checkDefinition } from '../definition.js'
import { ended } from '../manager/progress.js'
import { statusOf } from '../status/status.js'
import { RESERVATIONS } from '../storage/keys.js'
import { writesOf } from '../storage/record.js'
import { type OperationStatus, type OperationsClient, STATES } from '../types.js'
import { list } from './listing.js'
import { ResultWaiters } from './result-waiters.js'
import { StoreSession } from './store-session.js'
import { submit } from './submit.js'

const anId = expecting(
  'a bigint that submit gave',
  (id) => typeof id === 'bigint' && id === BigInt.asUintN(64, id),
)
const SUBMIT_CHECKS = { ...CALL_CHECKS, once: someText }
const LIST_CHECKS = {
  ...CALL_CHECKS,
  limit: aCount,
  before: anId,
  states: expecting(
    `an array with some of ${STATES.map(quote).join(', ')}`,
    (states) => Array.isArray(states) && states.every((state) => STATES.includes(state)),
  ),
}

/** Works on any node of the cluster, with or without a manager. */
export function operationsClient(ctx: Context): OperationsClient {
  const context = contextOf(ctx)
  const { runtime } = context
  const app = appContext(runtime)

  function ask<T>(
    action: string,
    options: CallOptions | undefined,
    work: (session: StoreSession) => Promise<T>,
    checks: Parameters<typeof checkFields>[2] = CALL_CHECKS,
  ): Promise<T> {
    const given = options && { timeout: options.timeout, signal: options.signal }
    return askStore(context, action, given, app.failoverMs, (deadline) => {
      if (options !== undefined) checkFields('the options', options, checks)
      return work(new StoreSession(runtime, deadline))
    })
  }

  return {
    submit(operation, data, options) {
      const work = (session: StoreSession): Promise<bigint> =>
        submit(ctx, session, checkDefinition('operation', operation), data, options?.once)
      return ask('a submission', options, work, SUBMIT_CHECKS)
    },
    result: (id, options) =>
      context.waitFor<never>('the result of operation', id, (wait) => {
        wait.applyOptions(options, Number.POSITIVE_INFINITY)
        runtime.demand(ResultWaiters).add(keyOf(id), wait as unknown as Wait)
      }),
    status: (id, options) => ask('a status', options, (session) => status(session, keyOf(id))),
    cancel: (id, options) =>
      ask('a cancellation', options, (session) => cancel(session, keyOf(id))),
    list: (options) =>
      ask('the list of operations', options, (session) => list(session, options), LIST_CHECKS),
    managers: (options) =>
      ask('the list of managers', options, async (session) => {
        const managerTable = await session.managerTableWithRanges()
        return managerTable.describe(await session.lockRecords(RESERVATIONS))
      }),
  }
}

function keyOf(id: unknown): string {
  anId('id', id)
  return String(id)
}

async function status(session: StoreSession, id: string): Promise<OperationStatus | undefined> {
  const { record, open, reservation } = await session.find(id)
  const managerTable = open && !reservation ? await session.managerTable() : undefined
  return record && statusOf(session.runtime, id, record, reservation, managerTable)
}

async function cancel(session: StoreSession, id: string): Promise<boolean> {
  for (;;) {
    const { record, open } = await session.find(id)
    // The sweeper has deleted the record, so nothing says whether the unanswered write applied.
    if (record === undefined && session.inDoubt) throw unknownOutcome()
    if (record?.state !== 'submitted' || open === undefined) {
      return session.inDoubt && record?.state === 'cancelled'
    }
    const next = { ...ended(record, 'cancelled'), changedAt: session.runtime.env.clock.now() }
    const { applied } = await session.write({
      when: [unchanged(open.key, open.modified)],
      apply: writesOf(id, record, next, undefined),
    })
    if (applied) return true
  }
}
