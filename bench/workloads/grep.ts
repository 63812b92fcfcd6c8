// `rookery grep` beside grep, on 1 GiB of one node's log. The command's start and its joining the
// cluster are part of its time.

import assert from 'node:assert/strict'
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { COMMAND, secret, startFarNode } from '../far-node.js'
import { median, milliseconds, type Workload } from '../workload.js'

const FILES = 32
const FILE_BYTES = 2 ** 25
const RUNS = 3
const CITIES = ['Lyon', 'Osaka', 'Lima', 'Perth', 'Accra', 'Oslo', 'Quito']

function line(n: number): string {
  const mixed = Math.imul(n, 2_654_435_761) >>> 0
  const failed = n % 10_000 === 0
  return `${JSON.stringify({
    level: failed ? 'error' : n % 20 === 0 ? 'warn' : 'info',
    time: new Date(1_893_456_000_000 + n * 7).toISOString(),
    node: 'a',
    pid: `<a.${mixed % 100_000}>`,
    request: mixed.toString(16),
    city: n % 1000 === 0 ? 'Zürich' : CITIES[mixed % CITIES.length],
    ms: failed ? 12_000 : mixed % 1000,
    msg: failed ? 'the payment was Declined by the bank' : 'served a request for an order',
  })}\n`
}

/** `search` gets the `dataDir`, its files, and how many of their lines match. */
async function onLogs(
  matches: RegExp,
  search: (dataDir: string, files: string[], expected: number) => Promise<number>,
): Promise<number> {
  const dataDir = mkdtempSync(join(tmpdir(), 'rookery-bench-'))
  const clear = (): void => rmSync(dataDir, { recursive: true, force: true })
  process.on('exit', clear).on('SIGINT', () => process.exit(1))
  const lines: string[] = []
  for (let bytes = 0; bytes < FILE_BYTES; bytes += (lines.at(-1) as string).length) {
    lines.push(line(lines.length))
  }
  const content = Buffer.from(lines.join(''))
  mkdirSync(join(dataDir, 'log'))
  const files = Array.from({ length: FILES }, (_, index) =>
    join(dataDir, 'log', `${String(index + 1).padStart(6, '0')}.jsonl`),
  )
  for (const file of files) writeFileSync(file, content, { flush: true })
  return search(dataDir, files, FILES * lines.filter((each) => matches.test(each)).length)
}

async function time(program: string, args: string[], expected: number): Promise<number> {
  const run = async (): Promise<void> => {
    const env = { ...process.env, ROOKERY_SECRET: secret }
    const child = spawn(program, args, { env, stdio: ['ignore', 'pipe', 'inherit'] })
    let lines = 0
    child.stdout.on('data', (bytes: Buffer) => {
      for (let at = bytes.indexOf(10); at >= 0; at = bytes.indexOf(10, at + 1)) lines++
    })
    assert.deepEqual([(await once(child, 'close'))[0], lines], [0, expected])
  }
  const times: number[] = []
  while (times.length < RUNS) times.push(await milliseconds(run))
  return median(times)
}

function searching(name: string, flag: '-E' | '-F' | '-i', pattern: string): Workload {
  const matches = new RegExp(pattern, flag === '-i' ? 'i' : '')
  return {
    name,
    unit: 'ms',
    measure: () =>
      onLogs(matches, async (dataDir, _files, expected) => {
        const far = await startFarNode({ name: 'a', dataDir, logBytes: 2 ** 31 })
        const args = [COMMAND, 'grep', '--seeds', far.address, flag, pattern]
        return time(process.execPath, args, expected).finally(() => far.process.kill('SIGKILL'))
      }),
    rivals: [
      {
        name: 'grep',
        needs: 'grep',
        goal: 0.33,
        measure: () =>
          onLogs(matches, (_dataDir, files, expected) =>
            time('grep', [flag, pattern, ...files], expected),
          ),
      },
    ],
  }
}

export const grep: Workload[] = [
  searching('grep_text', '-F', 'Declined'),
  searching('grep_field', '-F', '"level":"error"'),
  searching('grep_any_case', '-i', 'declined'),
  searching('grep_expression', '-E', '"ms":[0-9]{4,}'),
  searching('grep_many_lines', '-F', 'warn'),
]
