// Runs a test as a deterministic discrete-event simulation.
//
// Each event runs in its own real `setImmediate` callback, so the microtasks that it triggers
// finish before the next event, and a run depends only on its seed. The callbacks are queued in
// batches, and real timers and I/O run in the gap between two batches. Simulated code that runs in
// that gap was woken by one of those, which no seed can replay, so the test fails.

import { aDuration, aFunction, checkFields, expecting } from '../actor/arguments.js'
import { badArgument } from '../env/errors.js'
import { realEnv } from '../env/real-env.js'
import { activeResources, randomSeed, realSetImmediate } from '../env/test-host.js'
import { EventTrace } from './event-trace.js'
import { explain, REAL_WORK_ADVICE } from './failure.js'
import { Random } from './random.js'
import { SimulationControls } from './simulation.js'
import { Timeline } from './timeline.js'
import type { SimulateOptions, Simulation } from './types.js'
import type { World } from './world.js'

const EVENTS_PER_BATCH = 128
/** A test with no timer left is stuck once it has made no progress for this many leases. */
const STUCK_LEASES = 24
const STUCK_CHECK_MS = 5000
/** A timer more than a week away probably means "never", so it does not count as a long wait. */
const MAX_LONG_WAIT_MS = 7 * 86_400_000
const DEFAULT_LIMIT = { ms: 3_600_000, events: 2_000_000 }

type Test<T> = (sim: Simulation) => Promise<T>
type Outcome = { value: unknown } | { error: unknown }

const aSeed = expecting('a whole number', Number.isSafeInteger)

/** Runs `test` on virtual time, network and disks. One seed gives one run. A failure names its seed. */
export function simulate<T>(options: SimulateOptions, test: Test<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    checkFields("simulate's options", options, { seed: aSeed, timeLimit: aDuration })
    aFunction('test', test)
    const settle = (outcome: Outcome): void =>
      'error' in outcome ? reject(outcome.error) : resolve(outcome.value as T)
    new SimulationRun(options, test, settle).queueBatch()
  })
}

function chooseSeed(): number {
  const text = realEnv.variable('ROOKERY_SEED')?.trim()
  if (!text) return randomSeed()
  if (Number.isSafeInteger(Number(text))) return Number(text)
  throw badArgument('ROOKERY_SEED', 'a whole number', text)
}

class SimulationRun implements World {
  readonly timeline = new Timeline()
  readonly trace = new EventTrace(this.timeline)
  readonly rng: Random
  readonly #controls: SimulationControls
  readonly #timeLimit: number | undefined
  readonly #settle: (outcome: Outcome) => void
  #outcome: Outcome | undefined = undefined
  #phase: 'running' | 'stuck' | 'tearingDown' | 'over' = 'running'
  #realWorkBefore: string[] = []
  /** The timeline's activity at the end of the last batch. Unset while a batch runs. */
  #activityAtGap: number | undefined = undefined
  #progressAt = 0
  #nextStuckCheck = 0
  #events = 0

