import { type IdBlock, parseIdBlock } from '../../apps/ids/block.js'
import type { Entry } from '../../store/store.js'
import type { Command } from '../command.js'
import { DATA_USAGE, type OpenedLog, openLog, replay } from './replay.js'

export const command: Command = {
  usage: `usage: rookery log check --data DIR [--json]

Checks the consensus log: every checksum, the order of indexes and terms, and that no block of ids
was issued twice. Exits with 1 if anything is wrong.

${DATA_USAGE}
  --json      prints the result as JSON`,

  async run(args) {
    // Opening the log checks its checksums and the order of its entries.
    const opened = await openLog(args)
    const { log, tornBytes, json } = opened
    const { blocks, problems } = checkIdBlocks(opened)
    const entries = log.lastIndex - log.base.index
    const ok = problems.length === 0
    if (json) console.log(JSON.stringify({ ok, entries, ...log.last, blocks, tornBytes, problems }))
    else if (ok) {
      const end = `up to index ${log.lastIndex} in term ${log.last.term}`
      console.log(`ok: ${entries} entries ${end}; ${blocks} id blocks, none issued twice`)
    }
    for (const problem of problems) console.error(problem)
    if (tornBytes > 0) {
      console.error(`the log ends with an unfinished write of ${tornBytes} bytes; a start drops it`)
    }
    return ok ? 0 : 1
  },
}

function checkIdBlocks(opened: OpenedLog): { blocks: number; problems: string[] } {
  const highest = new Map<number, IdBlock & { index: number }>()
  const problems: string[] = []
  let blocks = 0
  const check = ({ key, value }: Entry, index: number): void => {
    const block = parseIdBlock(key, value)
    if (block === undefined) return
    blocks++
    const { partition, first, last } = block
    const before = highest.get(partition)
    if (before !== undefined && first <= before.last) {
      problems.push(
        `ids issued twice: entry ${index} gives out ${first} to ${last} in partition ` +
          `${partition}, but all up to ${before.last} were given out by entry ${before.index}`,
      )
    }
    if (before === undefined || last > before.last) highest.set(partition, { ...block, index })
  }
  const { log, state } = opened
  for (const entry of state.entries()) check(entry, log.base.index)
  const written: Entry[] = []
  state.changed = (_revision, changes) => {
    for (const change of changes) if (change.type === 'put') written.push(change.entry)
  }
  for (const [index] of replay(opened)) for (const entry of written.splice(0)) check(entry, index)
  return { blocks, problems }
}
