// Takes one figure and prints it: `measure.js WORKLOAD [RIVAL]`. Run this one under a profiler.

import { catalog } from './catalog.js'

const [name, rivalName] = process.argv.slice(2)
const workload = Object.values(catalog)
  .flat()
  .find((candidate) => candidate.name === name)
const subject = rivalName ? workload?.rivals?.find((rival) => rival.name === rivalName) : workload
if (subject === undefined) throw new Error(`there is no workload ${name} ${rivalName ?? ''}`)
console.log(await subject.measure())
process.exit(0)
