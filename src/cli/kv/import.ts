import { createReadStream, statSync } from 'node:fs'
import { contextOf } from '../../actor/context.js'
import type { ActorNode } from '../../actor/types.js'
import { encodedWriter } from '../../apps/kv/client/client.js'
import { asTool, TOOL_FLAGS, TOOL_USAGE } from '../cluster-flags.js'
import { type Command, parse } from '../command.js'
import { readBackup } from './backup-format.js'
import { levelOf } from './level.js'
import { KeyProgress } from './progress.js'

const BATCH_KEYS = 2048
const BATCH_LENGTH = 8 * 2 ** 20
const WRITE_TIMEOUT_MS = 30_000

interface Batch {
  readonly records: Map<string, Buffer>
  lines: number
  length: number
}

export const command: Command = {
  usage: `usage: rookery kv import [FILE] [--level L]

Puts the keys of an export, from FILE or from stdin. Other keys stay as they are. FILE is checked
whole before anything is written, and an import that was cut short can be run again.

  --level L      ONE, QUORUM (the default) or ALL
${TOOL_USAGE}`,

  async run(args) {
    const flags = { ...TOOL_FLAGS, level: { type: 'string' } } as const
    const { values, positionals } = parse(args, flags, ['[FILE]'])
    const [file = '-'] = positionals
    const level = levelOf(values.level)
    const rereadable = file !== '-' && statSync(file).isFile()
    await asTool(values, async (node) => {
      if (rereadable) {
        const checking = new KeyProgress('Checked')
        for await (const { lines } of batches(node, file)) checking.add(lines)
      }
      const put = encodedWriter(node, { level, timeout: WRITE_TIMEOUT_MS })
      const progress = new KeyProgress('Imported')
      try {
        for await (const { records, lines } of batches(node, file)) {
          await Promise.all(Array.from(records, ([key, bytes]) => put(key, bytes)))
          progress.add(lines)
        }
      } finally {
        progress.finish()
      }
    })
  },
}

/** Of two lines with the same key, the later wins, both within a batch and across batches. */
async function* batches(node: ActorNode, file: string): AsyncGenerator<Batch> {
  const input = file === '-' ? process.stdin : createReadStream(file)
  let batch: Batch = { records: new Map(), lines: 0, length: 0 }
  try {
    for await (const { key, bytes, length } of readBackup(input, contextOf(node).runtime)) {
      batch.records.set(key, bytes)
      batch.lines++
      batch.length += length
      if (batch.lines < BATCH_KEYS && batch.length < BATCH_LENGTH) continue
      yield batch
      batch = { records: new Map(), lines: 0, length: 0 }
    }
  } catch (error) {
    throw new Error(`${file === '-' ? 'stdin' : file}, ${(error as Error).message}`)
  }
  yield batch
}
