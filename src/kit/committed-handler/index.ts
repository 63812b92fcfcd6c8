export {
  type ClientCall,
  CommittedHandler,
  type Committer,
  type DraftHandler,
  decodedCopy,
  type HandlerChange,
} from './committed-handler.js'
export {
  applyPatches,
  frozen,
  isDraftable,
  isReplayable,
  type Patch,
  replacement,
} from './drafts.js'
export { isImmutable, StateGuards } from './immer-guards.js'
export * from './receipts.js'
