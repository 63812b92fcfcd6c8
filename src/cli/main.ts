#!/usr/bin/env node

import { createRequire } from 'node:module'
import { hasCode, quote } from '../env/errors.js'
import { type Command, flagsAmong, UsageError } from './command.js'
import { commands } from './commands.js'
import { printError } from './show.js'
import { table } from './table.js'

const HELP_FLAGS = ['--help', '-h']

/** The name of the running command, which prefixes its error messages. */
let title = 'rookery'
let failureCode = 1

function overview(): string {
  const rows = Object.entries(commands).map(([name, { summary }]) => [`  ${name}`, summary])
  return ['usage: rookery COMMAND [--help]', '', ...table(rows)].join('\n')
}

function describeUnknownCommand(first: string): string {
  if (first.startsWith('-')) return `the command comes first, and ${quote(first)} after it`
  const endings = Object.keys(commands)
    .filter((command) => command.startsWith(`${first} `))
    .map((command) => command.slice(first.length + 1))
  if (endings.length === 0) return `there is no command ${quote(first)}`
  const choice = new Intl.ListFormat('en-GB', { type: 'disjunction' }).format(endings)
  return `after ${quote(first)} comes ${choice}`
}

async function main(args: string[]): Promise<number> {
  const [first] = args
  if (first === 'help') return main([...args.slice(1), '--help'])
  if (first === '--version') {
    console.log(createRequire(import.meta.url)('../../package.json').version)
    return 0
  }
  for (const words of [2, 1]) {
    const name = args.slice(0, words).join(' ')
    const entry = Object.hasOwn(commands, name) ? commands[name] : undefined
    if (entry === undefined) continue
    title = `rookery ${name}`
    return run((await entry.load()).command, args.slice(words))
  }
  if (args.some((arg) => HELP_FLAGS.includes(arg))) {
    console.log(overview())
    return 0
  }
  if (first !== undefined) printError(title, describeUnknownCommand(first))
  console.error(overview())
  return 2
}

async function run(command: Command, args: string[]): Promise<number> {
  if (flagsAmong(args).some((arg) => (command.helpFlags ?? HELP_FLAGS).includes(arg))) {
    console.log(command.usage)
    return 0
  }
  failureCode = command.failureCode ?? 1
  try {
    return (await command.run(args)) ?? 0
  } catch (error) {
    printError(title, error instanceof Error ? error.message : quote(error))
    if (error instanceof UsageError) console.error(command.usage)
    return error instanceof UsageError || hasCode(error, 'badArgument') ? 2 : failureCode
  }
}

process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  // `rookery … | head` is no failure, unless the command has set an exit code for work left undone.
  if (error.code === 'EPIPE') process.exit()
  printError(title, `the output could not be written: ${error.message}`)
  process.exit(failureCode)
})
process.stderr.on('error', () => {})
process.exitCode = await main(process.argv.slice(2))
// Exits even if a shell's user left something running, but only after flushing the output, so that
// a failed write still reaches the 'error' handler above.
process.stdout.write('', () => process.stderr.write('', () => setImmediate(() => process.exit())))
