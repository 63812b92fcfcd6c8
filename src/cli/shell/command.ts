import { homedir } from 'node:os'
import { join } from 'node:path'
import type { ActorNode } from '../../actor/node-types.js'
import { startNode } from '../../node/start-node.js'
import { connectToSeeds, NODE_FLAGS, NODE_USAGE, nodeOptionsOf } from '../cluster-flags.js'
import { type Command, parse } from '../command.js'
import { showError } from '../show.js'
import { HELP } from './help.js'
import { Prompt } from './prompt.js'
import { ShellProcess } from './shell-process.js'
import { vocabulary } from './vocabulary.js'

/** Long enough to learn what the cluster holds, so that the first line sees it. */
const SETTLE_MS = 1000

export const command: Command = {
  usage: `usage: rookery shell [--name N] [--listen A] [--seeds A,B | --config FILE] [--data DIR]

A JavaScript prompt that is a process. With --seeds or --config alone it is a hidden client of that
cluster; otherwise it is a node like any other. It also runs lines that are piped in, and then exits
with 1 if one of them failed.

  --config FILE  takes the seeds from the cluster file of \`rookery kv serve\`
${NODE_USAGE}`,

  async run(args) {
    const options = nodeOptionsOf(parse(args, NODE_FLAGS).values)
    const { name, listen, dataDir, seeds = [] } = options
    const hidden = seeds.length > 0 && (name ?? listen ?? dataDir) === undefined
    const node = await startNode({ ...options, hidden })
    try {
      if (seeds.length > 0) await joinCluster(node, seeds, listen === undefined)
      return await converse(node, name ?? 'rookery')
    } finally {
      await node.stop()
    }
  },
}

/** A node that listens may be the first of its cluster to start, so it does not need its seeds. */
async function joinCluster(
  node: ActorNode,
  seeds: readonly string[],
  must: boolean,
): Promise<void> {
  if (must) await connectToSeeds(node, seeds)
  await node.ready({ timeout: SETTLE_MS }).catch(() => {})
}

async function converse(node: ActorNode, title: string): Promise<number> {
  const shell = new ShellProcess(node, (reason, old, next) =>
    prompt.notify(`${old.pid} ended with ${showError(reason)}. The shell is now ${next.pid}.`),
  )
  const words = vocabulary(shell, (text) => prompt.notify(text))
  Object.assign(globalThis, words, { help: () => console.log(HELP) })
  Object.defineProperty(globalThis, 'self', { get: () => shell.self, configurable: true })
  if (process.stdin.isTTY) {
    const place = node.address === undefined ? '' : `, on ${node.address}`
    console.error(`This is ${shell.self.pid}${place}. help() lists what you can do.`)
  }
  const prompt = new Prompt(`${title}> `, () => shell.stopReceiving())
  if (prompt.interactive) await prompt.keepHistory(join(homedir(), '.rookery_history'))
  const failed = await prompt.ended().finally(() => shell.close())
  return failed ? 1 : 0
}
