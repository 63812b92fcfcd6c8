// Runs every ```js block of the README and the docs as a program. A comment `// → text` is a line
// that the program must print, in that order. The tutorial's blocks have a test of their own.

import assert from 'node:assert/strict'
import { existsSync, readdirSync, readFileSync } from 'node:fs'
import { basename, dirname, join } from 'node:path'
import { test } from 'uvu'
import { Program, ROOT } from './support/real/command.js'
import { userProject } from './support/real/user-project.js'

const docs = readdirSync(join(ROOT, 'docs'), { recursive: true })
  .filter((name) => name.endsWith('.md'))
  .map((name) => `docs/${name}`)

const read = (page) => readFileSync(join(ROOT, page), 'utf8')

function anchorsOf(page) {
  return Array.from(read(page).matchAll(/^#+ (.*)/gm), ([, heading]) =>
    heading
      .toLowerCase()
      .replaceAll(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  )
}

function leadsSomewhere(page, link) {
  const [path, anchor] = link.split('#')
  const target = path ? join(dirname(page), path) : page
  return existsSync(join(ROOT, target)) && (!anchor || anchorsOf(target).includes(anchor))
}

for (const page of ['README.md', ...docs]) {
  const text = read(page)
  const examples = page === 'docs/tutorial.md' ? [] : text.matchAll(/^```js\n(.*?)^```/gms)
  for (const { 1: source, index } of examples) {
    test(`the example in ${page}:${text.slice(0, index).split('\n').length} runs`, async () => {
      const cwd = userProject({ 'example.mjs': source })
      const { code, stdout, stderr } = await new Program(['example.mjs'], { cwd }).finish()
      assert.equal(code, 0, stdout + stderr)
      const promised = Array.from(source.matchAll(/\/\/ → (.*)/g), (match) => match[1])
      if (promised.length > 0) assert.deepEqual(stdout.trimEnd().split('\n'), promised)
    })
  }

  test(`the links in ${page} lead somewhere, and the files that it names exist`, () => {
    const links = Array.from(text.matchAll(/\]\((?!https?:)([^)]+)/g), (match) => match[1])
    const files = text.match(/(?<=`)(?:src|test|bench|examples)\/[\w./-]*(?=`)/g) ?? []
    const broken = links.filter((link) => !leadsSomewhere(page, link))
    const missing = files.filter((file) => !existsSync(join(ROOT, file)))
    assert.deepEqual([...broken, ...missing], [])
  })
}

test("the README's table has every users' page, and the architecture every internal one", () => {
  const table = read('README.md').split('## Documentation')[1]
  const architecture = read('docs/internals/architecture.md')
  const isListed = (page) =>
    table.includes(`](${page})`) ||
    (dirname(page) === 'docs/internals' && architecture.includes(`](${basename(page)})`))
  assert.deepEqual(
    docs.filter((page) => !isListed(page)),
    [],
  )
})

test.run()
