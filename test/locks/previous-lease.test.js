import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { readSavedLease, revokeSavedLease, saveLease } from '../../dist/locks/previous-lease.js'

const FIRST_RUN = { name: 'a', identity: 'host 1 2', cluster: 'one' }

/** The leases that a run revokes, when it finds the saved lease of the first run in its folder. */
async function revokedBy(laterRun) {
  const files = new Map()
  const revoked = []
  const partsOf = ({ name, identity, cluster }) => [
    { origin: { name }, env: { clock: { monotonic: () => 0 } } },
    { status: () => ({ cluster }), ready: async () => {}, revoke: async (id) => revoked.push(id) },
    {
      identity,
      replace: async (file, bytes) => files.set(file, Buffer.from(bytes)),
      read: async (file) => files.get(file),
    },
  ]
  saveLease(...partsOf(FIRST_RUN), 7n)
  const [runtime, store, folder] = partsOf({ ...FIRST_RUN, ...laterRun })
  await revokeSavedLease(runtime, store, folder, await readSavedLease(folder))
  return revoked
}

test('a run revokes the lease that is saved in its folder', async () => {
  assert.equal(await revokedBy({}), [7n])
})

const OTHER_RUNS = {
  'in a copy of the folder': { identity: 'host 1 3' },
  'under another name': { name: 'b' },
  'in another cluster': { cluster: 'two' },
}

for (const [how, run] of Object.entries(OTHER_RUNS)) {
  test(`a run ${how} leaves the saved lease alone`, async () => {
    assert.equal(await revokedBy(run), [])
  })
}

test.run()
