// The wire format after the handshake.
//
// A socket carries frames, whose first byte is their type. On each lane, consecutive frames hold
// the fragments of a batch. A batch is a token list (see codec/tokens.ts) of records. A record is
// an integer, `ref`, and a value. It belongs to the latest header in its batch, which is
// NEW_HEADER, the integers `kind` and `target`, and a value, `detail`.

import { MAX_VALUE_BYTES } from '../../codec/tokens.js'

export const PROTOCOL_VERSION = 1

export const Frame = {
  ping: 0,
  pong: 1,
  /** Flow control: the receiver has consumed another CREDIT_BYTES of the data lane. */
  credit: 2,
  /** The last fragment of a batch. Earlier fragments have this type plus one, on both lanes. */
  data: 4,
  control: 6,
} as const

export const NEW_HEADER = true

export const FRAGMENT_BYTES = 256 * 1024
export const CREDIT_BYTES = 256 * 1024
/** The flow-control window of the data lane, which bounds the data that a ping can wait behind. */
export const WINDOW_BYTES = 2 * 1024 * 1024
/** Four times the limit on a value, because the writer only estimates a value's size. */
export const MAX_BATCH_BYTES = 4 * MAX_VALUE_BYTES

/** The kinds of record. `target` is a process id unless noted otherwise. */
export const Kind = {
  send: 0,
  /** `detail` lists the targets. */
  multicast: 1,
  /** A call, or a cast if `ref` is 0. `detail` is the method. */
  request: 2,
  resolve: 3,
  reject: 4,
  /** From `exit` to `unlinked`, `ref` is the id of the sending process. */
  exit: 5,
  link: 6,
  linkEnded: 7,
  /** `detail` is a sequence number, which the acknowledgement `unlinked` repeats. */
  unlink: 8,
  unlinked: 9,
  monitor: 10,
  demonitor: 11,
  down: 12,
  /** `target` is the parent, or 0; `detail` has the behaviour's name and the options. */
  start: 13,
  /** The process `target` was spawned for the start `ref`. A `resolve` or `reject` follows. */
  starting: 14,
  /** The call `ref` needs a majority. The value is its new default timeout. */
  extendTimeout: 15,
  /** The caller has stopped waiting for the start `ref`, or for a call with an extended timeout. */
  cancel: 16,
  /** From `open` to `channel`, `target` is an endpoint id. `detail` names what opens or closes. */
  open: 17,
  close: 18,
  channel: 19,
  /** A graceful leave: the node is stopping, and this is its last record. */
  leave: 20,
} as const
