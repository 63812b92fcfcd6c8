import { createWriteStream } from 'node:fs'
import { rename, rm } from 'node:fs/promises'
import { pipeline } from 'node:stream/promises'
import { kvClient } from '../../kv/index.js'
import { asTool, TOOL_FLAGS, TOOL_USAGE } from '../cluster-flags.js'
import { type Command, parse } from '../command.js'
import { formatRecord } from './backup-format.js'
import { levelOf } from './flags.js'
import { Progress } from './progress.js'

const CHUNK_LENGTH = 64 * 1024

export const command: Command = {
  usage: `usage: rookery kv export [FILE] [--prefix P] [--level L]

Writes the keys as JSON lines, to FILE or to stdout. FILE is replaced only by a whole export.

  --prefix P     only the keys that begin with P
  --level L      ONE, QUORUM (the default) or ALL
${TOOL_USAGE}`,

  async run(args) {
    const flags = {
      ...TOOL_FLAGS,
      prefix: { type: 'string' },
      level: { type: 'string' },
    } as const
    const { values, positionals } = parse(args, flags, ['[FILE]'])
    const [file = '-'] = positionals
    const level = levelOf(values.level)
    const progress = new Progress('Exported')
    await asTool(values, async (node) => {
      const text = chunks(kvClient(node).scan(values.prefix, { level }), progress)
      if (file === '-') await pipeline(text, process.stdout, { end: false })
      else await replaceFile(file, text)
    })
    progress.finish()
  },
}

async function* chunks(
  entries: AsyncIterable<[string, unknown]>,
  progress: Progress,
): AsyncGenerator<string> {
  let chunk = ''
  for await (const [key, value] of entries) {
    chunk += `${formatRecord(key, value)}\n`
    progress.add(1)
    if (chunk.length < CHUNK_LENGTH) continue
    yield chunk
    chunk = ''
  }
  yield chunk
}

async function replaceFile(file: string, text: AsyncIterable<string>): Promise<void> {
  const partial = `${file}.${process.pid}.partial`
  try {
    await pipeline(text, createWriteStream(partial, { flags: 'wx', mode: 0o600, flush: true }))
    await rename(partial, file)
  } finally {
    await rm(partial, { force: true })
  }
}
