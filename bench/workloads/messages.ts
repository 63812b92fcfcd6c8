// Calls to another OS process that answers with what it was sent, by the size and shape of that.

import assert from 'node:assert/strict'
import { defineServer, startNode } from 'rookery'
import { secret, startFarNode } from '../far-node.js'
import { rate, type Workload } from '../workload.js'

const SIZES = { '10b': 10, '10kb': 10_000, '1mb': 1_000_000, '10mb': 10_000_000 }
const BYTES_A_RUN = 20_000_000
const MOST_CALLS = 10_000

function listOf<T>(bytes: number, bytesEach: number, make: (index: number) => T): T[] {
  return Array.from({ length: Math.ceil(bytes / bytesEach) }, (_, index) => make(index))
}

/** Each makes a value of about that many bytes. */
const SHAPES: Record<string, (bytes: number) => unknown> = {
  bytes: (bytes) => Buffer.alloc(bytes, 7),
  text: (bytes) => 'naïve 🐦'.repeat(Math.ceil(bytes / 11)),
  numbers: (bytes) => listOf(bytes, 9, (index) => index + 0.5),
  records: (bytes) =>
    listOf(bytes, 40, (id) => ({ id, user: `user-${id}`, at: new Date(id), tags: ['a', 'b'] })),
  dictionary: (bytes) => Object.fromEntries(listOf(bytes, 16, (id) => [`key-${id}`, id])),
  ragged: (bytes) => listOf(bytes, 30, (id) => ({ [`field-${id % 5000}`]: new Map([[id, null]]) })),
}

const Echo = defineServer({
  name: 'echo',
  init() {},
  handlers: { echo: (_state, value: unknown) => value },
})

export const exposes = [Echo]

async function roundTrips(value: unknown, bytes: number): Promise<number> {
  const far = await startFarNode({}, new URL(import.meta.url))
  const node = await startNode({ listen: 0, secret, seeds: [far.address] })
  await node.connect(far.address)
  const echo = await node.start(Echo, undefined, { on: far.name })
  let answer: unknown
  const calls = await rate(Math.min(BYTES_A_RUN / bytes, MOST_CALLS), async (count) => {
    for (let left = count; left > 0; left--) answer = await node.call(echo, 'echo', value)
  })
  assert.deepEqual(answer, value)
  return 1000 / calls
}

export const messages: Workload[] = Object.entries(SHAPES).flatMap(([shape, make]) =>
  Object.entries(SIZES).map(
    ([size, bytes]): Workload => ({
      name: `echo_${shape}_${size}`,
      unit: 'ms',
      measure: () => roundTrips(make(bytes), bytes),
    }),
  ),
)
