// Runs each test file in a Node process of its own, and adds up what uvu reports.
//   node test/run.js [part of a path …]
// uvu exits with 0 when a test never settles, so a file counts as passed only if it printed its
// totals and then ended by itself.

import { spawn } from 'node:child_process'
import { readdirSync } from 'node:fs'
import { availableParallelism } from 'node:os'
import { join, relative } from 'node:path'
import { fileURLToPath } from 'node:url'
import { parseArgs, stripVTControlCharacters } from 'node:util'

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    folder: { type: 'string', default: fileURLToPath(new URL('.', import.meta.url)) },
    suffix: { type: 'string', default: '.test.js' },
    seconds: { type: 'string', default: '300' },
  },
})

const files = readdirSync(values.folder, { recursive: true })
  .filter((file) => file.endsWith(values.suffix))
  .map((file) => relative('.', join(values.folder, file)))
  .filter((file) => positionals.length === 0 || positionals.some((part) => file.includes(part)))
  .sort()

let passed = 0
let failed = 0

function execute(file) {
  return new Promise((resolve) => {
    const child = spawn(process.execPath, ['--expose-gc', file], {
      stdio: ['ignore', 'pipe', 'pipe'],
      timeout: Number(values.seconds) * 1000,
      killSignal: 'SIGKILL',
    })
    let output = ''
    for (const stream of [child.stdout, child.stderr]) {
      stream.setEncoding('utf8').on('data', (text) => {
        output += text
      })
    }
    child.on('exit', (code) => {
      // A process that the file left behind may hold the pipes open.
      const giveUp = setTimeout(() => resolve({ output, code, late: child.killed }), 2000)
      child.on('close', () => {
        clearTimeout(giveUp)
        resolve({ output, code, late: child.killed })
      })
    })
  })
}

function judge({ output, code, late }) {
  const totals = /Total:\s+(\d+)\s+Passed:\s+(\d+)\s+Skipped:\s+(\d+)/.exec(
    stripVTControlCharacters(output),
  )
  const [total, good, skipped] = totals ? totals.slice(1).map(Number) : [0, 0, 0]
  if (good < total) return { good, bad: total - good, cause: 'tests failed' }
  if (late) return { good, bad: 1, cause: `still running after ${values.seconds} s` }
  if (code !== 0) return { good, bad: 1, cause: `exit code ${code}` }
  if (total === 0) return { good, bad: 1, cause: 'a test never settled, or none ran' }
  if (skipped > 0) return { good, bad: skipped, cause: 'tests were skipped' }
  return { good, bad: 0 }
}

async function runAll(queue) {
  for (let file = queue.shift(); file; file = queue.shift()) {
    const start = performance.now()
    const result = await execute(file)
    const { good, bad, cause } = judge(result)
    const seconds = ((performance.now() - start) / 1000).toFixed(1)
    passed += good
    failed += bad
    if (bad === 0) console.log(`ok    ${file} (${good} in ${seconds} s)`)
    else console.log(`FAIL  ${file}: ${cause}\n${result.output}`)
  }
}

// Files that start real nodes depend on real time, so each has the machine to itself.
const isReal = (file) => file.includes('.real.')
const shared = files.filter((file) => !isReal(file))
await Promise.all(Array.from({ length: availableParallelism() }, () => runAll(shared)))
await runAll(files.filter(isReal))

console.log(`${passed} passed, ${failed} failed`)
process.exit(failed > 0 || passed === 0 ? 1 : 0)
