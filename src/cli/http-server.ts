import { once } from 'node:events'
import type { Server } from 'node:http'
import type { AddressInfo } from 'node:net'
import type { Address } from '../env/env.js'
import { RookeryError } from '../env/errors.js'
import { formatAddress } from '../env/network/address.js'

/** Resolves with the address, in which port 0 has become a free port. */
export async function listenOn(server: Server, address: Address): Promise<Address> {
  try {
    await once(server.listen(address.port, address.host), 'listening')
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException
    const inUse = code === 'EADDRINUSE'
    const cause = inUse ? 'it is in use; pick another port' : message
    const text = `cannot listen on ${formatAddress(address)}: ${cause}`
    throw new RookeryError(inUse ? 'taken' : 'refused', text, { cause: error })
  }
  return { host: address.host, port: (server.address() as AddressInfo).port }
}

/** Closes the server and its open connections. It may be called more than once. */
export function closeServer(server: Server): Promise<void> {
  return new Promise((resolve) => {
    server.close(() => resolve())
    server.closeAllConnections()
  })
}
