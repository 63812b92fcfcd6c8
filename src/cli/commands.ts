import type { Command } from './command.js'

interface CommandEntry {
  readonly summary: string
  /** Imports the command on demand, so that starting one does not load the others. */
  load(): Promise<{ command: Command }>
}

/** By name, which has one or two words. */
export const commands: Record<string, CommandEntry> = {
  shell: {
    summary: 'a JavaScript prompt that is a process on a node',
    load: () => import('./shell/command.js'),
  },
  status: {
    summary: 'members, leaders, the ring and managers; what is wrong, and how to fix it',
    load: () => import('./status.js'),
  },
  grep: {
    summary: "searches every node's log",
    load: () => import('./grep.js'),
  },
  observe: {
    summary: 'a live web page of the cluster',
    load: () => import('./observe/command.js'),
  },
  kv: {
    summary: 'reads and writes the KV store, from a prompt or one command at a time',
    load: () => import('./kv/client.js'),
  },
  'kv serve': {
    summary: 'runs a node of the KV store',
    load: () => import('./kv/serve.js'),
  },
  'kv export': {
    summary: 'writes a backup of the KV store, as JSON lines',
    load: () => import('./kv/export.js'),
  },
  'kv import': {
    summary: 'puts the keys of such a backup',
    load: () => import('./kv/import.js'),
  },
  'ops list': {
    summary: 'operations, and where each runs',
    load: () => import('./ops/list.js'),
  },
  'ops show': {
    summary: 'one operation',
    load: () => import('./ops/show.js'),
  },
  'ops cancel': {
    summary: 'cancels an operation that has not started',
    load: () => import('./ops/cancel.js'),
  },
  'log print': {
    summary: "a node's consensus log, as JSON lines",
    load: () => import('./consensus/log-print.js'),
  },
  'log check': {
    summary: "checks a node's consensus log",
    load: () => import('./consensus/log-check.js'),
  },
  'cluster forget': {
    summary: 'takes the vote and the KV ranges from nodes that will not come back',
    load: () => import('./consensus/forget.js'),
  },
}
