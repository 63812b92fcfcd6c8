// The errors that a client must expect while there are faults. Any other fails a soak.

const CODES = [
  ...['timeout', 'noproc', 'exited', 'noconnection', 'noQuorum', 'unknownOutcome', 'stopped'],
  ...['ECONNRESET', 'ECONNREFUSED', 'EPIPE', 'ABORT_ERR', 'notYet'],
]

export const isOutage = (error) => CODES.includes(error.code)

/** For what is promised only some time after a heal. */
export const notYet = (message) => Object.assign(new Error(message), { code: 'notYet' })
