import assert from 'node:assert/strict'
import { execFileSync } from 'node:child_process'
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'uvu'
import { Program, ROOT, scratchFolder } from './support/real/command.js'

/** Unpacks the tarball beside its declared dependencies alone, without asking a registry. */
function install(cwd) {
  const pack = ['pack', '--silent', '--ignore-scripts', '--pack-destination', cwd]
  const tarball = String(execFileSync('npm', pack, { cwd: ROOT })).trim()
  const home = join(cwd, 'node_modules/rookery')
  mkdirSync(home, { recursive: true })
  execFileSync('tar', ['-xzf', tarball, '-C', home, '--strip-components=1'], { cwd })
  const manifest = JSON.parse(readFileSync(join(home, 'package.json'), 'utf8'))
  for (const name of Object.keys({ ...manifest.dependencies, ...manifest.peerDependencies })) {
    symlinkSync(join(ROOT, 'node_modules', name), join(cwd, 'node_modules', name))
  }
  return { ...manifest, home }
}

test("from its tarball, every entry loads, and the README's example and the shell run", async () => {
  const cwd = scratchFolder()
  const { exports, bin, home } = install(cwd)

  const entries = Object.keys(exports).filter((entry) => !entry.endsWith('.json'))
  const imports = entries.map((entry) => `import 'rookery${entry.slice(1)}'\n`)
  const [, example] = /^```js\n(.*?)^```/ms.exec(readFileSync(join(ROOT, 'README.md'), 'utf8'))
  writeFileSync(join(cwd, 'example.mjs'), imports.join('') + example)
  const ran = await new Program(['example.mjs'], { cwd }).finish()
  assert.deepEqual(ran, { code: 0, stdout: '5\n1\n', stderr: '' })

  const shell = new Program([join(home, bin.rookery), 'shell', '--name', 'a'], { cwd })
  const { stdout } = await shell.finish("reg(['p','l','group'])\nlookup_pids(['p','l','group'])")
  assert.match(stdout, /^\[ <a\.\d+> \]\n$/)
})

test('from its tarball, a stack trace names the file and line in src/', async () => {
  const cwd = scratchFolder()
  const { home } = install(cwd)
  const program = `
    import { nodeOf } from 'rookery'
    import { simulate } from 'rookery/testing'
    for (const fail of [() => nodeOf(1), () => simulate({ seed: 'x' }, () => {})]) {
      await Promise.resolve().then(fail).catch((error) => console.log(error.stack))
    }`
  writeFileSync(join(cwd, 'fail.mjs'), program)
  const { stdout } = await new Program(['--enable-source-maps', 'fail.mjs'], { cwd }).finish()
  assert.doesNotMatch(stdout, /rookery\/dist\//)

  /** The source text at the stack frame in `file`. */
  const textAt = (file) => {
    const path = join(home, file)
    assert.ok(stdout.includes(`${path}:`), `no frame is in ${file}:\n${stdout}`)
    const [line, column] = stdout.split(`${path}:`)[1].match(/\d+/g)
    const lines = readFileSync(path, 'utf8').split('\n')
    return lines[line - 1].slice(column - 1)
  }
  // The first two are merged into dist/core.js, and the third is not.
  assert.match(textAt('src/env/errors.ts'), /^new RookeryError\('badArgument'/)
  assert.match(textAt('src/actor/pid.ts'), /^badArgument\(name, 'a pid'/)
  assert.match(textAt('src/testing/simulate.ts'), /^checkFields\(/)
})

test.run()
