// The log, and what the observer's page waits for on a node with a million processes.

import assert from 'node:assert/strict'
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { startNode } from 'rookery'
import { CROWD, Stalls } from '../crowd.js'
import { COMMAND, type FarNode, secret, startFarNode } from '../far-node.js'
import { median, milliseconds, rate, type Workload } from '../workload.js'

/** Longer than a node keeps a census of a million. */
const CENSUS_MS = 2500

/** What the page asks, and a part of the right answer. */
const VIEWS = {
  cluster: ['', `"processes":${CROWD + 1}`],
  processes: ['by=rate&text=user', `"total":${CROWD + 1}`],
  tree: ['node=a', `"more":${CROWD - 50}`],
  registry: ['node=a&text=user+999999', "[ 'user', 999999 ]"],
} as const

type Look = (view: keyof typeof VIEWS) => Promise<void>

async function observingCrowd(
  measure: (look: Look, far: FarNode) => Promise<number>,
): Promise<number> {
  const far = await startFarNode({ name: 'a' }, new URL('../crowd.js', import.meta.url))
  const observer = spawn(process.execPath, [COMMAND, 'observe', '--seeds', far.address], {
    env: { ...process.env, ROOKERY_SECRET: secret },
  })
  process.on('exit', () => observer.kill())
  const { origin, search } = new URL(String(await once(observer.stdout, 'data')))
  return measure(async (view) => {
    const [query, expected] = VIEWS[view]
    const answer = await (await fetch(`${origin}/api/${view}${search}&${query}`)).text()
    assert.ok(answer.includes(expected), answer)
  }, far)
}

function waitingFor(view: keyof typeof VIEWS): Workload {
  return {
    name: `observe_${view}`,
    unit: 'ms',
    measure: () =>
      observingCrowd(async (look) => {
        const times: number[] = []
        while (times.length < 5) {
          if (view === 'cluster') await sleep(CENSUS_MS)
          times.push(await milliseconds(() => look(view)))
        }
        return median(times)
      }),
  }
}

async function logging(dataDir: string | undefined): Promise<number> {
  const node = await startNode({ dataDir })
  const perSecond = await rate(100_000, (count) => {
    for (let order = 0; order < count; order++) node.log.info({ order, city: 'Lima' }, 'served')
  })
  await node.stop()
  return perSecond
}

export const observing: Workload[] = [
  { name: 'log_memory', unit: '/s', measure: () => logging(undefined) },
  {
    name: 'log_disk',
    unit: '/s',
    measure() {
      const dataDir = mkdtempSync(join(tmpdir(), 'rookery-bench-'))
      return logging(dataDir).finally(() => rmSync(dataDir, { recursive: true }))
    },
  },
  ...(['cluster', 'processes', 'tree', 'registry'] as const).map(waitingFor),
  {
    name: 'observe_longest_stall',
    unit: 'ms',
    measure: () =>
      observingCrowd(async (look, far) => {
        const node = await startNode({ hidden: true, secret, seeds: [far.address] })
        await look('cluster')
        const stalls = await node.start(Stalls, undefined, { on: await node.connect(far.address) })
        for (const view of ['processes', 'tree', 'registry'] as const) await look(view)
        return node.call(stalls, 'longestMs')
      }),
  },
]
