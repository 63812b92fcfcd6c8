// The cluster of `npm start`, and what its page of hints tells.

import { join } from 'node:path'
import { Program, ROOT } from './real/command.js'
import { realTime, until } from './until.js'

export async function withExampleCluster(body) {
  const program = new Program([join(ROOT, 'build/examples/start.js')])
  try {
    await until(realTime, () => program.stderr.includes('Ctrl-D'))
    const hint = (pattern) => pattern.exec(program.stderr)[1]
    const listed = program.stderr.matchAll(/OS process (\d+): +npm run chat (\d+)/g)
    await body({
      nodes: Array.from(listed, ([, pid, chatPort]) => ({ pid: Number(pid), chatPort })),
      shops: program.stderr.match(/127\.0\.0\.1:\d+\/carts/g),
      shell: program,
      env: { ROOKERY_SEEDS: hint(/ROOKERY_SEEDS=(\S+)/) },
      killC: () => program.type(hint(/^ +(process\.kill\(.*?\))/m)),
      floodB: () => program.type(hint(/^ +(for \(.*slowpoke.*)/m)),
    })
  } finally {
    await program.finish()
  }
}
