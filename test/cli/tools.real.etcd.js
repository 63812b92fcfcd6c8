import assert from 'node:assert/strict'
import { join as joinPath } from 'node:path'
import { KvServer } from 'rookery/kv'
import { operationsClient } from 'rookery/operations'
import { test } from 'uvu'
import { untilSettled } from '../support/apps/kv.js'
import { manage, noting } from '../support/apps/operations.js'
import { rookery, scratchFolder } from '../support/real/command.js'
import { onEtcd, SECRET } from '../support/real/on-etcd.js'
import { until } from '../support/until.js'

const onCluster = await onEtcd(test)

function toolOf({ address }) {
  const env = { ROOKERY_SECRET: SECRET, ROOKERY_SEEDS: address }
  return (line) => rookery(line.split(' '), '', { env })
}

test(
  'the command that status names frees the KV ranges of lost nodes',
  onCluster(async ({ nodes: [first], time, join }) => {
    const run = toolOf(first)
    const folder = scratchFolder()
    const members = []
    for (const name of ['x', 'y', 'z']) {
      members.push(await join({ name, dataDir: joinPath(folder, name) }))
      await members.at(-1).start(KvServer)
      await untilSettled(time, members)
    }
    assert.equal((await run('kv put tea green ALL')).stdout, 'ok\n')
    const up = await run('cluster forget x')
    assert.equal(up.code, 1)
    assert.match(up.stderr, /'x' is no member that is down/)

    await Promise.all(members.slice(1).map((member) => member.stop()))
    const advised = async () => /rookery (cluster forget .*)/.exec((await run('status')).stdout)
    const [, command] = await until(time, advised)
    assert.equal(command, 'cluster forget y z --force')
    assert.match((await run('cluster forget y z')).stderr, /no majority.*--force/)
    const forgotten = await run(command)
    assert.equal(forgotten.code, 0, forgotten.stderr)
    assert.equal((await run('kv lookup tea')).stdout, 'green\n')
    assert.equal((await run('status --check')).code, 0)
  }),
)

test(
  'operations are listed, shown and cancelled through a manager',
  onCluster(async ({ nodes, time }) => {
    const run = toolOf(nodes[0])
    await manage(time, nodes, { operations: [noting([], ['a'])] })
    const id = await operationsClient(nodes[0]).submit(noting([], ['a'], {}, 'other'), {})
    assert.match((await run('ops list')).stdout, /no manager knows the operation 'other'/)
    assert.equal((await run(`ops cancel ${id}`)).stdout, `cancelled ${id}\n`)
    assert.equal(JSON.parse((await run(`ops show ${id} --json`)).stdout).state, 'cancelled')
  }),
)

test.run()
