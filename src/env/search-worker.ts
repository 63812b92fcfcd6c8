// The thread of one search. It answers each message with the next step.

import { type MessagePort, parentPort, workerData } from 'node:worker_threads'
import { LineScan } from './line-scan.js'
import type { Assignment } from './real-search.js'

const { query, parts, searchedKiB }: Assignment = workerData
const port = parentPort as MessagePort
const scan = new LineScan(query, parts)

port.on('message', () => {
  port.postMessage(scan.next((bytes) => Atomics.add(searchedKiB, 0, Math.ceil(bytes / 1024))))
})