  constructor(options: SimulateOptions, test: Test<unknown>, settle: (outcome: Outcome) => void) {
    const seed = options.seed ?? chooseSeed()
    this.rng = new Random(seed)
    this.trace.mixText(`${seed}`)
    this.#controls = new SimulationControls(this, seed)
    this.#timeLimit = options.timeLimit
    this.#settle = settle
    this.timeline.after(0, () => {
      this.#realWorkBefore = activeResources()
      Promise.resolve(test(this.#controls)).then(
        (value) => this.#finish({ value }),
        (error) => this.#finish({ error }),
      )
    })
  }

  progress(): void {
    this.#progressAt = Math.max(this.#progressAt, this.timeline.now)
  }

  fail(error: unknown): void {
    if (this.#outcome !== undefined && 'error' in this.#outcome) return
    const begun = activeResources()
    for (const kind of this.#realWorkBefore) {
      if (begun.includes(kind)) begun.splice(begun.indexOf(kind), 1)
    }
    this.#outcome = { error: explain(error, this.#controls.seed, this.trace.lastEvents(), begun) }
  }

  readonly queueBatch = (): void => {
    if (this.#phase === 'over') return
    this.#activityAtGap = this.timeline.activity
    realSetImmediate(this.#checkGap)
    for (let queued = 0; queued < EVENTS_PER_BATCH; queued++) realSetImmediate(this.#runNext)
    realSetImmediate(this.queueBatch)
  }

  #finish(outcome: Outcome): void {
    this.timeline.activity++
    if (this.#outcome !== undefined) return
    if (this.#activityAtGap !== undefined)
      this.#failAsWoken('error' in outcome ? outcome.error : null)
    else if ('error' in outcome) this.fail(outcome.error)
    else this.#outcome = outcome
  }

  readonly #checkGap = (): void => {
    const woken = this.#activityAtGap !== this.timeline.activity
    this.#activityAtGap = undefined
    if (this.#outcome !== undefined) return
    if (woken) this.#failAsWoken(null)
    else if (this.#phase === 'stuck') this.#failAsWaiting('the test can never finish')
  }

  readonly #runNext = (): void => {
    try {
      if (this.#outcome !== undefined) this.#tearDown(this.#outcome)
      else if (this.#phase === 'running') this.#step()
    } catch (error) {
      this.fail(error)
    }
  }

  #step(): void {
    const { timeline } = this
    const event = timeline.peek()
    if (event === undefined || this.#isStuckAt(event.time)) {
      // `#checkGap` reports this after the next gap, in which real I/O may still wake the test.
      this.#phase = 'stuck'
    } else if (this.#isOverdue(event.time)) {
      const seconds = Math.round((this.#timeLimit ?? timeline.now) / 1000)
      const problem = `the test has not finished in ${seconds} s of virtual time`
      this.#failAsWaiting(`${problem}; if it needs longer, give simulate a timeLimit`)
    } else {
      this.trace.mix(event.time)
      timeline.step(event)
    }
  }

  #isStuckAt(time: number): boolean {
    if (time < this.#nextStuckCheck) return false
    const controls = this.#controls
    this.#nextStuckCheck = time + STUCK_CHECK_MS
    this.#progressAt = Math.max(this.#progressAt, controls.advancingTo)
    const ms = Math.min(...controls.machines.map((each) => each.msUntilNextTimer()))
    if (Number.isFinite(ms)) this.#progressAt = Math.max(this.#progressAt, time)
    if (ms <= MAX_LONG_WAIT_MS) controls.noteWait(ms)
    return time - this.#progressAt > STUCK_LEASES * controls.longestLeaseMs
  }

  #isOverdue(time: number): boolean {
    if (this.#timeLimit !== undefined) return time > this.#timeLimit
    if (time > this.#controls.longWaitUntil) this.#events++
    return this.#events > DEFAULT_LIMIT.events && time > DEFAULT_LIMIT.ms
  }

  /** Kills the remaining nodes, and runs their cleanup without advancing time. */
  #tearDown(outcome: Outcome): void {
    if (this.#phase === 'over') return
    const event = this.timeline.peek()
    if (this.#phase !== 'tearingDown') {
      this.#phase = 'tearingDown'
      for (const machine of this.#controls.machines) machine.tearDown()
    } else if (event?.time === this.timeline.now && event.owner !== undefined) {
      this.timeline.step(event)
    } else {
      this.#phase = 'over'
      this.#settle(outcome)
    }
  }

  #failAsWoken(cause: unknown): void {
    const message = `the test awaited a real timer or real I/O. ${REAL_WORK_ADVICE}`
    this.fail(new Error(message, cause === null ? undefined : { cause }))
  }

  #failAsWaiting(problem: string): void {
    const waits = this.#controls.machines.flatMap((machine) => machine.describeWaits())
    if (!waits.some((line) => line.startsWith('the test'))) {
      waits.unshift('the test waits for a promise of its own, a real timer or real I/O')
    }
    this.fail(new Error([`${problem}:`, ...waits].join('\n  ')))
  }
}
