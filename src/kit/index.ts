// All that an application in apps/ may use beyond the public API.
// biome-ignore-all assist/source/organizeImports: the exports are grouped by job.

// Processes, and behaviours of an application's own.
export { Actor } from '../actor/actor.js'
export { actorOf, BaseContext, contextOf } from '../actor/context.js'
export { forceCast, forceSend } from '../actor/forced.js'
export { BaseBehaviour, checkBehaviour, type Startup } from '../actor/launch.js'
export { createLinkedChild } from '../actor/linked-child.js'
export { Request } from '../actor/mailbox.js'
export { ProcessId } from '../actor/pid.js'
export type { Caller } from '../actor/ports.js'
export { ownLocalName } from '../actor/reserved-names.js'
export type { Runtime } from '../actor/runtime.js'
export { exited, ServerBehaviour } from '../behaviours/server.js'
export { addMember } from '../groups/add-member.js'
export { enqueueTask, ForwardingBehaviour } from './forwarding-server.js'

// Checks of arguments, and errors.
export {
  aCount,
  aDuration,
  aFunction,
  anObject,
  anything,
  CALL_CHECKS,
  checkFields,
  expecting,
  oneOf,
  someText,
} from '../actor/arguments.js'
export { checkSynchronous } from '../actor/callbacks.js'
export { badArgument, hasCode, printable, quote } from '../env/errors.js'
export { isTransient, noQuorum, unknownOutcome } from '../store/errors.js'

// Waiting, retrying and long work.
export { after, runAs } from '../actor/callbacks.js'
export { coalesce } from '../actor/scheduling/coalesce.js'
export { Condition } from '../actor/scheduling/condition.js'
export {
  type Deadline,
  deadlineIn,
  hasPassed,
  NO_DEADLINE,
  pause,
  within,
} from '../actor/scheduling/deadline.js'
export { atOnce, forEach, inSlices, type Steps } from '../actor/scheduling/slices.js'
export type { Timer, TimerHandler } from '../actor/scheduling/timers.js'
export { DEFAULT_TIMEOUT_MS, ignore, stopped, type Wait } from '../actor/scheduling/wait.js'
export { RETRY_MS, retry } from '../store/retry.js'

// Values and their encoding.
export { ListNode } from '../actor/collections/linked-list.js'
export { Queue } from '../actor/collections/queue.js'
export { checkValue, decodeValue, encodeValue, portable } from '../codec/codec.js'
export { isError } from '../codec/value-writer.js'
export { isTooLargeToPrint } from '../env/inspect-depth.js'
export { isPlainObject } from '../registry/table/term.js'

// The node, and its status report.
export type { Clock, Folder, Table } from '../env/env.js'
export { type Diagnostics, lastResort } from '../inspection/problems.js'
export type { Problem, Survey } from '../inspection/report.js'
export { type AppContext, appContext } from '../node/app-context.js'

// The store and its memory budget.
export { askStore } from '../store/ask-store.js'
export { bookkeepingKey } from '../store/bookkeeping.js'
export { type Budget, Reserve } from '../store/budget.js'
export { GENERATION_KEY, parseGeneration } from '../store/generation.js'
export { heapBytesOf } from '../store/heap-size.js'
export {
  type Change,
  type Comparison,
  type Entry,
  type Listing,
  MAX_OPERATIONS,
  type Store,
  type StoreOperation,
  type Transaction,
  type TransactionResult,
  unchanged,
} from '../store/store.js'

// Locks and watches.
export { CasBatcher } from '../locks/cas-batcher.js'
export { type ListWatcher, listWatch, listWithRetry } from '../locks/list-watch.js'
export {
  decodeLockRecord,
  joinLine,
  type LockRecord,
  NO_PAYLOAD,
  splitLine,
} from '../locks/lock-record.js'
export { Locks } from '../locks/locks.js'
export { WatchCache } from '../locks/watch-cache.js'
export { Lock, type Put, type Writes } from './lock.js'

// The committed handler.
export {
  type ClientCall,
  CommittedHandler,
  type Committer,
  type DraftHandler,
  decodedCopy,
  type HandlerChange,
} from './committed-handler/committed-handler.js'
export {
  applyPatches,
  frozen,
  isDraftable,
  isReplayable,
  type Patch,
  replacement,
} from './committed-handler/drafts.js'
export { isImmutable, StateGuards } from './committed-handler/immer-guards.js'
export * from './committed-handler/receipts.js'
