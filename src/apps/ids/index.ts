// What other applications may use. `rookery/ids` is api.ts.

export * from './api.js'
export { partitionOf } from './partition.js'
