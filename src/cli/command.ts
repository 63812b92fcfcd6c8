// What a `rookery` command is. Results go to stdout and messages to stderr.

import { type ParseArgsConfig, parseArgs } from 'node:util'
import { quote } from '../env/errors.js'

const LONGEST_FLAG_GROUP = 1000
const DASH_ADVICE = 'a word that begins with a dash goes behind --'

export interface Command {
  /** Shown by --help and after wrong usage. */
  readonly usage: string
  /** Replaces --help and -h, for a command in which -h has another meaning. */
  readonly helpFlags?: readonly string[]
  /** The exit code after an error, for a command in which 1 has another meaning. */
  readonly failureCode?: number
  /** Resolves with the exit code, or with nothing for 0. A throw is printed, and is a failure. */
  run(args: string[]): Promise<number | void>
}

/** Makes the command print its usage and exit with 2. */
export class UsageError extends Error {}

type Options = NonNullable<ParseArgsConfig['options']>
type Parsed<O extends Options> = ReturnType<
  typeof parseArgs<{ options: O; allowPositionals: true }>
>

/** The values that `parse` gives for these flags. */
export type FlagValues<O extends Options> = Parsed<O>['values']

/** `words` names the positional arguments; an optional one is in brackets, and "…" means any more. */
export function parse<const O extends Options>(
  args: string[],
  options: O,
  words: readonly string[] = [],
): Parsed<O> {
  refuseLongFlags(args)
  let parsed: Parsed<O>
  try {
    parsed = parseArgs({ args, options, allowPositionals: true })
  } catch (error) {
    const message = (error as Error).message.replaceAll('\n', ' ')
    throw new UsageError(message.replace(/\. To specify a positional .*/s, `; ${DASH_ADVICE}`))
  }
  const given = parsed.positionals
  const missing = words[given.length]
  if (missing !== undefined && !missing.startsWith('['))
    throw new UsageError(`${missing} is missing`)
  if (given.length > words.length && !words.at(-1)?.includes('…')) {
    throw new UsageError(`${quote(given[words.length])} is one argument too many`)
  }
  return parsed
}

/** Joins each flag to its value, since `parse` takes one with a leading dash only as `--flag=VALUE`. */
export function withValuesJoined(args: string[], options: Options): string[] {
  refuseLongFlags(args)
  return parseArgs({ args, options, strict: false, tokens: true }).tokens.map((token) => {
    if (token.kind !== 'option') return token.kind === 'positional' ? token.value : '--'
    return token.value === undefined ? token.rawName : `--${token.name}=${token.value}`
  })
}

/** `parseArgs` reads each letter after a single dash as a flag, which takes quadratic time. */
function refuseLongFlags(args: string[]): void {
  const isLong = (arg: string): boolean => /^-(?!-)/.test(arg) && arg.length > LONGEST_FLAG_GROUP
  const long = flagsAmong(args).find(isLong)
  if (long !== undefined) throw new UsageError(`${quote(long)} is no flag; ${DASH_ADVICE}`)
}

export function flagsAmong(args: string[]): string[] {
  return args.includes('--') ? args.slice(0, args.indexOf('--')) : args
}

export function wholeNumber(flag: string, text: string, least: number, most = 1e15): number {
  const value = /^\s*\d+\s*$/.test(text) ? Number(text) : Number.NaN
  if (value >= least && value <= most) return value
  const range = value > most ? `up to ${most}` : `from ${least} up`
  throw new UsageError(`${flag} takes a whole number ${range}, not ${quote(text)}`)
}
