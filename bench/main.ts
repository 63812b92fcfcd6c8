// `npm run bench [workload or set …]`: measures each workload and then its peers, and prints a table.

import { execFile, spawnSync } from 'node:child_process'
import { cpus } from 'node:os'
import { fileURLToPath } from 'node:url'
import { promisify } from 'node:util'
import { catalog } from './catalog.js'
import type { Workload } from './workload.js'

const MEASURE = fileURLToPath(new URL('measure.js', import.meta.url))
const WIDTHS = [28, 14, 24, 8, 8]
const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 })
const plain = new Intl.NumberFormat('en', { maximumSignificantDigits: 3 })

function choose(names: readonly string[]): Workload[] {
  const all = Object.values(catalog).flat()
  if (names.length === 0) return all
  return names.flatMap((name) => {
    const chosen = catalog[name] ?? all.filter((workload) => workload.name === name)
    if (chosen.length > 0) return chosen
    console.error(`There is no workload or set ${JSON.stringify(name)}. There are:`)
    for (const [set, members] of Object.entries(catalog)) {
      console.error(`  ${set}: ${members.map((workload) => workload.name).join(' ')}`)
    }
    return process.exit(2)
  })
}

async function measure(...names: string[]): Promise<number> {
  const args = ['--expose-gc', MEASURE, ...names]
  const { stdout } = await promisify(execFile)(process.execPath, args, { timeout: 900_000 })
  return Number(stdout.trim().split('\n').at(-1))
}

function figure(value: number, unit: Workload['unit']): string {
  return unit === '/s' ? `${compact.format(value)}/s` : `${plain.format(value)} ${unit}`
}

function print(...cells: string[]): void {
  const padded = cells.map((cell, index) => cell.padEnd(WIDTHS[index] ?? 0))
  console.log(padded.join(' ').trimEnd())
}

const skipped = new Set<string>()

async function compare({ name, unit, goal, rivals = [] }: Workload): Promise<void> {
  const ours = await measure(name)
  const timesBetter = (other: number): number => (unit === '/s' ? ours / other : other / ours)
  const verdict = (met: boolean): string => (met ? 'met' : 'MISSED')
  const rows: string[][] = []
  if (goal !== undefined) rows.push(['', '', figure(goal, unit), verdict(timesBetter(goal) >= 1)])
  for (const rival of rivals) {
    if (rival.needs !== undefined && spawnSync('which', [rival.needs]).status !== 0) {
      skipped.add(`${rival.name} (${rival.needs} is not on PATH)`)
      continue
    }
    const theirs = await measure(name, rival.name)
    const ratio = timesBetter(theirs)
    const aim = rival.goal === undefined ? [] : [`${rival.goal}x`, verdict(ratio >= rival.goal)]
    rows.push([`${rival.name} ${figure(theirs, unit)}`, `${ratio.toFixed(2)}x`, ...aim])
  }
  print(name, figure(ours, unit), ...(rows.shift() ?? []))
  for (const row of rows) print('', '', ...row)
}

const workloads = choose(process.argv.slice(2))
console.log(`Node ${process.version}, ${cpus().length} cores of ${cpus()[0]?.model}\n`)
print('workload', 'Rookery', 'peer', 'ratio', 'goal')
for (const workload of workloads) {
  await compare(workload).catch((error: Error) => {
    print(workload.name, 'FAILED')
    console.error(error.message)
    process.exitCode = 1
  })
}
console.log('\nErlang copies local messages and preempts processes. Rookery does neither.')
if (skipped.size > 0) console.log(`Skipped: ${[...skipped].join(', ')}`)
