// `npm start`: three nodes in three OS processes, and a shell on them. They end with the shell.

import { type ChildProcess, execFile, fork, spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { isatty } from 'node:tty'
import { fileURLToPath } from 'node:url'
import { promisify } from 'node:util'
import type { Started } from './node.js'

const NODE = fileURLToPath(new URL('node.js', import.meta.url))
const COMMAND = fileURLToPath(new URL('cli/main.js', import.meta.resolve('rookery')))
const FORMING_MS = 30_000

const data = mkdtempSync(join(tmpdir(), 'rookery-example-'))
process.on('exit', () => rmSync(data, { recursive: true, force: true }))

interface Running extends Started {
  child: ChildProcess
  ended: Promise<unknown>
}

async function startNode(name: string, seed?: Running): Promise<Running> {
  const args = [
    '--name',
    name,
    '--data',
    join(data, name),
    ...(seed ? ['--seeds', seed.address] : []),
  ]
  // In a process group of its own, so that Ctrl-C reaches only the shell.
  const child = fork(NODE, args, { stdio: ['ignore', 2, 2, 'ipc'], detached: true })
  const ended = once(child, 'exit')
  const started = await Promise.race([once(child, 'message'), ended.then(() => undefined)])
  if (started !== undefined) return { ...started[0], child, ended }
  console.error(`The node ${name} did not start; its reason is above.`)
  return process.exit(1)
}

/** Until each node votes and has its copy of the KV, the other two cannot do without the first. */
async function isFormed(seeds: string): Promise<boolean> {
  const args = [COMMAND, 'status', '--json', '--seeds', seeds]
  const { store, kv } = JSON.parse((await promisify(execFile)(process.execPath, args)).stdout)
  const whole = kv?.shares.filter(({ share }: { share: number }) => share === 1)
  return store?.voters.length === 3 && whole?.length === 3
}

const first = await startNode('a')
const nodes = [first, ...(await Promise.all([startNode('b', first), startNode('c', first)]))]
const seeds = nodes.map((node) => node.address).join(',')
for (const deadline = Date.now() + FORMING_MS; !(await isFormed(seeds)); ) {
  if (Date.now() < deadline) continue
  console.error(`The nodes did not form a cluster within ${FORMING_MS / 1000} s.`)
  process.exit(1)
}

console.error('Three nodes are running. To chat through one, use another terminal:\n')
for (const { name, address, chatPort, child } of nodes) {
  console.error(`  ${name} on ${address}, OS process ${child.pid}:  npm run chat ${chatPort}`)
}
console.error(`
Try here:

  nodes()
  join(['room', 'lobby'])
  publish(['room', 'lobby'], { type: 'said', from: 'shell', text: 'hello' })
  flush()
  lookup_values(['p', 'g', 'online'])
  for (const name of ['ann', 'bob']) await call(['n', 'g', 'teller'], 'open', { name, balance: 100 })
  call(['n', 'g', 'teller'], 'transfer', { from: 'ann', to: 'bob', amount: 30 })
  tree('a')
  for (let i = 0; i < 50_000; i++) send(['p', 'g', ['slowpoke', 'b']], i)    // floods a mailbox
  process.kill(${nodes[2]?.child.pid}, 'SIGKILL')    // the other two carry on

And in another terminal:

  export ROOKERY_SEEDS=${seeds}
  npx rookery status
  npx rookery observe
  npx rookery kv put greeting hello
  curl -X POST 127.0.0.1:${first.shopPort}/carts/guest/tea; curl 127.0.0.1:${nodes[1]?.shopPort}/carts/guest

Ctrl-D stops everything, and deletes the nodes' data.
`)

const shell = spawn(process.execPath, [COMMAND, 'shell', '--seeds', seeds], { stdio: 'inherit' })
process.on('SIGTERM', () => shell.kill())
// A terminal sends its Ctrl-C to the shell too, where it stops a line. A second would end the shell.
process.on('SIGINT', () => isatty(0) || shell.kill('SIGINT'))
const [code] = await once(shell, 'exit')
for (const { child } of nodes) child.kill()
await Promise.all(nodes.map((node) => node.ended))
process.exitCode = code ?? 1
