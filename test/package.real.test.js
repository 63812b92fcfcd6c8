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

test.run()
