// What a real node of a KV test can use.

export { KvServer, kvClient } from 'rookery/kv'
export { all, fill, kvKeysOn, kvStatus } from './kv.js'
