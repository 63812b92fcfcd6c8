import type { Assembly } from './assembly.js'

export interface Networking {
  readonly address: string | undefined
  connect(address: string): Promise<string>
  nodes(): string[]
  /** Lets connections in and out. Called once every layer has opened its channels. */
  begin(): void
}

/** Sets `runtime.router` and provides `Peers`. */
export async function wireCluster(_assembly: Assembly): Promise<Networking> {
  return {
    address: undefined,
    connect: () => Promise.reject(new Error('the cluster is not built yet')),
    nodes: () => [],
    begin() {},
  }
}
