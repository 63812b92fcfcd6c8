// The cluster of `npm start`, and the two things that its page of hints says to do to it.

import { join } from 'node:path'
import { Program, ROOT } from './command.js'
import { realTime, until } from './until.js'

export async function withExampleCluster(body) {
  const program = new Program([join(ROOT, 'build/examples/start.js')])
  try {
    await until(realTime, () => program.stderr.includes('Ctrl-D'))
    const hint = (pattern) => pattern.exec(program.stderr)[1]
    await body({
      env: { ROOKERY_SEEDS: hint(/ROOKERY_SEEDS=(\S+)/) },
      killC: () => program.type(hint(/^ +(process\.kill\(.*?\))/m)),
      floodB: () => program.type(hint(/^ +(for \(.*slowpoke.*)/m)),
    })
  } finally {
    await program.finish()
  }
}
