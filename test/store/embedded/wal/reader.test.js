import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { fileName, frameOf, MANIFEST, readWal } from '../../../../dist/store/embedded/wal/reader.js'
import { CLUSTER, copyOf, putEntry } from '../../../support/member-bench.js'
import { rejection } from '../../../support/on-node.js'
import { entriesOf } from '../../../support/raft-bench.js'

const record = (term, after, terms, commit = 0) => ({
  term,
  vote: null,
  commit,
  after,
  entries: entriesOf(terms),
})

/** Reads a folder with valid checksums, whose snapshot is only the head of that of `copy`. */
function read(records, copy = copyOf([])) {
  const appendFrame = (bytes, each) => Buffer.concat([bytes, frameOf(each, bytes.length)])
  const files = {
    [MANIFEST]: frameOf({ member: 'a', former: [], cluster: CLUSTER, number: 1 }, 0),
    [fileName(1, 'snapshot')]: frameOf(copy.snapshot().head, 0),
    [fileName(1, 'log')]: records.reduce(appendFrame, Buffer.alloc(0)),
  }
  return readWal({
    path: '/data',
    list: async () => Object.keys(files),
    read: async (name) => files[name],
  })
}

test('a log that breaks a rule of Raft is refused, though its checksums are valid', async () => {
  const first = record(2, 0, [1, 2], 1)
  const causes = [
    [record(1, 2, []), 'term 1 follows term 2'],
    [record(2, 3, [2]), 'index 4 follows 2'],
    [record(3, 0, [3]), 'the committed entry 1 is written again'],
    [record(2, 2, [1]), 'entry 3 has term 1'],
    [record(2, 2, [3]), 'entry 3 has term 3'],
    [record(2, 2, [], 3), 'entry 3 is missing'],
  ]
  for (const [second, cause] of causes) {
    assert.match((await rejection(read([first, second]))).message, cause)
  }
})

test('a snapshot that ends before its last key is refused', async () => {
  const { message } = await rejection(read([record(1, 1, [])], copyOf([putEntry(1, 'k')])))
  assert.match(message, 'does not have its 1 keys')
})

test.run()
