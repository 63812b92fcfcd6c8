// Runs the `etcd` of the PATH on loopback.

import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { cpSync, mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { freePorts } from './free-ports.js'

async function healthy({ host, health, child }) {
  for (const deadline = Date.now() + 30_000; Date.now() < deadline; await sleep(50)) {
    if (child.exitCode !== null) break
    const response = await fetch(`${health}/health`).catch(() => undefined)
    if ((await response?.text())?.includes('"true"')) return
  }
  throw new Error(`etcd did not start on ${host}`)
}

/** Resolves once all `size` members can commit. `more` are further flags. */
export async function startEtcd(size = 1, more = []) {
  const folder = mkdtempSync(join(tmpdir(), 'rookery-etcd-'))
  const ports = await freePorts(size * 3)
  const scheme = more.some((flag) => flag.startsWith('--cert-file')) ? 'https' : 'http'
  const peerUrl = (index) => `http://127.0.0.1:${ports[size + index]}`
  const cluster = Array.from({ length: size }, (_, index) => `m${index}=${peerUrl(index)}`)
  const members = cluster.map((_, index) => {
    const host = `127.0.0.1:${ports[index]}`
    const health = `http://127.0.0.1:${ports[size * 2 + index]}`
    const flags = [
      `--name=m${index}`,
      `--data-dir=${join(folder, `m${index}`)}`,
      `--listen-client-urls=${scheme}://${host}`,
      `--advertise-client-urls=${scheme}://${host}`,
      `--listen-peer-urls=${peerUrl(index)}`,
      `--initial-advertise-peer-urls=${peerUrl(index)}`,
      `--initial-cluster=${cluster}`,
      `--listen-metrics-urls=${health}`,
      // Members whose clocks tick in step split one vote in ten, and then outlast a lease.
      `--heartbeat-interval=${97 + 3 * index}`,
      ...more,
    ]
    const launch = () => spawn('etcd', flags, { stdio: 'ignore' })
    return { host, health, launch, child: launch() }
  })
  const kill = () => {
    for (const { child } of members) child.kill('SIGKILL')
    rmSync(folder, { recursive: true, force: true, maxRetries: 5 })
  }
  process.once('exit', kill)
  await Promise.all(members.map(({ child }) => once(child, 'spawn'))).catch((cause) => {
    throw new Error('these tests need `etcd` on the PATH', { cause })
  })
  await Promise.all(members.map(healthy))
  /** Restarts the first member, and meanwhile copies one of its folders over another. */
  const restartWithCopy = async (from, to) => {
    const [member] = members
    member.child.kill('SIGKILL')
    await once(member.child, 'exit')
    rmSync(join(folder, to), { recursive: true, force: true })
    cpSync(join(folder, from), join(folder, to), { recursive: true })
    member.child = member.launch()
    await healthy(member)
  }
  return {
    hosts: members.map(({ host }) => host),
    members,
    folder,
    stop: kill,
    backUp: () => restartWithCopy('m0', 'backup'),
    restore: () => restartWithCopy('backup', 'm0'),
  }
}
