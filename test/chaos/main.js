// `npm run chaos`: sweeps seeds over several OS processes, and reports each failure.

import { fork } from 'node:child_process'
import { availableParallelism } from 'node:os'
import { parseArgs } from 'node:util'
import { withRealCluster } from '../support/real/real-cluster.js'
import { WORKLOADS } from './workloads.js'

const namesWith = (part) => WORKLOADS.filter((each) => each[part]).map(({ name }) => name)

const USAGE = `Usage: npm run chaos -- [options]

  --seeds N        how many seeds to run (default 200)
  --first N        the first of them (default 1)
  --seed N         just this one; with ROOKERY_TRACE=1 it prints every event
  --workloads A,B  these in place of a random mix: ${namesWith('create').join(', ')}
  --workloads all  every one of them in each seed
  --jobs N         OS processes to use (default ${availableParallelism()})
  --keep-going     go on after a failure, with one line for each
  --real NAME      one workload alone, on real processes: ${namesWith('real').join(', ')}`

const PROGRESS_EVERY_MS = 5000
/** A seed that takes this long in real time is spinning. */
const SEED_LIMIT_SECONDS = 120

function readOptions() {
  const text = { type: 'string' }
  const flag = { type: 'boolean' }
  const { values } = parseArgs({
    options: {
      seeds: text,
      first: text,
      seed: text,
      workloads: text,
      jobs: text,
      real: text,
      'keep-going': flag,
      help: flag,
    },
  })
  const number = (name, least) => {
    if (values[name] === undefined) return undefined
    if (/^\d{1,15}$/.test(values[name]) && Number(values[name]) >= least)
      return Number(values[name])
    throw new Error(`--${name} must be a whole number from ${least} up`)
  }
  const listed = values.workloads?.split(',').map((name) => name.trim())
  const names = values.workloads === 'all' ? namesWith('create') : listed
  const unknown = names?.find((name) => !namesWith('create').includes(name))
  if (unknown !== undefined) throw new Error(`there is no workload '${unknown}'`)
  if (values.real !== undefined && !namesWith('real').includes(values.real)) {
    throw new Error(`there is no workload '${values.real}' for real processes`)
  }
  return {
    ...values,
    names,
    first: number('seed', 0) ?? number('first', 0) ?? 1,
    seeds: values.seed === undefined ? (number('seeds', 1) ?? 200) : 1,
    jobs: number('jobs', 1) ?? availableParallelism(),
  }
}

/** One OS process, which is replaced if a seed brings it down. */
class Job {
  #child

  run(seed, names) {
    this.#child ??= fork(new URL('worker.js', import.meta.url), {
      execArgv: [...process.execArgv, '--max-semi-space-size=64'],
    })
    const child = this.#child
    return new Promise((resolve) => {
      // Counted second by second, so that a sweep can be suspended.
      let seconds = 0
      const limit = setInterval(() => {
        if (++seconds === SEED_LIMIT_SECONDS) child.kill('SIGKILL')
      }, 1000)
      const finish = (result) => {
        clearInterval(limit)
        child.off('exit', died).off('message', finish)
        resolve(result)
      }
      const died = () => {
        this.#child = undefined
        finish({ failure: child.killed ? 'it did not end' : 'its OS process died, as shown above' })
      }
      child.on('exit', died).on('message', finish).send({ seed, names })
    })
  }

  end() {
    this.#child?.disconnect()
  }
}

function reportFailure(seed, { failure, plan = 'no plan' }, options) {
  if (options['keep-going'])
    return console.log(`seed ${seed}: ${failure.split('\n')[0].slice(0, 200)}`)
  const replay = `npm run chaos -- --seed ${seed}${options.names ? ` --workloads ${options.workloads}` : ''}`
  console.log(`Seed ${seed} (${plan}):\n${failure.replace(/ROOKERY_SEED=.*/, replay)}\n`)
}

async function sweep(options) {
  const { first, seeds, names } = options
  const began = performance.now()
  const totals = {}
  let taken = 0
  let passed = 0
  let failed = 0
  const status = () => {
    const seconds = Math.round((performance.now() - began) / 1000)
    return `${passed} of ${seeds} seeds passed, ${failed} failed, in ${seconds} s`
  }
  const progress = setInterval(() => console.error(status()), PROGRESS_EVERY_MS)
  const work = async (job) => {
    while (taken < seeds && (failed === 0 || options['keep-going'])) {
      const seed = first + taken++
      const result = await job.run(seed, names)
      if (result.failure === undefined) passed++
      else {
        failed++
        reportFailure(seed, result, options)
      }
      for (const [label, count] of Object.entries(result.counts ?? {})) {
        totals[label] = (totals[label] ?? 0) + count
      }
    }
    job.end()
  }
  await Promise.all(Array.from({ length: Math.min(options.jobs, seeds) }, () => work(new Job())))
  clearInterval(progress)
  if (failed === 0) {
    for (const label of Object.keys(totals).sort())
      console.log(`${`${totals[label]}`.padStart(10)}  ${label}`)
  }
  console.log(status())
  process.exitCode = failed > 0 ? 1 : 0
}

let options
try {
  options = readOptions()
} catch (error) {
  console.error(`${error.message}\n\n${USAGE}`)
  process.exit(2)
}
if (options.help) console.log(USAGE)
else if (options.real === undefined) await sweep(options)
else {
  await withRealCluster(WORKLOADS.find(({ name }) => name === options.real).real)
  console.log(`${options.real} passed on real processes`)
}
