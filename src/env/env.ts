// A node's interface to the outside world. No other layer touches a clock, randomness, a socket or
// a file, so a node with a simulated Env can be replayed from a seed.

export interface Env {
  readonly clock: Clock
  readonly network: Network
  readonly disk: Disk
  /** The size of the JavaScript heap at which the OS process aborts. */
  readonly heapBytes: number
  /** In [0, 1). */
  random(): number
  /** A globally unique string, as for an incarnation or a member's id. */
  uniqueId(): string
  /** The default secret, from a file in the user's home folder that is created on first use. */
  userSecret(): Promise<string>
  /** An environment variable. */
  variable(name: string): string | undefined
  /** Writes a line to stderr. */
  report(line: string): void
  /** The resource usage of the whole OS process, which may hold several nodes. */
  usage(): { memoryBytes: number; cpuMs: number }
  /** Searches a log in a worker thread, so that no pattern can stall the node. */
  search(query: LineQuery, parts: readonly TextPart[]): Promise<LineSearch>
}

export interface Clock {
  /** The wall clock, which may jump. */
  now(): number
  /** Never goes back, and keeps counting while the node is paused. Deadlines and leases use it. */
  monotonic(): number
  /** Advances while the node computes, also in a simulation. It times the scheduler's slices. */
  workTime(): number
  /** The timer may fire a little early or very late. `keepAlive` keeps the program running. */
  setTimer(ms: number, fire: () => void, keepAlive: boolean): { cancel(): void }
  /** Runs `task` in the next tick of the event loop. */
  setImmediate(task: () => void): void
}

export interface Address {
  readonly host: string
  readonly port: number
}

/** Sockets between holders of one secret. A failure is a RookeryError that says what to do. */
export interface Network {
  /** Derives the TLS pre-shared key from `secret`. It is slow on purpose, in another thread. */
  deriveKey(secret: string): Promise<string>
  /** Resolves a host name to all its IP addresses, at least one, and an IP address to itself. */
  resolve(host: string): Promise<string[]>
  listen(address: Address, key: string, handlers: ListenHandlers): Promise<Listener>
  /** Rejects with 'refused' if the secrets differ, and with 'noconnection' if nobody answers. */
  dial(address: Address, key: string, signal: AbortSignal): Promise<Socket>
}

export interface ListenHandlers {
  accepted(socket: Socket): void
  /** A client connected that is not a node with this secret. */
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
  /** How many sent bytes are still buffered on this machine. */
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
  /** The socket's send buffer (`Socket.unsent`) has shrunk. */
  drained(): void
  /**
   * Called once, whichever end closed the socket, and never from within a call to it. `damaged`
   * means that the received bytes violated TLS or the WebSocket protocol.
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
  /** Differs between a folder and any copy of it, on any machine. It may change at a reboot. */
  readonly identity: string
  list(): Promise<string[]>
  read(name: string): Promise<Uint8Array | undefined>
  /** Synced when it resolves. A power cut leaves the old content or the new, whole. */
  replace(name: string, bytes: Uint8Array): Promise<void>
  /** Writes over the start of a small file. It survives a kill; a power cut may lose or tear it. */
  overwrite(name: string, bytes: Uint8Array): Promise<void>
  remove(name: string): Promise<void>
  /** Creates the file if needed, and durably truncates it to `length` bytes. */
  openLog(name: string, length: number): Promise<LogFile>
  /** Opens the node's log, which `list` omits. Nothing changes on disk before its first line. */
  openTextLog(limitBytes: number): TextLog
  /** Creates the file if needed. If the table is open, this waits until it has been closed. */
  openTable(name: string): Promise<Table>
  /** Releases the folder's lock. */
  close(): Promise<void>
}

/** An append-only file, as for a WAL. The caller runs one operation at a time. */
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
  /** The first `limit` keys from `prefix + from` on that have `prefix`, without the prefix. */
  keys(prefix: string, from: string, limit: number): string[]
  /**
   * Applies `changes` atomically, and resolves once synced. `undefined` deletes a row. A commit
   * that rejects, as with 'refused' on a full disk, changed nothing. Commits must not overlap.
   */
  commit(changes: ReadonlyMap<string, Buffer | undefined>): Promise<void>
  /** Waits for the running commit. Closing the folder closes its tables. */
  close(): Promise<void>
}

/** A log of text lines, which drops its oldest lines to stay within its size limit. */
export interface TextLog {
  /** The line survives a kill once this returns. If it throws, no part of the line was written. */
  append(line: string): void
  /** Oldest first. */
  parts(): TextPart[]
  close(): void
}

export type TextPart = { readonly path: string } | { readonly text: string }

/** A search, with the options of grep. A line matches if any of the patterns does. */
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
  /** Calls must not overlap. Rejects with 'timeout' if the pattern takes too long. */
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
