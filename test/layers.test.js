// The linter's own rules, tried on a small tree that breaks them.

import assert from 'node:assert/strict'
import { spawnSync } from 'node:child_process'
import { copyFileSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { test } from 'uvu'
import { ROOT, scratchFolder } from './support/real/command.js'

const BIOME = join(ROOT, 'node_modules/@biomejs/biome/bin/biome')
const PLUGINS = readdirSync(ROOT).filter((name) => name.endsWith('.grit'))

/** Lints each `[folder, source]` as a file of src/, and gives those that `rule` refuses. */
function refused(rule, cases) {
  const cwd = scratchFolder()
  for (const file of ['biome.json', '.gitignore', ...PLUGINS]) {
    copyFileSync(join(ROOT, file), join(cwd, file))
  }
  const paths = cases.map(([folder], index) => `src/${folder}/case-${index}.ts`)
  for (const [index, path] of paths.entries()) {
    mkdirSync(dirname(join(cwd, path)), { recursive: true })
    writeFileSync(join(cwd, path), cases[index][1])
  }
  const flags = ['--reporter=github', '--max-diagnostics=none']
  const { stdout } = spawnSync(process.execPath, [BIOME, 'lint', ...flags], { cwd })
  const errors = String(stdout)
    .split('\n')
    .filter((line) => line.startsWith(`::error title=${rule}`))
  return cases.filter((_, index) => errors.some((line) => line.includes(paths[index])))
}

test('every way to import from a later layer is refused', () => {
  const cases = [
    ['actor', "import { a } from '../cluster/a.js'"],
    ['actor', "import type { A } from '../cluster/a.js'"],
    ['actor', "import '../cluster/a.js'"],
    ['actor', "export * from '../cluster/a.js'"],
    ['actor', "export type { A } from '../cluster/a.js'"],
    ['actor', "await import('../cluster/a.js')"],
    ['actor', "export type A = import('../cluster/a.js').A"],
    ['actor', "import '../index.js'"],
    ['store/embedded', "import '../../locks/a.js'"],
    ['unlisted', "import '../env/a.js'"],
  ]
  assert.deepEqual(refused('plugin', cases), cases)
})

test("a folder may import from exactly those above it in the architecture's table", () => {
  const page = readFileSync(join(ROOT, 'docs/internals/architecture.md'), 'utf8')
  const [table] = /^\| folder .*?\n\n/ms.exec(page)
  const rows = Array.from(table.matchAll(/^\| (`.*?) \|/gm), ([, cell]) => cell.match(/[a-z-]+/g))
  const folders = rows.flat()
  const present = readdirSync(join(ROOT, 'src')).filter((name) => !name.endsWith('.ts'))
  assert.deepEqual(folders.toSorted(), present.toSorted())

  const rowOf = (folder) => rows.findIndex((row) => row.includes(folder))
  const pairs = folders.flatMap((from) =>
    folders.filter((to) => to !== from).map((to) => [from, to]),
  )
  const asCase = ([from, to]) => [from, `import '../${to}/index.js'`]
  const wrong = pairs.filter(
    ([from, to]) => rowOf(to) >= rowOf(from) || (from === 'apps' && to !== 'kit'),
  )
  assert.deepEqual(refused('plugin', pairs.map(asCase)), wrong.map(asCase))
})

test("an application imports only the public API, the kit and another one's index", () => {
  const casesOf = (...paths) => paths.map((path) => ['apps/kv/ring', `import '${path}.js'`])
  const wrong = casesOf(
    '../../../actor/actor',
    '../../../kit/lock',
    '../../../index',
    '../../leader/term',
    '../../leader/log/writer',
  )
  const right = casesOf(
    '../../../api',
    '../../../kit/index',
    '../../leader/index',
    '../storage/record',
  )
  assert.deepEqual(refused('plugin', [...wrong, ...right]), wrong)
})

test('real time, randomness and I/O are refused outside env/, cli/ and the etcd adapter', () => {
  const sources = ["import 'node:fs'", 'Date.now()', 'Math.random()', 'setTimeout(() => {})']
  const casesIn = (...folders) => folders.flatMap((folder) => sources.map((code) => [folder, code]))
  const wrong = casesIn('actor', 'store/embedded')
  const right = casesIn('env', 'cli', 'store/etcd')
  assert.deepEqual(refused('lint/', [...wrong, ...right]), wrong)
})

test('the private keyword is refused on every member but a constructor', () => {
  const casesOf = (...members) => members.map((member) => ['actor', `export class A { ${member} }`])
  const wrong = casesOf(
    'private a = 1',
    'private static readonly a = 1',
    'private async a() {}',
    'private get a() { return 1 }',
    'constructor(private a: number) {}',
    'private constructor(private a: number) {}',
  )
  const right = casesOf('#a = 1', 'protected a = 1', 'private constructor() {}', 'private = 1')
  assert.deepEqual(refused('plugin', [...wrong, ...right]), wrong)
})

test.run()
