export { getValue, lookupPids, lookupValues, tokenOf, where } from './reads.js'
export { type Selected, select } from './select.js'
export { ANY } from './table/pattern.js'
export { standby, waitFor, watch, whereOrStart } from './waits.js'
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
