// Runs a test on virtual time.
//
// Each event has a turn of the real event loop to itself, so all the async code that it sets off has
// come to rest before the next one, and a run depends on nothing but its seed. Turns are booked in
// batches, between which real timers and I/O get theirs. Simulated code that stirs in that gap was
// woken by one of those, which no seed could replay.

import { aDuration, aFunction, checkFields, expecting } from '../actor/arguments.js'
import { badArgument } from '../env/errors.js'
import { realEnv } from '../env/real-env.js'
import { activeResources, randomSeed, realSetImmediate } from '../env/test-host.js'
import { Trace } from './event-trace.js'
import { explain, REAL_WORK_ADVICE } from './failure.js'
import { Random } from './random.js'
import { Controls } from './simulation.js'
import { Timeline } from './timeline.js'
import type { SimulateOptions, Simulation } from './types.js'
import type { World } from './world.js'

const TURNS_PER_BATCH = 128
/** How long the nodes' own activity is given to wake a test that has no timer left. */
const QUIET_LEASES = 24
const LOOK_EVERY_MS = 5000
/** A timer that is further off than a week is more likely meant as "for ever" than waited for. */
const LONGEST_LEAP_MS = 7 * 86_400_000
const USUAL_LIMIT = { ms: 3_600_000, events: 2_000_000 }

const aSeed = expecting('a whole number', Number.isSafeInteger)

/** Runs `test` on virtual time, network and disks. One seed gives one run. A failure names its seed. */
export function simulate<T>(
  options: SimulateOptions,
  test: (sim: Simulation) => Promise<T>,
): Promise<T> {
  return new Promise((resolve, reject) => {
    checkFields("simulate's options", options, { seed: aSeed, timeLimit: aDuration })
    aFunction('test', test)
    new Run(options, test, resolve as (value: unknown) => void, reject).book()
  })
}

function chooseSeed(): number {
  const text = realEnv.variable('ROOKERY_SEED')?.trim()
  if (!text) return randomSeed()
  if (Number.isSafeInteger(Number(text))) return Number(text)
  throw badArgument('ROOKERY_SEED', 'a whole number', text)
}

class Run implements World {
  readonly timeline = new Timeline()
  readonly trace: Trace
  readonly dice: Random
  readonly #controls: Controls
  readonly #timeLimit: number | undefined
  readonly #resolve: (value: unknown) => void
  readonly #reject: (error: unknown) => void
  #outcome: { value: unknown } | { error: unknown } | undefined = undefined
  #phase: 'running' | 'stuck' | 'dismantling' | 'over' = 'running'
  #realWorkBefore: string[] = []
  /** The timeline's activity at the end of the last batch, until the next one begins. */
  #activityAtGap: number | undefined = undefined
  #progressAt = 0
  #nextLook = 0
  #events = 0

  constructor(
    options: SimulateOptions,
    test: (sim: Simulation) => Promise<unknown>,
    resolve: (value: unknown) => void,
    reject: (error: unknown) => void,
  ) {
    const seed = options.seed ?? chooseSeed()
    const print = realEnv.variable('ROOKERY_TRACE') ? realEnv.report : undefined
    this.dice = new Random(seed)
    this.trace = new Trace(this.timeline, print)
    this.trace.mixText(`${seed}`)
    this.#controls = new Controls(this, seed)
    this.#timeLimit = options.timeLimit
    this.#resolve = resolve
    this.#reject = reject
    this.timeline.after(0, () => {
      this.#realWorkBefore = activeResources()
      Promise.resolve(test(this.#controls)).then(
        (value) => this.#conclude({ value }),
        (error) => this.#conclude({ error }),
      )
    })
  }

  progress(): void {
    this.#progressAt = Math.max(this.#progressAt, this.timeline.now)
  }

  fail(error: unknown): void {
    if (this.#outcome === undefined || 'value' in this.#outcome) {
      this.#outcome = { error: this.#explain(error) }
    }
  }

  readonly book = (): void => {
    if (this.#phase === 'over') return
    this.#activityAtGap = this.timeline.activity
    realSetImmediate(this.#checkGap)
    for (let turn = 0; turn < TURNS_PER_BATCH; turn++) realSetImmediate(this.#turn)
    realSetImmediate(this.book)
  }

  #conclude(outcome: { value: unknown } | { error: unknown }): void {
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

  readonly #turn = (): void => {
    try {
      if (this.#outcome !== undefined) this.#windUp()
      else if (this.#phase === 'running') this.#step()
    } catch (error) {
      this.fail(error)
    }
  }

  #step(): void {
    const { timeline } = this
    const event = timeline.peek()
    if (event === undefined || (event.time >= this.#nextLook && this.#isQuietUntil(event.time))) {
      // The verdict waits for the gap, in which a real turn may yet wake the test.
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

  #isQuietUntil(time: number): boolean {
    const controls = this.#controls
    this.#nextLook = time + LOOK_EVERY_MS
    this.#progressAt = Math.max(this.#progressAt, controls.advancingTo)
    const ms = Math.min(...[...controls.machines.values()].map((each) => each.untilPlanned()))
    if (Number.isFinite(ms)) this.#progressAt = Math.max(this.#progressAt, time)
    if (ms <= LONGEST_LEAP_MS) controls.leap(ms)
    return time - this.#progressAt > QUIET_LEASES * controls.longestLeaseMs
  }

  #isOverdue(time: number): boolean {
    if (this.#timeLimit !== undefined) return time > this.#timeLimit
    if (time > this.#controls.leapingTo) this.#events++
    return this.#events > USUAL_LIMIT.events && time > USUAL_LIMIT.ms
  }

  /** Kills what is left, and lets it unwind without letting time pass. */
  #windUp(): void {
    const { timeline } = this
    const outcome = this.#outcome
    if (this.#phase === 'over' || outcome === undefined) return
    if (this.#phase !== 'dismantling') {
      this.#phase = 'dismantling'
      for (const machine of this.#controls.machines.values()) machine.dismantle()
      return
    }
    const event = timeline.peek()
    if (event?.time === timeline.now && event.owner !== undefined) {
      timeline.step(event)
      return
    }
    this.#phase = 'over'
    if ('error' in outcome) this.#reject(outcome.error)
    else this.#resolve(outcome.value)
  }

  #failAsWoken(cause: unknown): void {
    const message = `the test awaited a real timer or real I/O. ${REAL_WORK_ADVICE}`
    this.fail(new Error(message, cause === null ? undefined : { cause }))
  }

  #failAsWaiting(problem: string): void {
    const waits = [...this.#controls.machines.values()].flatMap((machine) =>
      machine.describeWaits(),
    )
    if (!waits.some((line) => line.startsWith('the test'))) {
      waits.unshift('the test waits for a promise of its own, a real timer or real I/O')
    }
    this.fail(new Error([`${problem}:`, ...waits].join('\n  ')))
  }

  #explain(error: unknown): Error {
    const begun = activeResources()
    for (const kind of this.#realWorkBefore) {
      if (begun.includes(kind)) begun.splice(begun.indexOf(kind), 1)
    }
    return explain(error, this.#controls.seed, this.trace.lastEvents(), begun)
  }
}
