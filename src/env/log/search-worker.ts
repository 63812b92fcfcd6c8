// The thread of one search. It answers each message with the next step.

import { type MessagePort, parentPort, workerData } from 'node:worker_threads'
import { LineScan } from './line-scan.js'
import type { SearchWorkerData } from './real-search.js'

const STEP_MS = 200
const PLENTY_KIB = 2 ** 30

const { query, parts, searchedKiB }: SearchWorkerData = workerData
const port = parentPort as MessagePort
const scan = new LineScan(query, parts)

port.on('message', () => {
  const start = performance.now()
  const found = scan.next((bytes) => {
    Atomics.add(searchedKiB, 0, Math.ceil(bytes / 1024))
    return performance.now() - start < STEP_MS
  })
  // A stalled main thread runs its watchdog before it gets this result, and must see progress.
  Atomics.store(searchedKiB, 0, PLENTY_KIB)
  port.postMessage(found)
})
