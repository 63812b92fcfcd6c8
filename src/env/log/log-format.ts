import { createRequire } from 'node:module'
import type Pino from 'pino'
import { printable } from '../errors.js'

export interface LogEvent {
  readonly level: 'info' | 'warn' | 'error'
  readonly time: number
  readonly fields: Readonly<Record<string, unknown>>
  readonly message: string
}

/** Returns a formatter of JSON lines. It loads pino, which takes longer than starting a node. */
export function lineFormatter(): (event: LogEvent) => string {
  const pino: typeof Pino = createRequire(import.meta.url)('pino')
  let line = ''
  const write = (text: string): void => {
    line = text
  }
  const options: Pino.LoggerOptions = {
    base: null,
    timestamp: false,
    formatters: { level: (level) => ({ level }) },
    serializers: { err: (error) => error },
  }
  const logger = pino(options, { write })
  return ({ level, time, fields, message }) => {
    logger[level]({ time: new Date(time).toISOString(), ...fields }, message)
    // JSON.stringify leaves some control characters unescaped. Escaping them keeps the JSON valid.
    return `${printable(line.slice(0, -1))}\n`
  }
}
