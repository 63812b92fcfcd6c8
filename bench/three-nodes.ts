import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { type ActorNode, startNode } from 'rookery'
import { secret, startFarNode } from './far-node.js'

/** Three voters with disks: this OS process's node, and two far ones that load `module`. */
export async function threeNodes(module: string): Promise<{ node: ActorNode; others: string[] }> {
  const folder = mkdtempSync(join(tmpdir(), 'rookery-bench-'))
  const node = await startNode({ listen: 0, secret, dataDir: join(folder, 'a') })
  const seeds = [node.address as string]
  const far = await Promise.all(
    ['b', 'c'].map((name) =>
      startFarNode({ name, seeds, dataDir: join(folder, name) }, new URL(module)),
    ),
  )
  process.on('exit', () => {
    for (const { process } of far) process.kill('SIGKILL')
    rmSync(folder, { recursive: true, force: true, maxRetries: 5 })
  })
  while (node.status().members.filter(({ voter }) => voter).length < 3) await node.sleep(10)
  return { node, others: far.map(({ name }) => name) }
}
