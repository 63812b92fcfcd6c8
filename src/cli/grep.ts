import { isAscii } from 'node:buffer'
import { once } from 'node:events'
import { brotliDecompressSync } from 'node:zlib'
import type { Runtime } from '../actor/runtime.js'
import { ignore } from '../actor/scheduling/wait.js'
import type { LineQuery } from '../env/env.js'
import { printable, quote } from '../env/errors.js'
import { compilePattern } from '../env/log/line-pattern.js'
import { Inspector } from '../inspection/inspector.js'
import { eachMember } from '../inspection/members.js'
import { asTool, storeOf, TOOL_FLAGS, TOOL_USAGE } from './cluster-flags.js'
import { type Command, parse, UsageError, wholeNumber, withValuesJoined } from './command.js'
import { printableLines, printError } from './show.js'
import { singleFlight } from './single-flight.js'

const OPEN_MS = 2500
/** As in grep, where 1 means that no line matched. */
const ERROR_EXIT_CODE = 2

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
  -h  the lines without node:   --json  likewise, and a damaged line is made JSON too
  --node N       only this node
${TOOL_USAGE}`,

  helpFlags: ['--help'],
  failureCode: ERROR_EXIT_CODE,

  async run(args) {
    const joined = withValuesJoined(args, FLAGS)
    const { values: flags, positionals } = parse(joined, FLAGS, ['[PATTERN]'])
    const query = queryOf(flags, positionals[0])
    compilePattern(query)
    return asTool(flags, (_node, runtime) => searchAll(runtime, query, flags))
  },
}

function queryOf(flags: Flags, pattern: string | undefined): LineQuery {
  if (pattern === undefined && flags.regexp === undefined)
    throw new UsageError('PATTERN is missing')
  if (pattern !== undefined && flags.regexp !== undefined) {
    throw new UsageError('with -e, each pattern needs its own -e')
  }
  const most = flags['max-count']
  const maxCount = most === undefined ? undefined : wholeNumber('-m', most, 0)
  const firstMatchOnly = flags.quiet || flags['files-with-matches']
  return {
    patterns: (flags.regexp ?? [pattern as string]).flatMap((each) => each.split(/\r?\n/)),
    fixed: flags['fixed-strings'],
    ignoreCase: flags['ignore-case'],
    invert: flags['invert-match'],
    whole: flags['line-regexp'] ? 'line' : flags['word-regexp'] ? 'word' : undefined,
    countOnly: flags.count || firstMatchOnly,
    maxCount: firstMatchOnly ? Math.min(1, maxCount ?? 1) : maxCount,
  }
}

async function searchAll(runtime: Runtime, query: LineQuery, flags: Flags): Promise<number> {
  const counts = new Map<string, number>()
  let failed = false
  const fail = (node: string, cause: string): void => {
    failed = true
    printError('rookery grep', `${node} was not searched: ${cause}`)
  }
  const wanted = (node: string): boolean => flags.node?.includes(node) ?? true
  const known = new Set<string>()
  const search = async (node: string): Promise<void> => {
    known.add(node)
    if (!wanted(node)) return
    try {
      counts.set(node, await searchNode(runtime, node, query, flags))
    } catch (error) {
      fail(node, (error as Error).message)
    }
  }
  for (const { name, state, left } of await eachMember(runtime, search)) {
    known.add(name)
    if (!wanted(name)) continue
    if (!left) fail(name, state === 'down' ? 'it is down' : 'it does not listen')
    else if (flags.node !== undefined || isVoter(runtime, name)) fail(name, 'it has been stopped')
    else printError('rookery grep', `${name} has left the cluster, and was not searched`)
  }
  for (const node of new Set(flags.node)) {
    if (!known.has(node))
      fail(quote(node), `there is no such node, only ${quote([...known].sort())}`)
  }
  for (const node of flags.quiet ? [] : [...counts.keys()].sort()) {
    if (!flags['files-with-matches']) {
      if (flags.count) console.log('%s', `${prefixOf(node, flags)}${counts.get(node)}`)
    } else if (counts.get(node) !== 0) console.log('%s', printable(node))
  }
  const matched = [...counts.values()].some((count) => count > 0)
  if (failed && !(flags.quiet && matched)) return ERROR_EXIT_CODE
  return matched ? 0 : 1
}

/** A voter that was stopped is expected back, so a search without it is incomplete. */
function isVoter(runtime: Runtime, node: string): boolean {
  const { voters } = storeOf(runtime).diagnose()
  return voters.some(({ name }) => name === node)
}

function prefixOf(node: string, flags: Flags): string {
  return flags['no-filename'] || flags.json ? '' : `${printable(node)}:`
}

/** Resolves with the number of matching lines. The node searches the next batch while one is printed. */
async function searchNode(
  runtime: Runtime,
  node: string,
  query: LineQuery,
  flags: Flags,
): Promise<number> {
  const search = await runtime.service(Inspector).open(node, 'search', query, OPEN_MS)
  for (let step = search.next(); ; ) {
    const { lines, count, done } = await step
    if (!done) step = search.next()
    step.catch(ignore)
    const text = lines && textOf(brotliDecompressSync(lines), node, flags)
    if (text !== undefined && !process.stdout.write(text)) await drained()
    if (done) return count
  }
}

function textOf(lines: Buffer, node: string, flags: Flags): string {
  const raw = lines.toString(isAscii(lines) ? 'latin1' : 'utf8', 0, lines.length - 1)
  const text = flags.json ? raw.replace(/[^\n]+/g, (line) => asJson(line, node)) : raw
  const safe = /[^\n -~]/.test(text) ? printableLines(text) : text
  const prefix = prefixOf(node, flags)
  return `${prefix}${safe.replaceAll('\n', `\n${prefix}`)}\n`
}

/** Wraps a torn line, as a power cut leaves, so that it does not crash the reader of the JSON. */
function asJson(line: string, node: string): string {
  try {
    JSON.parse(line)
    return line.trim()
  } catch {
    return JSON.stringify({ node, damaged: line })
  }
}

/** The searches of all nodes share one 'drain' listener on stdout. */
const drained = singleFlight(() => once(process.stdout, 'drain'))
