export { getValue, lookupPids, lookupValues, tokenOf, where } from './reads.js'
export { type Selected, select } from './select.js'
export { standby } from './standby.js'
export { ANY } from './table/pattern.js'
export { waitFor, watch } from './waits.js'
export { whereOrStart } from './where-or-start.js'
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
