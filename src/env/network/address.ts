import { domainToASCII } from 'node:url'
import type { Address } from '../env.js'
import { badArgument } from '../errors.js'

const LOOPBACK = '127.0.0.1'
const MAX_PORT = 65_535
const ADDRESS = /^(?:(?:\[([\da-f:.]+)(%[\w.-]+)?\]|([\p{L}\p{N}\p{M}_.@-]{1,255})):)?(\d{1,5})$/iu

/** A bare port means 127.0.0.1. Two spellings of one host give the same result. */
export function parseAddress(name: string, value: unknown, lowestPort = 1): Address {
  const text = typeof value === 'string' || typeof value === 'number' ? String(value).trim() : ''
  const [, ipv6, zone = '', hostname = LOOPBACK, digits] = ADDRESS.exec(text) ?? []
  const host = ipv6 === undefined ? hostname.toLowerCase() : domainToASCII(`[${ipv6}]`).slice(1, -1)
  const port = Number(digits)
  if (host !== '' && port >= lowestPort && port <= MAX_PORT) return { host: host + zone, port }
  const expected = `a port from ${lowestPort} to ${MAX_PORT}, 'host:port' or '[IPv6]:port'`
  throw badArgument(name, expected, value)
}

export function formatAddress({ host, port }: Address): string {
  return host.includes(':') ? `[${host}]:${port}` : `${host}:${port}`
}

export function isLoopback({ host }: Address): boolean {
  return host === 'localhost' || host === '::1' || /^127(\.\d+){3}$/.test(host)
}

/** Whether the address means every interface of a machine. */
export function isWildcard({ host }: Address): boolean {
  return host === '0.0.0.0' || host === '::'
}
