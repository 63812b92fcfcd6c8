export { simulate } from './simulate.js'
export type * from './types.js'
