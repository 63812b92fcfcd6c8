// What an operator does with etcd: certificates, users and backups.

import { execFileSync } from 'node:child_process'
import { once } from 'node:events'
import { mkdtempSync, readFileSync, rmSync } from 'node:fs'
import { createServer } from 'node:net'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { Etcd3 } from 'etcd3'
import { startNode } from 'rookery'
import { etcd } from 'rookery/etcd'
import { nextId } from 'rookery/ids'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { contents, limitOn, put, storeOf } from '../../support/embedded-store.js'
import { recordingLogger, rejection } from '../../support/on-node.js'
import { startEtcd } from '../../support/real/etcd-server.js'
import { contender, holderOn, increment, startCounting } from '../../support/suites/locks.js'
import { realTime, until } from '../../support/until.js'

const folder = mkdtempSync(join(tmpdir(), 'rookery-certificates-'))
const cleanUps = []
const warnings = []
process.on('warning', ({ message }) => warnings.push(message))
test.after(() => rmSync(folder, { recursive: true }))
test.after.each(async () => {
  while (cleanUps.length > 0) await cleanUps.pop()()
})

/** A self-signed certificate for an IP address. Returns the paths. */
function certificate(name, address = '127.0.0.1') {
  const [cert, key] = ['crt', 'key'].map((suffix) => join(folder, `${name}.${suffix}`))
  const request = `req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=${name}`.split(' ')
  const rest = ['-addext', `subjectAltName=IP:${address}`, '-keyout', key, '-out', cert]
  execFileSync('openssl', [...request, ...rest], { stdio: 'ignore' })
  return { cert, key }
}

async function serve(flags) {
  const server = await startEtcd(1, flags)
  cleanUps.push(server.stop)
  server.join = async (options, logger = false) => {
    const coordinator = etcd({ hosts: server.hosts, ...options })
    const node = await startNode({ coordinator, logger })
    cleanUps.push(() => node.stop())
    return node
  }
  server.admin = (options) => {
    const admin = new Etcd3({ hosts: server.hosts, ...options })
    cleanUps.push(() => admin.close())
    return admin
  }
  return server
}

/** Takes a lease, a write and a watch. */
async function assertWorks(node, other, term) {
  assert.ok(await contender(node, term).acquire())
  await until(realTime, () => holderOn(other, term))
}

test('over TLS, both sides must have the right certificate', async () => {
  const [own, client] = [certificate('etcd'), certificate('client')]
  const server = await serve([
    `--cert-file=${own.cert}`,
    `--key-file=${own.key}`,
    `--trusted-ca-file=${client.cert}`,
    '--client-cert-auth',
  ])
  const [rootCertificate, certChain, privateKey] = [own.cert, client.cert, client.key].map((path) =>
    readFileSync(path, 'utf8'),
  )
  const tls = { rootCertificate, certChain, privateKey }
  const hosts = [`https://${server.hosts[0]}`]
  await assertWorks(await server.join({ tls }), await server.join({ tls, hosts }))
  const failure = async (tls) => rejection((await server.join({ tls })).ready({ timeout: 2000 }))
  const [distrustful, anonymous] = await Promise.all(
    [{ ...tls, rootCertificate: certChain }, { rootCertificate }].map(failure),
  )
  assert.equal([distrustful.code, anonymous.code], ['noQuorum', 'noQuorum'])
  assert.match(distrustful.message, 'certificate')
  // Node 20 and 24 warn of an IP address as the TLS server name, and Node 26 throws.
  assert.equal(warnings, [])
})

test('over TLS, the certificate of another IP address is refused', async () => {
  const own = certificate('elsewhere', '127.0.0.2')
  const server = await serve([`--cert-file=${own.cert}`, `--key-file=${own.key}`])
  const node = await server.join({ tls: { rootCertificate: readFileSync(own.cert, 'utf8') } })
  const { message } = await rejection(node.ready({ timeout: 2000 }))
  assert.match(message, "127.0.0.1 is not in the cert's list")
})

test('neither the login nor any request goes through the proxy of the environment', async () => {
  const server = await serve(['--bcrypt-cost=4'])
  const admin = server.admin()
  await (await admin.user('root').create('secret')).addRole('root')
  await admin.auth.authEnable()
  let proxied = 0
  const proxy = createServer((socket) => {
    proxied++
    socket.destroy()
  })
  await once(proxy.listen(0, '127.0.0.1'), 'listening')
  const { env } = process
  process.env = { https_proxy: `http://127.0.0.1:${proxy.address().port}` }
  cleanUps.push(() => {
    process.env = env
    proxy.close()
  })
  const node = await server.join({ auth: { username: 'root', password: 'secret' } })
  await assertWorks(node, node, 'direct')
  assert.is(proxied, 0)
})

