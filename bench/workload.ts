// What a benchmark is, and the ways to time one.

export interface Workload {
  readonly name: string
  /** For '/s' more is better; for the others, less. */
  readonly unit: '/s' | 'B' | 'ms'
  /** Runs in an OS process of its own. Throws if the work's result is wrong. */
  measure(): Promise<number>
  readonly rivals?: readonly Rival[]
  /** A goal that needs no peer: the least rate, or the most time. */
  readonly goal?: number
}

export interface Rival {
  readonly name: string
  /** How many times better Rookery is meant to be. */
  readonly goal?: number
  /** The program that must be on PATH. */
  readonly needs?: string
  /** Runs in an OS process of its own. */
  measure(): Promise<number>
}

export function median(values: readonly number[]): number {
  return values.toSorted((a, b) => a - b)[values.length >> 1] as number
}

export async function milliseconds(work: () => unknown): Promise<number> {
  const start = performance.now()
  await work()
  return performance.now() - start
}

/** Operations a second: the median of five runs after a warm-up. */
export async function rate(count: number, work: (count: number) => unknown): Promise<number> {
  const times: number[] = []
  for (let run = 0; run <= 5; run++) times.push(await milliseconds(() => work(count)))
  return (count * 1000) / median(times.slice(1))
}

/** Runs `count` callers at once. */
export async function together(count: number, caller: (index: number) => unknown): Promise<void> {
  await Promise.all(Array.from({ length: count }, (_, index) => caller(index)))
}

/** Runs `job` for each index below `count`, `lanes` of them at once. */
export function times(
  count: number,
  lanes: number,
  job: (index: number) => unknown,
): Promise<void> {
  let next = 0
  return together(lanes, async () => {
    while (next < count) await job(next++)
  })
}

/** The memory that each of `count` things takes while `make` keeps them alive. */
export async function bytesEach(count: number, make: () => unknown): Promise<number> {
  const used = (): number => {
    ;(gc as () => void)()
    const { heapUsed, external } = process.memoryUsage()
    return heapUsed + external
  }
  const before = used()
  await make()
  return (used() - before) / count
}
