// The longest turn of any node's event loop during each kind of housekeeping, without the pauses of
// the garbage collector. Those depend on the size of the heap, whatever runs.

import { readdirSync } from 'node:fs'
import { join } from 'node:path'
import { groups, type Ref } from 'rookery'
import { KvCluster } from '../kv-cluster.js'
import type { Tasks } from '../stall-node.js'
import { times, type Workload } from '../workload.js'

const KEYS = 300_000
const LARGE_VALUES = 300
const LEADER_ROWS = 60_000
const OPERATIONS = 100_000
const SMALL_BYTES = 50
const LARGE_BYTES = 50_000
const HOUR_MS = 3_600_000
const PATIENT = { timeout: 600_000 }

class Rig {
  readonly cluster: KvCluster

  constructor(cluster: KvCluster) {
    this.cluster = cluster
  }

  async run<T extends keyof Tasks>(
    name: string,
    task: T,
    ...[arg]: Parameters<Tasks[T]>
  ): Promise<Awaited<ReturnType<Tasks[T]>>> {
    const { client } = this.cluster
    const agent = () => groups.closest(client, ['agent', name])
    await this.until(agent)
    return (await client.call(
      agent() as Ref<{ run(task: unknown): unknown }>,
      'run',
      [task, arg],
      PATIENT,
    )) as never
  }

  async until(condition: () => unknown): Promise<void> {
    const deadline = performance.now() + PATIENT.timeout
    while (!(await condition())) {
      if (performance.now() > deadline) throw new Error(`this never came about: ${condition}`)
      await this.cluster.client.sleep(100)
    }
  }

  untilAll(condition: (name: string) => unknown): Promise<void> {
    const names = [...this.cluster.members.keys()]
    return this.until(async () => (await Promise.all(names.map(condition))).every(Boolean))
  }

  /** Of all nodes, since the last call. */
  async longestTurn(): Promise<number> {
    const names = [...this.cluster.members.keys()]
    const turns = await Promise.all(names.map((name) => this.run(name, 'takeLongestTurn')))
    return Math.max(...turns.map(({ withoutGc }) => withoutGc))
  }

  /** Leaves out the start of the node itself, which loads modules. */
  async start(name: string): Promise<void> {
    await this.cluster.start(name)
    await this.run(name, 'takeLongestTurn')
  }

  /** Stops the node's OS process until `meanwhile` is done and the client has lost the node. */
  async suspend(name: string, meanwhile: () => Promise<unknown>): Promise<void> {
    const { members, client } = this.cluster
    members.get(name)?.process.kill('SIGSTOP')
    await this.until(() => !client.nodes().includes(name))
    await meanwhile()
    members.get(name)?.process.kill('SIGCONT')
  }

  logFile(name: string): string | undefined {
    return readdirSync(join(this.cluster.folder, name)).find((file) => /^raft.*log$/.test(file))
  }

  /** Until the node's copy of the store is up to date. */
  caughtUp(name: string): Promise<void> {
    return this.run(name, 'list', 'nothing/')
  }

  async seesNames(name: string, expected: boolean): Promise<boolean> {
    return (await this.run(name, 'seesNames', [0, KEYS / 2, KEYS - 1])) === (expected ? 3 : 0)
  }
}

type Trial = (rig: Rig) => Promise<unknown>

async function compact(rig: Rig, valueBytes: number): Promise<void> {
  const before = new Map([...rig.cluster.members.keys()].map((name) => [name, rig.logFile(name)]))
  while ([...before].some(([name, file]) => rig.logFile(name) === file)) {
    await rig.run('n2', 'overwrite', [5, valueBytes])
  }
}

async function addNode(rig: Rig): Promise<void> {
  await rig.start('n4')
  await rig.caughtUp('n4')
}

async function restart(rig: Rig): Promise<void> {
  await rig.cluster.kill('n3')
  await rig.run('n2', 'overwrite', [6, SMALL_BYTES])
  await rig.cluster.start('n3')
  await rig.caughtUp('n3')
}

function putAll({ cluster: { kv } }: Rig, count: number, value: string): Promise<void> {
  const lanes = Math.min(1000, 8e6 / value.length)
  return times(count, lanes, (id) => kv.put(`key${id}`, value, PATIENT))
}

function kvTrials(suffix: string, count: number, value: string): Record<string, Trial> {
  return {
    async [`stall_kv_repair${suffix}`](rig) {
      await rig.start('n3')
      await rig.cluster.until(({ members }) => members.every(({ keys }) => keys === count))
    },
    async [`stall_kv_move${suffix}`](rig) {
      const { cluster } = rig
      await rig.start('n4')
      await cluster.settled()
      await cluster.until(
        ({ members }) => members.reduce((sum, { keys = 0 }) => sum + keys, 0) === 3 * count,
      )
    },
    async setUp(rig) {
      await rig.cluster.kill('n3')
      await rig.cluster.until(({ members }) => members.some(({ up }) => !up))
      await putAll(rig, count, value)
    },
  }
}