for (const kind of ['simple', 'jwt']) {
  test(`a user needs its password and its prefix, and outlasts its ${kind} tokens`, async () => {
    const signed = () => `jwt,priv-key=${certificate('tokens').key},sign-method=RS256,ttl=10m`
    const server = await serve([
      `--auth-token=${kind === 'jwt' ? signed() : kind}`,
      '--bcrypt-cost=4',
    ])
    const admin = server.admin()
    const role = await admin.role('app').create()
    await role.grant({ permission: 'Readwrite', range: admin.range({ prefix: 'rookery/' }) })
    await (await admin.user('app').create('right')).addRole('app')
    await (await admin.user('root').create('root')).addRole('root')
    await admin.auth.authEnable()
    const as = (password, prefix) => server.join({ auth: { username: 'app', password }, prefix })
    for (const node of [await as('wrong'), await as('right', 'other/'), await server.join()]) {
      assert.is((await rejection(node.ready())).code, 'refused')
    }
    const [node, other] = [await as('right'), await as('right')]
    await assertWorks(node, other, 'before')
    // A change of users voids every signed token, and a restart every simple one.
    await server
      .admin({ auth: { username: 'root', password: 'root' } })
      .user('new')
      .create('new')
    await assertWorks(node, other, 'after a change of users')
    await server.backUp()
    await node.ready({ timeout: 20_000 })
    await assertWorks(node, other, 'after a restart')
  })
}

test('a password for an etcd that has no users is refused', async () => {
  const node = await (await serve()).join({ auth: { username: 'app', password: 'any' } })
  const { code, message } = await rejection(node.ready())
  assert.equal([code, /not enabled/.test(message)], ['refused', true])
})

test('a full etcd is named as the cause, keeps the names, and serves again once it has room', async () => {
  const lines = []
  const server = await serve(['--quota-backend-bytes=3000000'])
  const node = await server.join({}, recordingLogger(lines))
  const holder = contender(node)
  await holder.acquire()
  const overflow = () =>
    put(node, 'k', new Uint8Array(500_000)).then(
      () => {},
      (error) => error,
    )
  const error = await until(realTime, overflow)
  assert.equal([error.code, /out of space/.test(error.message)], ['unknownOutcome', true])
  await overflow()
  assert.is(lines.filter(({ message }) => /out of space/.test(message)).length, 1)

  const { kv, maintenance } = server.admin()
  const { header } = await kv.deleteRange({ key: Buffer.from('rookery/k') })
  await kv.compact({ revision: header.revision, physical: true })
  await maintenance.defragment()
  const { alarms } = await maintenance.alarm({ action: 'Get' })
  await maintenance.alarm({ ...alarms[0], action: 'Deactivate' })
  assert.ok(await contender(node, 'later').acquire())
  assert.is(holder.ended(), undefined)
})

test('a listing of many pages is whole', async () => {
  const node = await (await serve()).join()
  const values = Array.from({ length: 700 }, (_, index) => [`k${index}`, `${index}`])
  const puts = values.map(([key, value]) => ({ type: 'put', key, value: Buffer.from(value) }))
  while (puts.length > 0) {
    await storeOf(node).transact({ when: [], apply: puts.splice(0, 100) }, limitOn(node))
  }
  assert.equal(await contents(node, 'k'), Object.fromEntries(values))
})

test('after a restore and a new generation, state is as at the backup and no id repeats', async () => {
  const server = await serve()
  const first = await server.join()
  await startCounting(first)
  await nextId(first)
  await first.stop()
  await server.backUp()
  const second = await server.join()
  await increment(second)
  const given = [await nextId(second), await nextId(second, 2)]
  await second.stop()
  await server.restore()
  const admin = server.admin()
  await admin.put('rookery/rebuilds').value('one')
  const third = await server.join()
  assert.match((await rejection(nextId(third))).message, /rebuilds.*'one'/)
  await admin.put('rookery/rebuilds').value('1')
  assert.ok((await nextId(third)) > given[0] && (await nextId(third, 2)) > given[1])
  assert.is(await increment(third), 1)
})

test.run()
