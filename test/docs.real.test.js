// Runs every ```js block of the README and the docs as a program. A comment `// → text` is a line
// that the program must print, in that order.

import assert from 'node:assert/strict'
import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs'
import { dirname, join } from 'node:path'
import { test } from 'uvu'
import { Program, ROOT, scratchFolder } from './support/command.js'

const pages = ['README.md', ...readdirSync(join(ROOT, 'docs')).map((page) => `docs/${page}`)]

function project(source) {
  const folder = scratchFolder()
  mkdirSync(join(folder, 'node_modules'))
  symlinkSync(ROOT, join(folder, 'node_modules/rookery'))
  symlinkSync(join(ROOT, 'node_modules/xstate'), join(folder, 'node_modules/xstate'))
  writeFileSync(join(folder, 'example.mjs'), source)
  return folder
}

for (const page of pages.filter((name) => name.endsWith('.md'))) {
  const text = readFileSync(join(ROOT, page), 'utf8')
  for (const { 1: source, index } of text.matchAll(/^```js\n(.*?)^```/gms)) {
    test(`the example in ${page}:${text.slice(0, index).split('\n').length} runs`, async () => {
      const { code, stdout, stderr } = await new Program(['example.mjs'], {
        cwd: project(source),
      }).finish()
      assert.equal(code, 0, stdout + stderr)
      const promised = Array.from(source.matchAll(/\/\/ → (.*)/g), (match) => match[1])
      if (promised.length > 0) assert.deepEqual(stdout.trimEnd().split('\n'), promised)
    })
  }

  test(`the links in ${page} lead somewhere`, () => {
    const targets = Array.from(text.matchAll(/\]\((?!https?:)([^)#]+)/g), (match) => match[1])
    const broken = targets.filter((target) => !existsSync(join(ROOT, dirname(page), target)))
    assert.deepEqual(broken, [])
  })
}

test.run()
