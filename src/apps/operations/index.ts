export { operationsClient } from './client/client.js'
export { defineOperation } from './definition.js'
export { Manager } from './manager/manager.js'
export type {
  ListOptions,
  ManagerOptions,
  ManagerStatus,
  Operation,
  OperationId,
  OperationState,
  OperationStatus,
  OperationsClient,
  Running,
  Step,
} from './types.js'
