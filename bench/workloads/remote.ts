// The twins of otp_bench.erl's workloads between two OS processes. Ours go over TLS.

import assert from 'node:assert/strict'
import { type Process, startNode } from 'rookery'
import { Counter, type CounterRef, calls, casts } from '../counter.js'
import { secret, startFarNode } from '../far-node.js'
import { otpCluster } from '../peers/otp.js'
import { rate, together, type Workload } from '../workload.js'

function farRate(
  count: number,
  work: (self: Process, counter: CounterRef, count: number) => Promise<void>,
): () => Promise<number> {
  return async () => {
    const far = await startFarNode({})
    const node = await startNode({ listen: 0, secret, seeds: [far.address] })
    await node.connect(far.address)
    return node.run((self) =>
      rate(count, async () => {
        const counter = await self.start(Counter, undefined, { on: far.name })
        await work(self, counter, count)
        assert.equal(await self.call(counter, 'add', 0), count)
      }),
    )
  }
}

export const remote: Workload[] = [
  {
    name: 'remote_cast',
    unit: '/s',
    measure: farRate(300_000, (self, counter, count) =>
      casts(self, counter, count, (id) =>
        self.cast(counter, 'order', { id, user: 'user-1234', amount: 1, tags: ['a', 'b'] }),
      ),
    ),
    rivals: [otpCluster('remote_cast', 5)],
  },
  {
    name: 'remote_call',
    unit: '/s',
    measure: farRate(10_000, calls),
    rivals: [otpCluster('remote_call', 0.9)],
  },
  {
    name: 'remote_call_64',
    unit: '/s',
    measure: farRate(64_000, (self, counter, count) =>
      together(64, () => self.node.run((caller) => calls(caller, counter, count / 64))),
    ),
    rivals: [otpCluster('remote_call_64', 5)],
  },
]
