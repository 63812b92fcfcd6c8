export { ANY } from '../directory/pattern.js'
export { getValue, lookupPids, lookupValues, where } from './reads.js'
export { select } from './select.js'
export { standby, waitFor, watch } from './waits.js'
export {
  ensureReg,
  giveAway,
  reg,
  regShared,
  resetCounter,
  setValue,
  unreg,
  unregShared,
  updateCounter,
  updateSharedCounter,
} from './writes.js'
