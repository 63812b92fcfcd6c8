import { contextOf } from '../../actor/context.js'
import type { ActorNode } from '../../actor/types.js'
import { absentKvNodes, forgetKvNodes, kvStatus } from '../../apps/kv/status/inspection.js'
import { Peers } from '../../cluster/peers.js'
import { printable, quote, RookeryError } from '../../env/errors.js'
import { survey } from '../../inspection/survey.js'
import { askStore } from '../../store/ask-store.js'
import type { EmbeddedStore } from '../../store/embedded/embedded-store.js'
import { Store } from '../../store/store.js'
import { asTool, TOOL_FLAGS, TOOL_USAGE } from '../cluster-flags.js'
import { type Command, parse } from '../command.js'

/** Time to hear from every node, and for an election that is under way to end. */
const SURVEY_MS = 2500
const TIMEOUT_MS = 10 * 60_000

export const command: Command = {
  usage: `usage: rookery cluster forget NODE… [--force] [--seeds A,B | --config FILE]

Drops nodes that are down and will not come back: from the members, the voters and the KV ring.

  --force        also when the other voters are no majority. The cluster is then rebuilt from the
                 most advanced survivor, and whatever only the lost voters had stored is lost.
                 Likewise when KV ranges have no majority without them
${TOOL_USAGE}`,

  run(args) {
    const options = { ...TOOL_FLAGS, force: { type: 'boolean' } } as const
    const { values, positionals } = parse(args, options, ['NODE…'])
    return asTool(values, (node) => forget(node, positionals, values.force === true))
  },
}

async function forget(node: ActorNode, names: string[], force: boolean): Promise<void> {
  const { runtime } = contextOf(node)
  const { store, nodes } = await survey(runtime)
  const inRing = await absentKvNodes(node, names)
  const down = nodes.filter(({ state }) => state === 'down' || state === 'stopped')
  const absent = [...inRing, ...down.map(({ name }) => name)]
  await checkKvLoss(node, inRing, force)
  const notDown = names.find((name) => !absent.includes(name))
  if (store?.kind !== 'etcd') await forgetVoters(node, names, absent, force)
  else if (notDown !== undefined) {
    throw new RookeryError('notFound', `${quote(notDown)} is no member that is down`)
  }
  await forgetKvNodes(node, inRing)
  runtime.service(Peers).forget(names)
  console.log(`forgot ${printable(names.join(', '))}`)
}

async function forgetVoters(
  node: ActorNode,
  names: string[],
  absent: string[],
  force: boolean,
): Promise<void> {
  const context = contextOf(node)
  // The tool's own store is the embedded one, whatever the cluster's is.
  const store = context.runtime.service(Store) as EmbeddedStore
  await askStore(context, 'a majority', undefined, SURVEY_MS, (deadline) =>
    store.untilMajority(deadline),
  )
  const { majority, voters } = store.diagnose()
  // An absent node may be a learner, or a KV node that is up again with an empty disk. Neither is a
  // voter to remove.
  const isMissingVoter = (name: string): boolean =>
    voters.some((voter) => voter.name === name && !voter.reachable)
  const toRemove = names.filter((name) => isMissingVoter(name) || !absent.includes(name))
  if (toRemove.length === 0) return
  if (voters.length === 0) {
    const message = 'none of the nodes that answered has a consensus log, so there are no voters'
    throw new RookeryError('notFound', message)
  }
  if (force && !majority) {
    console.error(
      `There is no majority. A rebuild without ${printable(toRemove.join(', '))} waits for every ` +
        'lease to run out, and may lose the latest changes to names, shared keys, leader state ' +
        'and operations. No id or token is given out twice.',
    )
  }
  await askStore(context, 'the cluster', undefined, TIMEOUT_MS, (deadline) =>
    store.forget(toRemove, force, deadline),
  )
}

async function checkKvLoss(node: ActorNode, names: string[], force: boolean): Promise<void> {
  const stranded = names.length === 0 ? undefined : (await kvStatus(node))?.stranded
  if (!stranded?.missing.some((name) => names.includes(name))) return
  const missing = printable(stranded.missing.join(' '))
  const loss = `KV writes that only ${printable(stranded.missing.join(' and '))} had stored`
  const problem = `${stranded.ranges} KV ranges have no majority.`
  const advice =
    'Bring the missing nodes back if you can. If they are gone for good, run ' +
    `\`rookery cluster forget ${missing} --force\`; ${loss} are then lost`
  if (!force) throw new RookeryError('refused', `${problem} ${advice}`)
  console.error(`${problem} Any ${loss} are lost.`)
}
