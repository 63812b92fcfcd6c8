import type { Command } from './command.js'

interface Listing {
  readonly summary: string
  /** On demand, so that a command pays only for what it uses. */
  load(): Promise<{ command: Command }>
}

/** By their one or two words. */
export const commands: Record<string, Listing> = {
  shell: {
    summary: 'a JavaScript prompt that is a process on a node',
    load: () => import('./shell/command.js'),
  },
}
