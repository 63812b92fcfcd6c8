// Runs the seeds that main.js sends it, one at a time.

import { runSeed } from './run-seed.js'

process.on('message', async ({ seed, names }) => {
  try {
    process.send(await runSeed(seed, names))
  } catch (error) {
    process.send({ failure: String(error.stack), plan: error.plan })
  }
})
