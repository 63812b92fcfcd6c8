export { type KvClient, type KvOptions, kvClient } from './client/client.js'
export type { Level } from './requests.js'
export { KvServer, type KvServerOptions } from './server.js'
