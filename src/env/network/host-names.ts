import { lookup } from 'node:dns/promises'
import { RookeryError } from '../errors.js'

export async function resolve(host: string): Promise<string[]> {
  try {
    return (await lookup(host, { all: true })).map(({ address }) => address)
  } catch (cause) {
    const message = `cannot reach ${host} (${(cause as NodeJS.ErrnoException).code}); check the name`
    throw new RookeryError('noconnection', message, { cause })
  }
}
