export { simulate } from './simulate.js'
export type {
  DiskFaults,
  NetworkFaults,
  SimulatedNode,
  SimulateOptions,
  Simulation,
} from './types.js'
