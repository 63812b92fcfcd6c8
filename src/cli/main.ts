#!/usr/bin/env node

import { createRequire } from 'node:module'
import { hasCode, printable } from '../env/errors.js'
import { UsageError } from './command.js'
import { commands } from './commands.js'
import { printableLines } from './show.js'

const HELP_FLAGS = ['--help', '-h']

function overview(): string {
  const width = Math.max(...Object.keys(commands).map((name) => name.length))
  const lines = Object.entries(commands).map(
    ([name, { summary }]) => `  ${name.padEnd(width)}  ${summary}`,
  )
  return ['usage: rookery COMMAND [--help]', '', ...lines].join('\n')
}

function mistakeIn(name: string): string {
  const endings = Object.keys(commands)
    .filter((command) => command.startsWith(`${name} `))
    .map((command) => command.slice(name.length + 1))
  if (endings.length === 0) return `there is no command "${printable(name)}"`
  const choice = new Intl.ListFormat('en-GB', { type: 'disjunction' }).format(endings)
  return `"${name}" needs one more word: ${choice}`
}

async function main(args: string[]): Promise<number> {
  const [first] = args
  if (first === '--version') {
    console.log(createRequire(import.meta.url)('../../package.json').version)
    return 0
  }
  const words = [2, 1].find((count) => Object.hasOwn(commands, args.slice(0, count).join(' ')))
  const name = args.slice(0, words ?? 2).join(' ')
  const listing = words === undefined ? undefined : commands[name]
  if (listing === undefined) {
    if (first === 'help' || args.some((arg) => HELP_FLAGS.includes(arg))) {
      console.log(overview())
      return 0
    }
    if (first !== undefined) console.error(`rookery: ${mistakeIn(name)}`)
    console.error(overview())
    return 2
  }
  const { command } = await listing.load()
  const rest = args.slice(words)
  const flags = rest.includes('--') ? rest.slice(0, rest.indexOf('--')) : rest
  if (flags.some((arg) => (command.helpFlags ?? HELP_FLAGS).includes(arg))) {
    console.log(command.usage)
    return 0
  }
  try {
    return (await command.run(rest)) ?? 0
  } catch (error) {
    const message = error instanceof Error ? error.message : String(error)
    console.error(`rookery ${name}: ${printableLines(message)}`)
    if (error instanceof UsageError) console.error(command.usage)
    return error instanceof UsageError || hasCode(error, 'badArgument') ? 2 : 1
  }
}

// `rookery … | head` is no failure.
process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  if (error.code !== 'EPIPE') throw error
  process.exit(0)
})
const code = await main(process.argv.slice(2))
// What a shell's user left running must not hold the command up.
process.stdout.write('', () => process.stderr.write('', () => process.exit(code)))
