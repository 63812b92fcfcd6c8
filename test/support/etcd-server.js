// Runs the `etcd` of the PATH on loopback.

import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdtempSync, rmSync } from 'node:fs'
import { createServer } from 'node:net'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'

async function freePorts(count) {
  const servers = Array.from({ length: count }, () => createServer().listen(0, '127.0.0.1'))
  await Promise.all(servers.map((server) => once(server, 'listening')))
  const ports = servers.map((server) => server.address().port)
  await Promise.all(servers.map((server) => once(server.close(), 'close')))
  return ports
}

async function healthy({ host, child }) {
  for (const deadline = Date.now() + 30_000; Date.now() < deadline; await sleep(50)) {
    if (child.exitCode !== null) break
    const response = await fetch(`http://${host}/health`).catch(() => undefined)
    if ((await response?.text())?.includes('"true"')) return
  }
  throw new Error(`etcd did not start on ${host}`)
}

/** Resolves once all `size` members can commit. */
export async function startEtcd(size = 1) {
  const folder = mkdtempSync(join(tmpdir(), 'rookery-etcd-'))
  const ports = await freePorts(size * 2)
  const peerUrl = (index) => `http://127.0.0.1:${ports[size + index]}`
  const cluster = Array.from({ length: size }, (_, index) => `m${index}=${peerUrl(index)}`)
  const members = cluster.map((_, index) => {
    const host = `127.0.0.1:${ports[index]}`
    const flags = [
      `--name=m${index}`,
      `--data-dir=${join(folder, `m${index}`)}`,
      `--listen-client-urls=http://${host}`,
      `--advertise-client-urls=http://${host}`,
      `--listen-peer-urls=${peerUrl(index)}`,
      `--initial-advertise-peer-urls=${peerUrl(index)}`,
      `--initial-cluster=${cluster}`,
    ]
    return { host, child: spawn('etcd', flags, { stdio: 'ignore' }) }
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
  return { hosts: members.map(({ host }) => host), members, stop: kill }
}
