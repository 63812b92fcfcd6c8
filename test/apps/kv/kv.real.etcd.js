import assert from 'node:assert/strict'
import { join as joinPath } from 'node:path'
import { KvServer, kvClient } from 'rookery/kv'
import { test } from 'uvu'
import { all, fill, untilSettled } from '../../support/apps/kv.js'
import { onEtcd } from '../../support/real/on-etcd.js'
import { withTemporaryFolder } from '../../support/real/temporary-folder.js'

const onCluster = await onEtcd(test)

test('the ring moves on etcd, and reads and writes go on while etcd is out of reach', () =>
  withTemporaryFolder((folder) =>
    onCluster(async ({ nodes: [client], time, isolate, heal, join }) => {
      const members = []
      const grow = async () => {
        members.push(await join({ dataDir: joinPath(folder, `${members.length}`) }))
        await members.at(-1).start(KvServer)
        await untilSettled(time, members)
      }
      const kv = kvClient(client)
      await grow()
      await fill(kv, 200)
      for (let more = 0; more < 3; more++) await grow()
      isolate(members[0])
      await fill(kv, 300, { level: 'ALL' })
      heal()
      await members.shift().decommission()
      await untilSettled(time, members)
      assert.equal((await all(kv.scan('', { level: 'ALL' }))).length, 300)
    })(),
  ))

test.run()
