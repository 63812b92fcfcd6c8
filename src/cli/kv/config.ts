// The cluster file of `rookery kv serve --config`:
//   node_count = 3
//   node.1.ip = 127.0.0.1
//   node.1.port = 7001

import { closeSync, openSync, readSync } from 'node:fs'
import { isIP, isIPv6 } from 'node:net'
import { quote, RookeryError } from '../../env/errors.js'
import { fileFailure } from './file-failure.js'

const MOST_NODES = 1000
const LARGEST_BYTES = 2 ** 20
/** Node K listens on this plus K, unless the file gives its port. */
const BASE_PORT = 7000
const HOST_NAME = /^(?![\d.]+$)[a-z0-9_]([a-z0-9_.-]{0,251}[a-z0-9])?$/

interface Setting {
  readonly value: string
  readonly line: number
}

export function nameOfNode(number: number | string): string {
  return `node${number}`
}

/** The nodes' addresses, that of node 1 first. */
export function readConfig(path: string): string[] {
  return new ConfigFile(path, new TextDecoder().decode(bytesOf(path))).addresses()
}

/** Reads up to the limit. The file may be a pipe or a device, whose size is not known in advance. */
function bytesOf(path: string): Buffer {
  const bytes = Buffer.allocUnsafe(LARGEST_BYTES + 1)
  let file: number | undefined
  try {
    file = openSync(path, 'r')
    for (let length = 0; length < bytes.length; ) {
      const count = readSync(file, bytes, length, bytes.length - length, null)
      if (count === 0) return bytes.subarray(0, length)
      length += count
    }
  } catch (error) {
    throw fileFailure('read the cluster file', path, error)
  } finally {
    if (file !== undefined) closeSync(file)
  }
  throw new RookeryError('badArgument', `${path}: this is no cluster file, since it has over 1 MiB`)
}

class ConfigFile {
  readonly #path: string
  readonly #settings = new Map<string, Setting>()

  constructor(path: string, text: string) {
    this.#path = path
    if (text.includes('\0')) throw this.#error(undefined, 'this is not UTF-8 text; save it as such')
    for (const [index, line] of text.split(/\r\n|\r|\n/).entries()) {
      const content = line.replace(/(#|;|\/\/).*/s, '').trim()
      if (content !== '') this.#read(content, index + 1)
    }
  }

  addresses(): string[] {
    const count = this.#settings.get('node_count')
    if (count === undefined) throw this.#error(undefined, 'node_count is missing')
    const size = this.#wholeNumber('node_count', count, MOST_NODES)
    for (const [name, setting] of this.#settings) {
      const number = Number(name.split('.')[1] ?? 1)
      if (number >= 1 && number <= size) continue
      const range = `line ${count.line} numbers the nodes from 1 to ${size}`
      throw this.#error(setting.line, `there is no node ${number}: ${range}`)
    }
    const numbers = new Map<string, number>()
    for (let number = 1; number <= size; number++) {
      const { value, line } = this.#addressOf(number, count)
      const other = numbers.get(value)
      if (other !== undefined) {
        throw this.#error(line, `node ${number} has the same address as node ${other}, ${value}`)
      }
      numbers.set(value, number)
    }
    return [...numbers.keys()]
  }

  #read(content: string, line: number): void {
    const [, count, number, field, , value] =
      /^(?:(node_count)|node\.(\d{1,9})\.(ip|port))\s*=\s*(["']?)(.*)\4$/s.exec(
        content.toLowerCase(),
      ) ?? []
    if (value === undefined) {
      const forms = 'node_count = N, node.K.ip = HOST or node.K.port = PORT'
      throw this.#error(line, `expected ${forms}, but found ${quote(content)}`)
    }
    const name = count ?? `node.${Number(number)}.${field}`
    const earlier = this.#settings.get(name)
    if (earlier) throw this.#error(line, `${name} is already set on line ${earlier.line}`)
    this.#settings.set(name, { value, line })
  }

  #addressOf(number: number, count: Setting): Setting {
    const [ip, port] = ['ip', 'port'].map((field) => this.#settings.get(`node.${number}.${field}`))
    if (ip === undefined) {
      const problem = `node_count is ${Number(count.value)}, but node.${number}.ip is missing`
      throw this.#error(count.line, problem)
    }
    const host = ip.value.replace(/^\[(.*)\]$/, '$1')
    if (!isIP(host) && !HOST_NAME.test(host)) {
      const expected = 'an IP address or a host name, without a port'
      throw this.#error(ip.line, `node.${number}.ip must be ${expected}, but is ${quote(host)}`)
    }
    const portNumber = port
      ? this.#wholeNumber(`node.${number}.port`, port, 65_535)
      : BASE_PORT + number
    return { value: `${isIPv6(host) ? `[${host}]` : host}:${portNumber}`, line: (port ?? ip).line }
  }

  #wholeNumber(name: string, { value, line }: Setting, most: number): number {
    if (/^\d+$/.test(value) && Number(value) >= 1 && Number(value) <= most) return Number(value)
    const problem = `${name} must be a whole number from 1 to ${most}, but is ${quote(value)}`
    throw this.#error(line, problem)
  }

  #error(line: number | undefined, problem: string): RookeryError {
    const place = line === undefined ? this.#path : `${this.#path}, line ${line}`
    return new RookeryError('badArgument', `${place}: ${problem}`)
  }
}
