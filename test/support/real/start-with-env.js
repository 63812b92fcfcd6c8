import { realEnv } from '../../../dist/env/real-env.js'
import { startNodeOn } from '../../../dist/node/start-node.js'

/** Starts a real node whose `Env` differs in the parts that `changesTo(realEnv)` returns. */
export function startWithEnv(changesTo, options) {
  return startNodeOn({ ...realEnv, ...changesTo(realEnv) }, options)
}
