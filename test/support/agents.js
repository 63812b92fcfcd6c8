// Processes that a test acts through.

/**
 * The `self` of a new process on `node`, which lives until it is ended. What it is sent collects in
 * its `inbox`, and `ended` says why it ended.
 */
export function agent(node) {
  return new Promise((resolve) => {
    node.spawn(async (self) => {
      self.inbox = []
      self.signal.addEventListener('abort', () => {
        self.ended = self.signal.reason.cause
      })
      resolve(self)
      for (;;) self.inbox.push(await self.receive())
    })
  })
}

/** One for each entry: a node may be listed more than once. */
export function agents(...nodes) {
  return Promise.all(nodes.map(agent))
}

/** Pids as sorted text, which compares across nodes. */
export function named(pids) {
  return pids.map(String).sort()
}

/** The code that `action` throws or rejects with, or 'ok'. */
export async function outcome(action) {
  try {
    await action()
    return 'ok'
  } catch (error) {
    return error.code ?? error
  }
}
