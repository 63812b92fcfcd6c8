// Follows docs/tutorial.md: saves each block that opens with a file's name, and runs what it says.

import assert from 'node:assert/strict'
import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'uvu'
import { Program, ROOT, rookery } from './support/real/command.js'
import { freePorts } from './support/real/free-ports.js'
import { userProject } from './support/real/user-project.js'

const page = readFileSync(join(ROOT, 'docs/tutorial.md'), 'utf8')

function deli(text = page) {
  const blocks = text.matchAll(/^```[jt]s\n(\/\/ (\S+)\n.*?)^```/gms)
  return userProject(Object.fromEntries(Array.from(blocks, ([, source, name]) => [name, source])))
}

function printed(program, line) {
  return new Promise((resolve, reject) => {
    const giveUp = () => reject(new Error(`no '${line}' in:\n${program.stdout}${program.stderr}`))
    const look = () => {
      if (program.stdout.includes(`${line}\n`)) resolve()
      else if (program.stdout.includes('sorry')) giveUp()
    }
    program.child.stdout.on('data', look)
    program.closed.then(giveUp)
    look()
  })
}

test('two nodes show the same tickets, and go on counting after a restart', async () => {
  const ports = await freePorts(2)
  const cwd = deli(page.replaceAll(/:700([12])/g, (_, number) => `:${ports[number - 1]}`))
  const start = () => ['a', 'b'].map((name) => new Program(['main.js', name], { cwd }))
  const allPrint = (nodes, line) => Promise.all(nodes.map((node) => printed(node, line)))

  const first = start()
  await allPrint(first, 'the desk is open')
  first[0].type('Ada')
  await allPrint(first, 'ticket 1 for Ada')
  first[1].type('Bo')
  await allPrint(first, 'ticket 2 for Bo')
  const lookup = await rookery(['kv', '--seeds', `127.0.0.1:${ports[0]}`, 'lookup', 'last'])
  assert.equal(lookup.stdout, '2\n')
  for (const node of first) assert.equal((await node.finish()).code, 0)

  const second = start()
  await allPrint(second, 'the desk is open')
  second[1].type('Cy')
  await allPrint(second, 'ticket 3 for Cy')
  for (const node of second) assert.equal((await node.finish()).code, 0)
})

test('its own tests pass', async () => {
  const options = { cwd: deli(), env: { ROOKERY_SEED: process.env.ROOKERY_SEED ?? '1' } }
  const { code, stdout } = await new Program(['--test', '--test-reporter=tap'], options).finish()
  assert.equal(code, 0, stdout)
  assert.match(stdout, /^# pass 2$/m)
})

test('its TypeScript compiles under strict settings', async () => {
  const cwd = deli()
  const compilerOptions = {
    module: 'nodenext',
    types: ['node'],
    strict: true,
    exactOptionalPropertyTypes: true,
    noUncheckedIndexedAccess: true,
    skipLibCheck: true,
    noEmit: true,
  }
  writeFileSync(join(cwd, 'tsconfig.json'), JSON.stringify({ compilerOptions }))
  const tsc = new Program([join(ROOT, 'node_modules/typescript/bin/tsc')], { cwd })
  assert.deepEqual(await tsc.finish(), { code: 0, stdout: '', stderr: '' })
})

test.run()
