import { homedir } from 'node:os'
import { join } from 'node:path'
import type { ActorNode } from '../../actor/types.js'
import { startNode } from '../../node/start-node.js'
import { connectToSeeds, NODE_FLAGS, NODE_USAGE, nodeOptionsOf } from '../cluster-flags.js'
import { type Command, parse } from '../command.js'
import { showError } from '../show.js'
import { shellGlobals } from './globals.js'
import { HELP } from './help.js'
import { Prompt } from './prompt.js'
import { ShellProcess } from './shell-process.js'

/** How long the shell waits for the cluster's names and keys to load before its first line. */
const READY_MS = 1000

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
      if (seeds.length > 0) {
        // A node that listens may be the first of its cluster to start, so its seeds may be down.
        if (listen === undefined) await connectToSeeds(node, seeds)
        await node.ready({ timeout: READY_MS }).catch(() => {})
      }
      return await runShell(node, name ?? 'rookery')
    } finally {
      await node.stop()
    }
  },
}

async function runShell(node: ActorNode, title: string): Promise<number> {
  const shell = new ShellProcess(node, (reason, old, next) =>
    prompt.notify(`${old.pid} ended with ${showError(reason)}. The shell is now ${next.pid}.`),
  )
  const globals = shellGlobals(shell, (text) => prompt.notify(text))
  Object.assign(globalThis, globals, { help: () => console.log(HELP) })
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
