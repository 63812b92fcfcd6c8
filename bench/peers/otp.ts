import { execFileSync, spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdtempSync, rmSync } from 'node:fs'
import { type AddressInfo, createServer } from 'node:net'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import type { Rival } from '../workload.js'

const SOURCE = fileURLToPath(new URL('../../../bench/peers/otp_bench.erl', import.meta.url))

async function freePort(): Promise<number> {
  const server = createServer().listen(0, '127.0.0.1')
  await once(server, 'listening')
  const { port } = server.address() as AddressInfo
  await once(server.close(), 'close')
  return port
}

function runErlang(args: readonly string[], variables: NodeJS.ProcessEnv = {}): number {
  const folder = mkdtempSync(join(tmpdir(), 'rookery-otp-'))
  try {
    execFileSync('erlc', ['-o', folder, SOURCE])
    // HOME, so that the cookie file lands in the folder.
    const env = { ...process.env, ...variables, HOME: folder }
    const output = execFileSync('erl', ['-noshell', '-pa', folder, ...args], { env, cwd: folder })
    return JSON.parse(String(output).trim().split('\n').at(-1) as string).value
  } finally {
    rmSync(folder, { recursive: true })
  }
}

/** A workload of otp_bench.erl on one Erlang node. */
export function otp(workload: string, goal: number, name = 'OTP'): Rival {
  const measure = async (): Promise<number> =>
    runErlang(['+P', '4000000', '-run', 'otp_bench', 'local', workload])
  return { name, goal, needs: 'erl', measure }
}

/** A workload of otp_bench.erl on three Erlang nodes, with a port mapper that ends with them. */
export function otpCluster(workload: string, goal: number): Rival {
  const measure = async (): Promise<number> => {
    const variables = { ERL_EPMD_ADDRESS: '127.0.0.1', ERL_EPMD_PORT: String(await freePort()) }
    const env = { ...process.env, ...variables }
    const mapper = spawn('epmd', [], { env, stdio: 'ignore' })
    try {
      const loopback = ['-kernel', 'inet_dist_use_interface', '{127,0,0,1}']
      const node = ['-name', 'a@127.0.0.1', '-start_epmd', 'false', ...loopback]
      return runErlang([...node, '-run', 'otp_bench', 'cluster', workload], variables)
    } finally {
      mapper.kill()
    }
  }
  return { name: 'OTP', goal, needs: 'erl', measure }
}
