// Everything that a node takes from the world. No other layer touches a clock, dice, a socket or a
// file, so a node that is given a simulated Env is replayable from a seed.

export interface Env {
  readonly clock: Clock
  readonly network: Network
  readonly disk: Disk
  /** The size of the JavaScript heap at which the OS process aborts. */
  readonly heapBytes: number
  /** In [0, 1). */
  random(): number
  /** Text that no other node will ever come up with: an incarnation, a member's identity. */
  uniqueId(): string
  /** The secret of a node that was given none: the user's own, made on first use. */
  userSecret(): Promise<string>
  /** An environment variable. */
  variable(name: string): string | undefined
  /** Writes a line where the operator sees it. */
  report(line: string): void
  /** What the OS process takes, with all of its nodes. */
  usage(): { memoryBytes: number; cpuMs: number }
  /** Works off the node's thread, so that no pattern can stall the node. */
  search(query: LineQuery, parts: readonly TextPart[]): Promise<LineSearch>
}

export interface Clock {
  /** The wall clock, which may jump. */
  now(): number
  /** Never goes back, and keeps counting while the node is paused. Deadlines and leases use it. */
  monotonic(): number
  /** Moves while the node computes. The scheduler measures its slices with it. */
  workTime(): number
  /** May fire a little early or very late. One that is not `keepAlive` lets the program end. */
  setTimer(ms: number, fire: () => void, keepAlive: boolean): ClockTimer
  /** Runs `task` once the event loop has had a turn. */
  setImmediate(task: () => void): void
}

export interface ClockTimer {
  cancel(): void
}

export interface Address {
  readonly host: string
  readonly port: number
}

/** Sockets between holders of one secret. A failure is a RookeryError that says what to do. */
export interface Network {
  /** The key that the holders of `secret` share. Slow on purpose, but off the node's thread. */
  deriveKey(secret: string): Promise<string>
  /** Every address of a host name, of which there is one at least. An address gives itself. */
  resolve(host: string): Promise<string[]>
  listen(address: Address, key: string, handlers: ListenHandlers): Promise<Listener>
  /** Rejects with 'refused' if the secrets differ, and with 'noconnection' if nobody answers. */
  dial(address: Address, key: string, signal: AbortSignal): Promise<Socket>
}

export interface ListenHandlers {
  accepted(socket: Socket): void
  /** Something connected that is no node with this secret. */
  refused(remote: string, cause: string): void
}

export interface Listener {
  /** With the port that was picked, if 0 was asked for. */
  readonly address: Address
  /** Frees the port. Sockets that were accepted stay open. */
  close(): Promise<void>
}

/** Carries whole messages, in order and at most once. After a gap, nothing more arrives. */
export interface Socket {
  /** The other end, as 'host:port'. */
  readonly remote: string
  /** Bytes that were sent and have not left this machine. */
  readonly unsent: number
  /** Nothing is delivered before the first call. A later call replaces the handlers. */
  attach(handlers: SocketHandlers): void
  /** The socket keeps `bytes`: the caller must not change them. */
  send(bytes: Uint8Array): void
  /** Closes once what was sent has left. */
  end(): void
  /** Closes now, without waiting for the other end. */
  destroy(): void
}

export interface SocketHandlers {
  message(bytes: Uint8Array): void
  /** `unsent` has fallen. */
  drained(): void
  /**
   * Once, whichever end closed it, and never from within a call to the socket. It is `damaged` if
   * what arrived broke the rules of the transport.
   */
  closed(cause: string, damaged?: boolean): void
}

export interface Disk {
  /** Makes the folder if needed and locks it. Rejects with 'taken' while another node has it. */
  open(path: string): Promise<Folder>
}

/** A flat folder of files. A power cut loses or tears whatever was not synced. */
export interface Folder {
  readonly path: string
  /** Tells this folder from a copy of it, on this machine or another. It may change at a reboot. */
  readonly identity: string
  list(): Promise<string[]>
  read(name: string): Promise<Uint8Array | undefined>
  /** Synced when it resolves. A power cut leaves the old content or the new, whole. */
  replace(name: string, bytes: Uint8Array): Promise<void>
  /** Writes over the start of a small file. It survives a kill; a power cut may lose or tear it. */
  overwrite(name: string, bytes: Uint8Array): Promise<void>
  remove(name: string): Promise<void>
  /** Makes the file if needed, and cuts it to its first `length` bytes, for good. */
  openLog(name: string, length: number): Promise<LogFile>
  /** The node's log, which is not listed. Nothing changes on disk before its first line. */
  openTextLog(limitBytes: number): TextLog
  /** Makes the file if needed. It waits until an earlier opening of it is closed. */
  openTable(name: string): Promise<Table>
  /** Gives up the lock. */
  close(): Promise<void>
}

/** One operation at a time. */
export interface LogFile {
  /**
   * Synced when it resolves. A power cut before then leaves any part of `bytes`, or garbage.
   * One that rejects, as with 'refused' on a full disk, leaves the file as it was.
   */
  append(bytes: Uint8Array): Promise<void>
  close(): Promise<void>
}

/**
 * Rows in the order in which JavaScript compares strings. A key is any string of 1 to 1,100 bytes
 * of UTF-8. Reads see every commit that has resolved, and may see the one that is under way.
 */
export interface Table {
  get(key: string): Buffer | undefined
  /** The first `limit` keys that begin with `prefix` and whose rest is `from` or later: that rest. */
  keys(prefix: string, from: string, limit: number): string[]
  /**
   * One at a time; `undefined` deletes a row. Synced when it resolves. A power cut before then
   * leaves all of it or nothing. One that rejects, as with 'refused' on a full disk, changed nothing.
   */
  commit(changes: ReadonlyMap<string, Buffer | undefined>): Promise<void>
  /** After the commit that is under way. Closing the folder closes its tables. */
  close(): Promise<void>
}

/** Lines for people. It drops its oldest lines to stay within its limit. */
export interface TextLog {
  /** Once it returns, the line survives a kill. One that throws leaves no part of the line. */
  append(line: string): void
  /** Oldest first. */
  parts(): TextPart[]
  close(): void
}

export type TextPart = { readonly path: string } | { readonly text: string }

/** What grep's flags say. A line matches if any of the patterns does. */
export interface LineQuery {
  readonly patterns: readonly string[]
  readonly fixed?: boolean
  readonly ignoreCase?: boolean
  readonly invert?: boolean
  readonly whole?: 'word' | 'line'
  readonly countOnly?: boolean
  readonly maxCount?: number
}

export interface LineSearch {
  /** One at a time. Rejects with 'timeout' if the pattern takes too long. */
  next(): Promise<SearchResult>
  close(): void
}

export interface SearchResult {
  /** The next matching lines, compressed with Brotli. There may be none. */
  readonly lines: Uint8Array | undefined
  /** How many lines have matched so far. */
  readonly count: number
  readonly done: boolean
}
