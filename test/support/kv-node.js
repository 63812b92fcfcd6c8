// What a real node of a KV test can use.

export { KvServer, kvClient } from 'rookery/kv'
export { kvKeysOn, kvStatus } from '../../dist/kv/inspection.js'
export { all, fill } from './kv.js'
