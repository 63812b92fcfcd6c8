// What crosses a connection after the handshake.
//
// A socket carries frames, whose first byte is their type. Pieces add up to batches, one stream of
// them for each lane. A batch is a list of tokens (see tokens.ts) that holds records. A record is
// a whole number, `ref`, and a value, under a heading: NEW_HEADING, the whole numbers `kind` and
// `target`, and a value, `detail`. A heading holds until the next one, or the end of the batch.

import { LARGEST_VALUE_BYTES } from '../../codec/tokens.js'

export const PROTOCOL_VERSION = 1

export const Frame = {
  ping: 0,
  pong: 1,
  /** Another CREDIT_BYTES of the data lane have been taken in. */
  credit: 2,
  /** The last piece of a batch. The next number is for a piece that more follow. */
  data: 4,
  control: 6,
} as const

export const NEW_HEADING = true

export const PIECE_BYTES = 256 * 1024
export const CREDIT_BYTES = 256 * 1024
/** How far the data lane may run ahead of its reader, and so all that a probe can wait behind. */
export const WINDOW_BYTES = 2 * 1024 * 1024
/** The writer's count of a value's size is rough. */
export const LARGEST_BATCH_BYTES = 4 * LARGEST_VALUE_BYTES

/** `target` is a process's number unless it says otherwise. */
export const Kind = {
  send: 0,
  /** `detail` lists the targets. */
  multicast: 1,
  /** `detail` is the method. Without a `ref` to answer, it is a cast. */
  request: 2,
  resolve: 3,
  reject: 4,
  /** `ref` is the sending process, here and in the next three. */
  exit: 5,
  link: 6,
  linkEnded: 7,
  /** `detail` is a number for `unlinked` to repeat. */
  unlink: 8,
  unlinked: 9,
  monitor: 10,
  demonitor: 11,
  down: 12,
  /** `target` is the parent, or 0; `detail` has the behaviour's name and the options. */
  start: 13,
  /** The process `target` was made for the start `ref`. Its outcome follows. */
  starting: 14,
  /** The call `ref` needs a majority. The value is its default timeout from now on. */
  outlast: 15,
  /** Nobody waits any more for the call `ref`, of which `outlast` was said. */
  withdraw: 16,
  /** `target` is the number of a channel's end, here and in the next two; `detail` its name. */
  open: 17,
  close: 18,
  channel: 19,
  /** The node stops, and has sent everything. */
  leave: 20,
} as const
