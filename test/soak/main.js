// `npm run soak`: the examples on five real nodes, under load and faults.

import { mkdtempSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { parseArgs } from 'node:util'
import { judgeLevels } from './levels.js'
import { soak } from './soak.js'

const USAGE = `Usage: npm run soak -- [options]

  --minutes N   how many rounds of a minute, each with an audit (default 30)
  --store NAME  embedded (default), or etcd, which must be on the PATH
  --seed N      decides the faults, though not how they meet the load (default: random)`

/** A shorter run is still warming up in its middle third. */
const FEWEST_JUDGED_MINUTES = 24

function readOptions() {
  const { values } = parseArgs({
    options: {
      minutes: { type: 'string', default: '30' },
      store: { type: 'string', default: 'embedded' },
      seed: { type: 'string', default: `${Math.ceil(Math.random() * 1e6)}` },
      help: { type: 'boolean' },
    },
  })
  for (const name of ['minutes', 'seed']) {
    if (!/^[1-9]\d{0,14}$/.test(values[name])) {
      throw new Error(`--${name} must be a whole number from 1 up`)
    }
  }
  if (!['embedded', 'etcd'].includes(values.store)) throw new Error('--store is embedded or etcd')
  return { ...values, minutes: Number(values.minutes), seed: Number(values.seed) }
}

async function main({ minutes, store, seed }) {
  const folder = mkdtempSync(join(tmpdir(), 'rookery-soak-'))
  const save = ({ lines, samples }) => {
    writeFileSync(join(folder, 'events.log'), `${lines.join('\n')}\n`)
    writeFileSync(join(folder, 'samples.json'), JSON.stringify(samples))
  }
  console.log(`Seed ${seed}, ${store} store. The events and samples go to ${folder}`)
  let spared
  const afterRound = ({ real, fleet, samples, failures }) => {
    spared = fleet.spared.map(({ name }) => name)
    save({ lines: real.lines, samples })
    console.error(`${samples.length} of ${minutes} minutes, ${failures.length} failures`)
  }
  const result = await soak({ store, seed, rounds: minutes, roundMs: 60_000, afterRound })
  const { counts, samples, failures } = result
  save(result)
  for (const label of Object.keys(counts).sort()) {
    console.log(`${`${counts[label]}`.padStart(10)}  ${label}`)
  }
  if (samples.length >= FEWEST_JUDGED_MINUTES) {
    const levels = judgeLevels(samples, spared)
    console.log('The lowest sample in each third of the run, and the most that is allowed:')
    console.table(levels)
    const grown = levels.filter(({ ok }) => !ok)
    failures.push(...grown.map(({ name, measure }) => `${measure} of ${name} did not level off`))
  } else console.log(`Levelling off is judged only from ${FEWEST_JUDGED_MINUTES} minutes up.`)
  for (const failure of failures) console.log(`FAILED ${failure}`)
  console.log(failures.length === 0 ? 'The soak passed.' : 'The soak failed.')
  process.exitCode = failures.length === 0 ? 0 : 1
}

let options
try {
  options = readOptions()
} catch (error) {
  console.error(`${error.message}\n\n${USAGE}`)
  process.exit(2)
}
if (options.help) console.log(USAGE)
else await main(options)
