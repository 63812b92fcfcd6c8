import { once } from 'node:events'
import type { AddressInfo, Server } from 'node:net'
import type { Process } from 'rookery'

/** A port on 127.0.0.1. If it is 0, the first start picks a free one, and restarts keep that. */
export interface Doorway {
  port: number
}

/** Listens for as long as the process lives. */
export async function open(server: Server, doorway: Doorway, self: Process): Promise<void> {
  server.listen({ port: doorway.port, host: '127.0.0.1', signal: self.signal })
  await once(server, 'listening')
  doorway.port = (server.address() as AddressInfo).port
}
