// What is measured of each node and of etcd. Sizes are in bytes.

import { readdirSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { notYet } from './outage.js'

const PARTS = {
  raftLog: /^raft-\d+\.log$/,
  snapshot: /\.snapshot$/,
  kvFile: /^kv\./,
  textLog: /^log/,
}

const ETCD_METRICS = {
  rss: 'process_resident_memory_bytes',
  descriptors: 'process_open_fds',
  watchers: 'etcd_debugging_mvcc_watcher_total',
  etcdFile: 'etcd_mvcc_db_total_size_in_use_in_bytes',
}

export async function sampleNode(node) {
  const sample = await node.evaluate(({ node, sample }) => sample(node))
  const disk = { raftLog: 0, snapshot: 0, kvFile: 0, textLog: 0, otherFiles: 0 }
  for (const name of readdirSync(node.dataDir, { recursive: true })) {
    const part = Object.keys(PARTS).find((part) => PARTS[part].test(name)) ?? 'otherFiles'
    disk[part] += statSync(join(node.dataDir, name), { throwIfNoEntry: false })?.size ?? 0
  }
  return { ...sample, ...disk }
}

export async function sampleEtcd({ members: [{ health }] }) {
  const response = await fetch(`${health}/metrics`).catch(({ message }) => {
    throw notYet(message)
  })
  const text = await response.text()
  const read = (metric) => Number(new RegExp(`^${metric} (.*)`, 'm').exec(text)[1])
  return Object.fromEntries(Object.entries(ETCD_METRICS).map(([name, each]) => [name, read(each)]))
}
