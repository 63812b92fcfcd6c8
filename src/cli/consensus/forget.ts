import type { BaseContext } from '../../actor/context.js'
import type { ActorNode } from '../../actor/node-types.js'
import { askStore } from '../../coordination/ask-store.js'
import type { EmbeddedStore } from '../../coordination/raft/embedded-store.js'
import { Store } from '../../coordination/store.js'
import { printable, RookeryError } from '../../env/errors.js'
import { asTool, SEEDS_FLAG, SEEDS_USAGE } from '../cluster-flags.js'
import { type Command, parse } from '../command.js'

/** Time to hear of every node, and for an election that is under way to end. */
const SURVEY_MS = 2500
const LOOK_EVERY_MS = 25
const LIMIT_MS = 10 * 60_000

export const command: Command = {
  usage: `usage: rookery cluster forget NODE… [--force] [--seeds A,B]

Takes the vote from nodes that are down and will not come back.

  --force        also when the other voters are no majority. The cluster is then rebuilt from the
                 most advanced survivor, and whatever only the lost voters had stored is lost
${SEEDS_USAGE}`,

  run(args) {
    const options = { ...SEEDS_FLAG, force: { type: 'boolean' } } as const
    const { values, positionals } = parse(args, options, ['NODE…'])
    return asTool(values, (node) => forget(node, positionals, values.force === true))
  },
}

async function forget(node: ActorNode, names: string[], force: boolean): Promise<void> {
  const context = node as unknown as BaseContext
  const store = context.runtime.service(Store) as EmbeddedStore
  for (let ms = 0; ms < SURVEY_MS && !store.diagnose().majority; ms += LOOK_EVERY_MS) {
    await node.sleep(LOOK_EVERY_MS)
  }
  const { majority, voters } = store.diagnose()
  if (voters.length === 0) {
    const message = 'none of the nodes that answered has a consensus log, so there are no voters'
    throw new RookeryError('notFound', message)
  }
  const lost = printable(names.join(', '))
  if (force && !majority) {
    console.error(
      `There is no majority. A rebuild without ${lost} waits for every lease to run out, and ` +
        'may lose the latest changes to names, shared keys, leader state and operations. ' +
        'No id or token is given out twice.',
    )
  }
  await askStore(context, 'the cluster', undefined, LIMIT_MS, (limit) =>
    store.forget(names, force, limit),
  )
  console.log(`forgot ${lost}`)
}
