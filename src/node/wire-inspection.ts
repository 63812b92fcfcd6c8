import { actorOf } from '../actor/context.js'
import { child } from '../behaviours/child.js'
import { defineServer } from '../behaviours/server.js'
import { Inspector } from '../inspection/inspector.js'
import { abridge, NodeLog } from '../inspection/node-log.js'
import { Reporter } from '../inspection/reporter.js'
import type { Assembly } from './assembly.js'

const Inspection = defineServer({
  name: 'inspection',
  init: (inspector: Inspector, self) => inspector.serveAs(actorOf(self)),
  handlers: {},
})

/** Provides `Inspector`, and `Reporter` for applications to plug their sections into. */
export async function wireInspection({ runtime, supervise }: Assembly): Promise<void> {
  const log = runtime.service(NodeLog)
  runtime.exitLog.abridge = (reason) => abridge(reason, log.secret)
  runtime.provide(Reporter, new Reporter(runtime))
  await supervise(child(Inspection, runtime.provide(Inspector, new Inspector(runtime))))
}
