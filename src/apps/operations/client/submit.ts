// Stores a new operation at most once. The write is conditional on the id being nowhere in the store,
// so it can be retried after a lost answer, even if the operation has ended meanwhile. An operation
// that the sweeper has deleted leaves only SWEPT behind, so a retry is conditional on that key too.

import { type Context, RookeryError } from '../../../api.js'
import { appContext, hasCode, unchanged, unknownOutcome } from '../../../kit/index.js'
import { nextId } from '../../ids/index.js'
import type { OperationDefinition } from '../definition.js'
import { OPEN_BYTES } from '../manager/cache.js'
import { enforceCapacityWithoutManager } from '../storage/capacity.js'
import { IdempotencyKey } from '../storage/idempotency-keys.js'
import { FULL, highestSwept, ID_PARTITION, recordKeys, SWEPT } from '../storage/keys.js'
import { costOf, encodeData, type OperationRecord, placeData, writesOf } from '../storage/record.js'
import type { StoreSession } from './store-session.js'

export async function submit(
  ctx: Context,
  session: StoreSession,
  definition: OperationDefinition,
  value: unknown,
  onceText: string | undefined,
): Promise<bigint> {
  const data = encodeData(value)
  const once =
    onceText === undefined ? undefined : new IdempotencyKey(onceText, definition.name, value)
  const readIndex = async () => (once ? (await session.read(once.keys)).found : [])
  let [newId, index] = await Promise.all([takeId(ctx, session), readIndex()])
  const earlier = once?.earlierId(session.runtime, index)
  if (earlier !== undefined) return earlier
  const id = String(newId)
  const writes = writesOf(id, undefined, firstRecord(definition, data, once, ctx.now()), data)
  await enforceCapacityWithoutManager(session, writes[0].value)
  const [openKey, endedKey, pageKey] = recordKeys(id)
  const absent = [openKey, endedKey, FULL].map((key) => unchanged(key))
  let notSwept = unchanged(SWEPT)
  const store = async (): Promise<bigint> => {
    for (let revision = 0n; ; ) {
      const when = [...absent, unchanged(pageKey, revision)]
      const insertion = once?.insertion(newId, index)
      const transaction = insertion
        ? { when: [...when, insertion[0]], apply: [...writes, insertion[1]] }
        : { when, apply: writes }
      const { applied } = await session.write(transaction, [notSwept])
      if (applied) return newId
      const [flags, lookup, now] = await Promise.all([
        session.read([FULL, SWEPT]),
        session.find(id),
        readIndex(),
      ])
      const [full, swept] = flags.found
      const stored = lookup.record ? newId : once?.earlierId(session.runtime, now)
      if (stored !== undefined) return stored
      if (session.inDoubt && (full || highestSwept(swept?.value) >= newId)) throw unknownOutcome()
      if (full) throw new RookeryError('overloaded', Buffer.from(full.value).toString())
      revision = lookup.page?.modified ?? 0n
      notSwept = unchanged(SWEPT, swept?.modified)
      index = now
    }
  }
  return appContext(session.runtime).budget.spend(OPEN_BYTES + costOf(writes[0].value), store)
}

async function takeId(ctx: Context, { runtime, deadline }: StoreSession): Promise<bigint> {
  const timeout = Math.max(0, deadline.at - runtime.env.clock.monotonic())
  try {
    return await nextId(ctx, ID_PARTITION, { timeout })
  } catch (error) {
    if (!hasCode(error, 'refused') || appContext(runtime).store.durable()) throw error
    const message =
      'operations must last, but this cluster keeps nothing on disk: give its nodes a dataDir'
    throw new RookeryError('refused', message)
  }
}

function firstRecord(
  { name, steps }: OperationDefinition,
  data: Uint8Array,
  once: IdempotencyKey | undefined,
  now: number,
): OperationRecord {
  const todo = [...steps.keys()]
  return {
    state: 'submitted',
    name,
    todo,
    done: [],
    step: todo[0],
    attempts: 0,
    submittedAt: now,
    changedAt: now,
    wait: 0,
    node: undefined,
    once: once?.bucket,
    error: undefined,
    failure: undefined,
    data: placeData(data),
  }
}
