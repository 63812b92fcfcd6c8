// Runs programs as a user would, with a home folder of their own.

import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'

export const ROOT = fileURLToPath(new URL('../../..', import.meta.url))
export const ROOKERY = join(ROOT, 'dist/cli/main.js')

const HOME = mkdtempSync(join(tmpdir(), 'rookery-home-'))
const children = new Set()
process.on('exit', () => {
  for (const child of children) child.kill('SIGKILL')
  rmSync(HOME, { recursive: true, force: true })
})

export function scratchFolder() {
  return mkdtempSync(join(HOME, 'scratch-'))
}

/** A running Node program, whose output so far is in `stdout` and `stderr`. */
export class Program {
  stdout = ''
  stderr = ''

  constructor(args, { env, cwd } = {}) {
    const { ROOKERY_SECRET: _secret, ROOKERY_SEEDS: _seeds, ...inherited } = process.env
    this.child = spawn(process.execPath, args, {
      cwd,
      env: { ...inherited, HOME, XDG_CONFIG_HOME: join(HOME, '.config'), ...env },
      timeout: 120_000,
    })
    children.add(this.child)
    this.child.stdin.on('error', () => {})
    for (const name of ['stdout', 'stderr']) {
      this.child[name].setEncoding('utf8').on('data', (text) => {
        this[name] += text
      })
    }
    this.closed = once(this.child, 'close')
  }

  type(line) {
    this.child.stdin.write(`${line}\n`)
  }

  /** Ends the input, and waits for the program to end. */
  async finish(input = '') {
    this.child.stdin.end(input)
    const [code] = await this.closed
    return { code, stdout: this.stdout, stderr: this.stderr }
  }
}

export function rookery(args, input, options) {
  return new Program([ROOKERY, ...args], options).finish(input)
}
