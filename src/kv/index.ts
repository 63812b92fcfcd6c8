export { type KvClient, type KvOptions, kvClient } from './client.js'
export type { Level } from './requests.js'
export { KvServer, type KvServerOptions } from './server.js'
