// Three KV nodes in OS processes of their own, and a hidden client in this one.

import { once } from 'node:events'
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { type ActorNode, startNode } from 'rookery'
import { KvServer, kvClient } from 'rookery/kv'
import { type KvStatus, kvStatus } from '#dist/apps/kv/status/inspection.js'
import { type FarNode, secret, startFarNode } from './far-node.js'

/** What each of the far nodes runs. */
export function setUp(node: ActorNode): unknown {
  return node.start(KvServer)
}

export class KvCluster {
  readonly members = new Map<string, FarNode>()
  client!: ActorNode
  readonly folder = mkdtempSync(join(tmpdir(), 'rookery-bench-'))
  readonly #addresses = new Map<string, string>()
  readonly #module: URL

  private constructor(module: URL) {
    this.#module = module
  }

  /** The far nodes load `module`, whose `setUp` must call the one of this file. */
  static async with<T>(
    body: (cluster: KvCluster) => Promise<T>,
    module = new URL(import.meta.url),
  ): Promise<T> {
    const cluster = new KvCluster(module)
    try {
      for (const name of ['n1', 'n2', 'n3']) await cluster.start(name)
      const seeds = [...cluster.#addresses.values()]
      cluster.client = await startNode({ hidden: true, seeds, secret, logger: false })
      await cluster.settled()
      return await body(cluster)
    } finally {
      await cluster.client?.stop()
      for (const name of cluster.members.keys()) await cluster.kill(name)
      rmSync(cluster.folder, { recursive: true })
    }
  }

  get kv(): ReturnType<typeof kvClient<string>> {
    return kvClient<string>(this.client)
  }

  async start(name: string): Promise<void> {
    const listen = this.#addresses.get(name) ?? 0
    const seeds = [...this.#addresses.values()].filter((address) => address !== listen)
    const options = {
      name,
      listen,
      seeds,
      dataDir: join(this.folder, name),
      logger: false as const,
    }
    const member = await startFarNode(options, this.#module)
    this.members.set(name, member)
    this.#addresses.set(name, member.address)
  }

  async kill(name: string): Promise<void> {
    const child = (this.members.get(name) as FarNode).process
    this.members.delete(name)
    child.kill('SIGKILL')
    await once(child, 'exit')
  }

  async until(holds: (status: KvStatus) => boolean): Promise<void> {
    for (const deadline = performance.now() + 300_000; performance.now() < deadline; ) {
      const status = await kvStatus(this.client)
      if (status !== undefined && holds(status)) return
      await this.client.sleep(20)
    }
    throw new Error(`this never came about: ${holds}`)
  }

  /** Until every member has its share, and nothing moves. */
  settled(): Promise<void> {
    return this.until(
      ({ members, moves, ranges }) =>
        members.filter(({ up, share }) => up && share > 0).length === this.members.size &&
        ranges.every(({ length }) => length === 3) &&
        moves.length === 0,
    )
  }
}
