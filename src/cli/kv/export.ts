import { createWriteStream, realpathSync, rmSync, statSync } from 'node:fs'
import { rename } from 'node:fs/promises'
import { dirname } from 'node:path'
import { pipeline } from 'node:stream/promises'
import { kvClient } from '../../apps/kv/index.js'
import { OWNER_ONLY, syncFolder } from '../../env/disk/synced-files.js'
import { asTool, TOOL_FLAGS, TOOL_USAGE } from '../cluster-flags.js'
import { type Command, parse } from '../command.js'
import { formatRecord } from './backup-format.js'
import { fileFailure } from './file-failure.js'
import { levelOf } from './level.js'
import { KeyProgress } from './progress.js'

const CHUNK_LENGTH = 64 * 1024
const SIGNALS = ['SIGINT', 'SIGTERM'] as const

export const command: Command = {
  usage: `usage: rookery kv export [FILE] [--prefix P] [--level L]

Writes the keys as JSON lines, to FILE or to stdout. FILE is replaced only by a whole export.

  --prefix P     only the keys that begin with P
  --level L      ONE, QUORUM (the default) or ALL
${TOOL_USAGE}`,

  async run(args) {
    const flags = { ...TOOL_FLAGS, prefix: { type: 'string' }, level: { type: 'string' } } as const
    const { values, positionals } = parse(args, flags, ['[FILE]'])
    const [file = '-'] = positionals
    const level = levelOf(values.level)
    const progress = new KeyProgress('Exported')
    await asTool(values, async (node) => {
      const text = chunks(kvClient(node).scan(values.prefix, { level }), progress)
      if (file === '-') await pipeline(text, process.stdout, { end: false })
      else await writeFile(file, text)
    })
    progress.finish()
  },
}

async function* chunks(
  entries: AsyncIterable<[string, unknown]>,
  progress: KeyProgress,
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

async function writeFile(file: string, text: AsyncIterable<string>): Promise<void> {
  try {
    const existing = statSync(file, { throwIfNoEntry: false })
    if (existing === undefined) await replaceFile(file, text)
    else if (existing.isFile()) await replaceFile(realpathSync(file), text)
    else await pipeline(text, createWriteStream(file))
  } catch (error) {
    throw fileFailure('write', file, error)
  }
}

async function replaceFile(file: string, text: AsyncIterable<string>): Promise<void> {
  const partial = `${file}.${process.pid}.partial`
  const abandon = (signal: NodeJS.Signals): void => {
    rmSync(partial, { force: true })
    process.kill(process.pid, signal)
  }
  for (const signal of SIGNALS) process.once(signal, abandon)
  try {
    await pipeline(text, createWriteStream(partial, { flags: 'wx', mode: OWNER_ONLY, flush: true }))
    await rename(partial, file)
    await syncFolder(dirname(file))
  } finally {
    for (const signal of SIGNALS) process.off(signal, abandon)
    rmSync(partial, { force: true })
  }
}
