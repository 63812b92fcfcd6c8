import { type Process, startNode } from 'rookery'
import { milliseconds, rate } from './workload.js'

/** Measures in a process on a fresh node with default settings. */
export function onNode(measure: (self: Process) => Promise<number>): () => Promise<number> {
  return async () => (await startNode()).run(measure)
}

export function rateOnNode(
  count: number,
  work: (self: Process, count: number) => unknown,
): () => Promise<number> {
  return onNode((self) => rate(count, () => work(self, count)))
}

/** One run, from cold. */
export function timeOnNode(work: (self: Process) => unknown): () => Promise<number> {
  return onNode((self) => milliseconds(() => work(self)))
}
