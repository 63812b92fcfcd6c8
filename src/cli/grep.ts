import { isAscii } from 'node:buffer'
import { once } from 'node:events'
import { parseArgs } from 'node:util'
import { brotliDecompressSync } from 'node:zlib'
import { contextOf } from '../actor/context.js'
import type { Runtime } from '../actor/runtime.js'
import { ignore } from '../actor/wait.js'
import type { LineQuery } from '../env/env.js'
import { printable } from '../env/errors.js'
import { compilePattern } from '../env/line-pattern.js'
import { Inspector } from '../inspection/inspector.js'
import { eachMember } from '../inspection/members.js'
import { asTool, TOOL_FLAGS, TOOL_USAGE } from './cluster-flags.js'
import { type Command, parse, UsageError } from './command.js'
import { printableLines } from './show.js'

const OPEN_MS = 2500
const TROUBLE = 2

const FLAGS = {
  ...TOOL_FLAGS,
  node: { type: 'string', multiple: true },
  regexp: { type: 'string', short: 'e', multiple: true },
  'extended-regexp': { type: 'boolean', short: 'E' },
  'fixed-strings': { type: 'boolean', short: 'F' },
  'ignore-case': { type: 'boolean', short: 'i' },
  'invert-match': { type: 'boolean', short: 'v' },
  'word-regexp': { type: 'boolean', short: 'w' },
  'line-regexp': { type: 'boolean', short: 'x' },
  count: { type: 'boolean', short: 'c' },
  'max-count': { type: 'string', short: 'm' },
  'files-with-matches': { type: 'boolean', short: 'l' },
  'no-filename': { type: 'boolean', short: 'h' },
  quiet: { type: 'boolean', short: 'q' },
  json: { type: 'boolean' },
} as const

type Flags = ReturnType<typeof parse<typeof FLAGS>>['values']

export const command: Command = {
  usage: `usage: rookery grep [-i -v -c -F -w -x -l -q -h] [-m N] [--node N] (PATTERN | -e PATTERN …)

Searches the logs of all nodes at once, and prints node:line. A pattern is a regular expression, as
for grep -E. Exits with 0 if a line matched, 1 if none did, and 2 if a node could not be searched.

  -i  in any letter case        -v  the lines that do not match    -F  text, not an expression
  -w  whole words               -x  whole lines                    -m  at most N lines a node
  -c  each node's count         -l  the nodes that have a match    -q  only the exit code
  -h, --no-filename  the lines alone, which are JSON (--json is the same)
  --node N       only this node
${TOOL_USAGE}`,

  helpFlags: ['--help'],

  async run(args) {
    const { values: flags, positionals } = parse(withValuesJoined(args), FLAGS, ['[PATTERN]'])
    const query = queryOf(flags, positionals[0])
    compilePattern(query)
    try {
      return await asTool(flags, (node) => searchAll(contextOf(node).runtime, query, flags))
    } catch (error) {
      if (error instanceof UsageError) throw error
      // For grep, 1 means that nothing matched.
      console.error('rookery grep: %s', printableLines((error as Error).message))
      return TROUBLE
    }
  },
}

/** A strict parse takes a value that begins with a dash only as `--regexp=VALUE`. */
function withValuesJoined(args: string[]): string[] {
  return parseArgs({ args, options: FLAGS, strict: false, tokens: true }).tokens.map((token) => {
    if (token.kind !== 'option') return token.kind === 'positional' ? token.value : '--'
    return token.value === undefined ? token.rawName : `--${token.name}=${token.value}`
  })
}

function queryOf(flags: Flags, pattern: string | undefined): LineQuery {
  if (pattern === undefined && flags.regexp === undefined)
    throw new UsageError('PATTERN is missing')
  if (pattern !== undefined && flags.regexp !== undefined) {
    throw new UsageError("it searches the nodes' logs, and takes no file")
  }
  const most = flags['max-count']
  if (most !== undefined && !/^\d+$/.test(most)) throw new UsageError('-m takes a whole number')
  const anyWillDo = flags.quiet || flags['files-with-matches']
  return {
    patterns: (flags.regexp ?? [pattern as string]).flatMap((each) => each.split('\n')),
    fixed: flags['fixed-strings'],
    ignoreCase: flags['ignore-case'],
    invert: flags['invert-match'],
    whole: flags['line-regexp'] ? 'line' : flags['word-regexp'] ? 'word' : undefined,
    countOnly: flags.count || anyWillDo,
    maxCount: anyWillDo ? 1 : most === undefined ? undefined : Number(most),
  }
}

async function searchAll(runtime: Runtime, query: LineQuery, flags: Flags): Promise<number> {
  const counts = new Map<string, number>()
  let failed = false
  const fail = (node: string, cause: string): void => {
    failed = true
    console.error('rookery grep: %s', printable(`${node} was not searched: ${cause}`))
  }
  const search = async (node: string): Promise<void> => {
    try {
      counts.set(node, await searchNode(runtime, node, query, prefixOf(node, flags)))
    } catch (error) {
      fail(node, (error as Error).message)
    }
  }
  if (flags.node !== undefined) await Promise.all([...new Set(flags.node)].map(search))
  else for (const [node, cause] of await eachMember(runtime, search)) fail(node, cause)
  for (const node of flags.quiet ? [] : [...counts.keys()].sort()) {
    if (!flags['files-with-matches']) {
      if (flags.count) console.log('%s', `${prefixOf(node, flags)}${counts.get(node)}`)
    } else if (counts.get(node) !== 0) console.log('%s', printable(node))
  }
  const matched = [...counts.values()].some((count) => count > 0)
  if (failed && !(flags.quiet && matched)) return TROUBLE
  return matched ? 0 : 1
}

function prefixOf(node: string, flags: Flags): string {
  return flags['no-filename'] || flags.json ? '' : `${printable(node)}:`
}

/** Resolves with the number of matching lines. The node searches on while they are printed. */
async function searchNode(
  runtime: Runtime,
  node: string,
  query: LineQuery,
  prefix: string,
): Promise<number> {
  const search = await runtime.service(Inspector).open(node, 'search', query, OPEN_MS)
  for (let step = search.next(); ; ) {
    const { lines, count, done } = await step
    if (!done) step = search.next()
    step.catch(ignore)
    if (lines !== undefined) await print(prefix, brotliDecompressSync(lines))
    if (done) return count
  }
}

/** The waits of many nodes share one listener. */
let drained: Promise<unknown> | undefined

async function print(prefix: string, lines: Buffer): Promise<void> {
  const text = lines.toString(isAscii(lines) ? 'latin1' : 'utf8', 0, lines.length - 1)
  const safe = /[^\n -~]/.test(text) ? printableLines(text) : text
  if (process.stdout.write(`${prefix}${safe.replaceAll('\n', `\n${prefix}`)}\n`)) return
  drained ??= once(process.stdout, 'drain').finally(() => {
    drained = undefined
  })
  await drained
}
