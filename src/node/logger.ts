import { isThenable } from '../actor/callbacks.js'
import { ignore } from '../actor/scheduling/wait.js'
import type { Logger } from '../actor/types.js'
import type { Env } from '../env/env.js'
import { printable, quote } from '../env/errors.js'
import { type NodeLog, scrub } from '../inspection/node-log.js'

type Write = Logger['warn']

function loggerOf(at: (level: keyof Logger) => Write): Logger {
  return { debug: at('debug'), info: at('info'), warn: at('warn'), error: at('error') }
}

/** Writes every line to `logger`, and those from `info` up to the node's own log too. */
export function withLog(log: NodeLog, logger: Logger): Logger {
  return loggerOf((level) => (given: object | string, text?: string) => {
    // As in pino, a message may come without fields, and an error may stand for them.
    const [fields, message] =
      typeof given === 'string'
        ? [{}, given]
        : [given instanceof Error ? { err: given } : (given ?? {}), String(text ?? '')]
    if (level !== 'debug') log.write(level, fields, message)
    logger[level](fields, message)
  })
}

/**
 * The logger that the `logger` option stands for. It adds the node's name to each line, and a user's
 * logger that throws or rejects ends no process. The secret is read anew for each line, since a node
 * loads it only when it first uses the network.
 */
export function nodeLogger(
  env: Env,
  node: string,
  given: Logger | false | undefined,
  secretSource: { readonly secret?: string | undefined },
): Logger {
  if (given === false) return loggerOf(() => ignore)
  const report: Write = (fields, message) =>
    env.report(format(node, scrub(fields, message, secretSource.secret)))
  if (given === undefined) return { debug: ignore, info: ignore, warn: report, error: report }
  return loggerOf((level) => (fields, message) => {
    const failed = (error: unknown): void =>
      report({ err: error }, `the logger threw while it logged: ${message}`)
    try {
      const result: unknown = given[level]({ node, ...fields }, message)
      if (isThenable(result)) result.then(undefined, failed)
    } catch (error) {
      failed(error)
    }
  })
}

function format(node: string, { fields, message }: ReturnType<typeof scrub>): string {
  const { err, ...rest } = fields
  const details = Object.entries(rest)
    .filter(([, value]) => value !== undefined)
    .map(([name, value]) => ` ${name}=${quote(value)}`)
  const lines = [`rookery ${node}: ${message}${details.join('')}`, ...errorLines(err)]
  return lines.map(printable).join('\n    ')
}

function errorLines(error: unknown): string[] {
  if (error === undefined) return []
  const { stack, cause } = Object(error) as { stack?: unknown; cause?: unknown }
  if (typeof stack !== 'string') return [quote(error)]
  const [why, ...where] = errorLines(cause)
  return [...stack.split('\n'), ...(why === undefined ? [] : [`caused by ${why}`, ...where])]
}
