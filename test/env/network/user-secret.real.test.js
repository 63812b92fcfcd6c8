import assert from 'node:assert/strict'
import { readdir, readFile, stat, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { startNode } from 'rookery'
import { test } from 'uvu'
import { realEnv } from '../../../dist/env/real-env.js'
import { withTemporaryFolder } from '../../support/real/temporary-folder.js'

delete process.env.ROOKERY_SECRET

const start = (options) => startNode({ listen: '127.0.0.1:0', logger: false, ...options })

/** Starts a node for each of `options` at once. Rejects unless they all have the first one's secret. */
async function connectAll(...options) {
  const [first, ...others] = await Promise.all(options.map(start))
  try {
    for (const node of others) await node.connect(first.address)
  } finally {
    await Promise.all([first, ...others].map((node) => node.stop()))
  }
}

const inNewHome = (body) =>
  withTemporaryFolder((home) => {
    process.env.HOME = home
    return body(join(home, '.rookery-secret'), home)
  })

test('the secret is made on first use, for its user alone, and differs between users', async () => {
  const made = () =>
    inNewHome(async (file) => {
      await connectAll({})
      const secret = (await readFile(file, 'utf8')).trim()
      assert.match(secret, /^[0-9a-f]{64}$/)
      assert.equal((await stat(file)).mode & 0o777, 0o600)
      await connectAll({}, { secret })
      return secret
    })
  assert.notEqual(await made(), await made())
})

test('all who ask at once get one secret, and leave one file', async () => {
  for (let round = 0; round < 10; round++) {
    await inNewHome(async (_file, home) => {
      const secrets = await Promise.all(Array.from({ length: 8 }, realEnv.userSecret))
      assert.equal(new Set(secrets).size, 1)
      assert.deepEqual(await readdir(home), ['.rookery-secret'])
    })
  }
})

test('a secret that an editor saved is read without its byte-order mark and line end', () =>
  inNewHome(async (file) => {
    await writeFile(file, '\ufeff  a secret with spaces in it \r\n')
    await connectAll({}, { secret: 'a secret with spaces in it' })
  }))

test('a short secret is refused with its file, and neither shown nor replaced', () =>
  inNewHome(async (file) => {
    await writeFile(file, 'hunter2\n')
    const error = await start().catch((thrown) => thrown)
    assert.match(error.message, /\.rookery-secret.*fewer than 16/)
    assert.doesNotMatch(error.message, /hunter2/)
    assert.equal(await readFile(file, 'utf8'), 'hunter2\n')
  }))

test('without a usable home folder, the error says how else to give a secret', () =>
  inNewHome(async (_file, home) => {
    process.env.HOME = join(home, 'missing')
    await assert.rejects(start(), { code: 'refused', message: /ROOKERY_SECRET/ })
  }))

test.run()