/** The trials of a scenario can run one after the other, on what its `setUp` has left. */
export const scenarios: Record<string, Record<string, Trial>> = {
  names: {
    setUp: (rig) => rig.run('n1', 'holdNames', KEYS),
    stall_compaction: (rig) => compact(rig, SMALL_BYTES),
    stall_list: (rig) => rig.run('n2', 'list', 'names/'),
    async stall_catch_up(rig) {
      await restart(rig)
      await rig.until(() => rig.seesNames('n3', true))
    },
    async stall_relisting(rig) {
      await rig.suspend('n3', () => rig.run('n2', 'overwrite', [12, SMALL_BYTES]))
      await rig.caughtUp('n3')
      await rig.run('n3', 'list', 'names/')
    },
    async stall_snapshot(rig) {
      await addNode(rig)
      await rig.until(() => rig.seesNames('n4', true))
    },
    async stall_lease_expiry(rig) {
      await rig.suspend('n1', () => rig.until(() => rig.seesNames('n2', false)))
      await rig.caughtUp('n1')
      await rig.untilAll((name) => rig.seesNames(name, false))
    },
  },
  largeValues: {
    setUp: (rig) => rig.run('n1', 'share', LARGE_VALUES),
    stall_compaction_large: (rig) => compact(rig, LARGE_BYTES),
    stall_catch_up_large: restart,
    stall_snapshot_large: addNode,
  },
  directory: {
    async setUp(rig) {
      await rig.run('n1', 'holdProperties', KEYS)
      await rig.untilAll(async (name) => (await rig.run(name, 'countProperties')) === KEYS)
      await rig.run('n2', 'watchHolders')
    },
    async stall_directory_sync(rig) {
      await rig.start('n4')
      await rig.until(async () => (await rig.run('n4', 'countProperties')) === KEYS)
    },
    async stall_lost_node(rig) {
      await rig.cluster.kill('n1')
      await rig.until(async () => (await rig.run('n2', 'countSignals')) === 2 * KEYS)
      await rig.untilAll(async (name) => !(await rig.run(name, 'seesProperties')))
    },
  },
  leader: {
    async setUp(rig) {
      await rig.run('n1', 'startTable')
      await rig.run('n1', 'fillTable', LEADER_ROWS)
      await rig.run('n1', 'changeTable', 80)
    },
    stall_leader_load: (rig) => rig.run('n2', 'startTable'),
    stall_leader_compaction: (rig) => rig.run('n1', 'changeTable', 30),
  },
  operations: {
    setUp: (rig) => rig.run('n1', 'postpone', OPERATIONS),
    stall_ops_list: (rig) => rig.run('n2', 'countOperations', 'submitted'),
    async stall_ops_load(rig) {
      await rig.run('n2', 'manage', HOUR_MS)
      await rig.until(async () => (await rig.run('n2', 'countLoaded')) === OPERATIONS)
    },
  },
  history: {
    async setUp(rig) {
      await rig.run('n1', 'manage', HOUR_MS)
      await rig.run('n1', 'runOperations', OPERATIONS)
    },
    async stall_ops_sweep(rig) {
      await rig.cluster.kill('n1')
      await rig.run('n2', 'manage', 1000)
      await rig.until(async () => (await rig.run('n2', 'countOperations', 'succeeded')) === 0)
    },
  },
  kv: kvTrials('', KEYS, 'v'.repeat(100)),
  kvLargeValues: kvTrials('_large', LARGE_VALUES, 'v'.repeat(1e6)),
  tombstones: {
    setUp: ({ cluster: { kv } }) => times(KEYS, 1000, (id) => kv.delete(`key${id}`, PATIENT)),
    stall_kv_tombstones: ({ cluster }) =>
      cluster.until(({ members }) => members.every(({ tombstones }) => tombstones === 0)),
  },
}

/** Runs a scenario's `setUp`, and then the trials. Returns the longest turn of each. */
export function measure(setUp: Trial, trials: readonly Trial[]): Promise<number[]> {
  const body = async (cluster: KvCluster): Promise<number[]> => {
    const rig = new Rig(cluster)
    const figures: number[] = []
    await setUp(rig)
    await rig.longestTurn()
    for (const trial of trials) {
      await trial(rig)
      figures.push(await rig.longestTurn())
    }
    return figures
  }
  return KvCluster.with(body, new URL('../stall-node.js', import.meta.url))
}

export const stalls: Workload[] = Object.values(scenarios).flatMap(({ setUp, ...trials }) =>
  Object.entries(trials).map(([name, trial]) => ({
    name,
    unit: 'ms',
    goal: 50,
    measure: async () => (await measure(setUp as Trial, [trial]))[0] as number,
  })),
)
