// What a real node of a KV test can use.

export { KvServer, kvClient } from 'rookery/kv'
export { kvKeysOn, kvStatus } from '../../../dist/apps/kv/status/inspection.js'
export { all, fill } from './kv.js'
