// fixtures/format-1.tar.gz is the dataDir of a node of the first release. It is never made anew.

import assert from 'node:assert/strict'
import { execFileSync } from 'node:child_process'
import { fileURLToPath } from 'node:url'
import { startNode } from 'rookery'
import { KvServer, kvClient } from 'rookery/kv'
import { test } from 'uvu'
import { rangeOf } from '../../../dist/apps/kv/ring/vnodes.js'
import { DIGESTS_BYTES, RangeDigests } from '../../../dist/apps/kv/storage/range-digest.js'
import { realEnv } from '../../../dist/env/real-env.js'
import { all, kvStatus, untilSettled } from '../../support/apps/kv.js'
import { withTemporaryFolder } from '../../support/real/temporary-folder.js'
import { realTime } from '../../support/until.js'
import { CONTENT } from './fixtures/format-1.js'

const ARCHIVE = fileURLToPath(new URL('fixtures/format-1.tar.gz', import.meta.url))

const withFixture = (body) =>
  withTemporaryFolder((dataDir) => {
    execFileSync('tar', ['-xzf', ARCHIVE, '-C', dataDir])
    return body(dataDir)
  })

async function withTable(dataDir, body) {
  const folder = await realEnv.disk.open(dataDir)
  try {
    await body(await folder.openTable('kv.mdb'))
  } finally {
    await folder.close()
  }
}

async function withNode(dataDir, body) {
  const node = await startNode({ dataDir })
  try {
    await body(node)
  } finally {
    await node.stop()
  }
}

test('a dataDir of format 1 opens with its values, its tombstone and its hint, and takes writes', () =>
  withFixture((dataDir) =>
    withNode(dataDir, async (node) => {
      await node.start(KvServer)
      await untilSettled(realTime, [node])
      const kv = kvClient(node)
      assert.deepEqual(new Map(await all(kv.scan())), CONTENT)
      for (const [key, value] of CONTENT) assert.deepEqual(await kv.get(key), value)
      const [{ keys, tombstones }] = (await kvStatus(node)).members
      assert.deepEqual([keys, tombstones], [CONTENT.size, 1])
      await kv.update('number', 1.5, 2)
    }),
  ))

test('the digests of format 1 are those that this release computes', () =>
  withFixture((dataDir) =>
    withTable(dataDir, (table) => {
      const range = rangeOf('number')
      const prefix = `R${String.fromCharCode(range)}`
      const digests = new RangeDigests(Buffer.alloc(DIGESTS_BYTES))
      for (const key of table.keys(prefix, '', 100))
        digests.account(range, key, table.get(prefix + key), 1)
      assert.notEqual(digests.digestOf(range), 0)
      assert.equal(digests.digestOf(range), new RangeDigests(table.get('tally')).digestOf(range))
    }),
  ))

test('a metadata row without watermarks is extended when the table is opened', () =>
  withFixture(async (dataDir) => {
    const lengths = []
    const measure = () => withTable(dataDir, (table) => lengths.push(table.get('marks').length))
    await measure()
    await withNode(dataDir, (node) => node.start(KvServer))
    await measure()
    assert.deepEqual(lengths, [256 * 18, 256 * 24])
  }))

test('a newer format is refused', () =>
  withFixture(async (dataDir) => {
    await withTable(dataDir, (table) =>
      table.commit(new Map([['label', Buffer.from('{"format":2}')]])),
    )
    await withNode(dataDir, (node) =>
      assert.rejects(node.start(KvServer), { code: 'refused', message: /format 2.*upgrade/ }),
    )
  }))

test.run()
