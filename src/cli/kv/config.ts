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
const SETTING = /^(?:(node_count)|node\.(\d{1,9})\.(ip|port))\s*=\s*(["']?)(.*)\4$/s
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
  const text = new TextDecoder().decode(bytesOf(path))
  return addressesOf(path, settingsOf(path, text))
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
  throw mistake(path, undefined, 'this is no cluster file, since it has over 1 MiB')
}

function settingsOf(path: string, text: string): Map<string, Setting> {
  if (text.includes('\0')) throw mistake(path, undefined, 'this is not UTF-8 text; save it as such')
  const settings = new Map<string, Setting>()
  for (const [index, whole] of text.split(/\r\n|\r|\n/).entries()) {
    const line = index + 1
    const content = whole.replace(/(#|;|\/\/).*/s, '').trim()
    if (content === '') continue
    const [, count, number, field, , value] = SETTING.exec(content.toLowerCase()) ?? []
    if (value === undefined) {
      const forms = 'node_count = N, node.K.ip = HOST or node.K.port = PORT'
      throw mistake(path, line, `expected ${forms}, but found ${quote(content)}`)
    }
    const name = count ?? `node.${Number(number)}.${field}`
    const earlier = settings.get(name)
    if (earlier) throw mistake(path, line, `${name} is already set on line ${earlier.line}`)
    settings.set(name, { value, line })
  }
  return settings
}

function addressesOf(path: string, settings: ReadonlyMap<string, Setting>): string[] {
  const count = settings.get('node_count')
  if (count === undefined) throw mistake(path, undefined, 'node_count is missing')
  const size = wholeNumber(path, 'node_count', count, MOST_NODES)
  for (const [name, setting] of settings) {
    const number = Number(name.split('.')[1] ?? 1)
    if (number >= 1 && number <= size) continue
    const range = `line ${count.line} numbers the nodes from 1 to ${size}`
    throw mistake(path, setting.line, `there is no node ${number}: ${range}`)
  }
  const numbers = new Map<string, number>()
  for (let number = 1; number <= size; number++) {
    const node = `node.${number}`
    const ip = settings.get(`${node}.ip`)
    if (!ip) throw mistake(path, count.line, `node_count is ${size}, but ${node}.ip is missing`)
    const host = hostOf(path, `${node}.ip`, ip)
    const port = settings.get(`${node}.port`)
    const portNumber = port ? wholeNumber(path, `${node}.port`, port, 65_535) : BASE_PORT + number
    const address = `${host}:${portNumber}`
    if (numbers.has(address)) {
      const problem = `node ${number} has the same address as node ${numbers.get(address)}`
      throw mistake(path, (port ?? ip).line, `${problem}, ${address}`)
    }
    numbers.set(address, number)
  }
  return [...numbers.keys()]
}

function hostOf(path: string, name: string, { value, line }: Setting): string {
  const host = value.replace(/^\[(.*)\]$/, '$1')
  if (isIP(host) || HOST_NAME.test(host)) return isIPv6(host) ? `[${host}]` : host
  const expected = 'an IP address or a host name, without a port'
  throw mistake(path, line, `${name} must be ${expected}, but is ${quote(host)}`)
}

function wholeNumber(path: string, name: string, { value, line }: Setting, most: number): number {
  if (/^\d+$/.test(value) && Number(value) >= 1 && Number(value) <= most) return Number(value)
  const expected = `a whole number from 1 to ${most}`
  throw mistake(path, line, `${name} must be ${expected}, but is ${quote(value)}`)
}

function mistake(path: string, line: number | undefined, problem: string): RookeryError {
  const place = line === undefined ? path : `${path}, line ${line}`
  return new RookeryError('badArgument', `${place}: ${problem}`)
}
