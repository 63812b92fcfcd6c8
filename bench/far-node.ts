// Nodes in other OS processes, which end with the process that started them.

import { type ChildProcess, fork } from 'node:child_process'
import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import { fileURLToPath } from 'node:url'
import { type ActorNode, type NodeOptions, startNode } from 'rookery'
import { Counter } from './counter.js'

export const COMMAND = fileURLToPath(new URL('cli/main.js', import.meta.resolve('rookery')))
export const secret = process.env.BENCH_SECRET ?? randomBytes(16).toString('hex')

export interface FarNode {
  readonly name: string
  readonly address: string
  readonly process: ChildProcess
}

/** `module`, if given, exports `exposes`, and may export `setUp(node)`. */
export async function startFarNode(options: NodeOptions, module?: URL): Promise<FarNode> {
  const args = [JSON.stringify(options), ...(module ? [module.href] : [])]
  const env = { ...process.env, BENCH_SECRET: secret }
  const child = fork(fileURLToPath(import.meta.url), args, { env })
  const [started] = await once(child, 'message')
  return { ...started, process: child }
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  process.on('disconnect', () => process.exit())
  void serve(JSON.parse(process.argv[2] as string), process.argv[3])
}

async function serve(options: NodeOptions, module: string | undefined): Promise<void> {
  const extra: Pick<NodeOptions, 'exposes'> & { setUp?(node: ActorNode): unknown } = module
    ? await import(module)
    : {}
  const exposes = [Counter, ...(extra.exposes ?? [])]
  const node = await startNode({ listen: 0, secret, exposes, ...options })
  await extra.setUp?.(node)
  process.send?.({ name: node.name, address: node.address })
}
