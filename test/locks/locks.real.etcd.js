import { existsSync } from 'node:fs'
import { cp } from 'node:fs/promises'
import { join } from 'node:path'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { onEtcd } from '../support/real/on-etcd.js'
import { withTemporaryFolder } from '../support/real/temporary-folder.js'
import { contender, locksSuite } from '../support/suites/locks.js'
import { until } from '../support/until.js'

const onCluster = await onEtcd(test)

locksSuite(test, onCluster)

test('a node on a copy of a dataDir takes no name from the node that runs on the original', () =>
  withTemporaryFolder((path) =>
    onCluster(async (t) => {
      const [dataDir, copy] = [join(path, 'original'), join(path, 'copy')]
      const holder = contender(await t.join({ name: 'twin', dataDir }))
      await holder.acquire()
      await until(t.time, () => existsSync(join(dataDir, 'lease')))
      await cp(dataDir, copy, { recursive: true, filter: (file) => !file.includes('.lock-') })
      const twin = await t.join({ name: 'twin', dataDir: copy })
      await twin.ready()
      assert.equal([await contender(twin).acquire(), holder.ended()], [false, undefined])
    })(),
  ))

test.run()
