import assert from 'node:assert/strict'
import { join } from 'node:path'
import { test } from 'uvu'
import { withExampleCluster } from '../support/example-cluster.js'
import { Program, ROOT } from '../support/real/command.js'
import { realTime, until } from '../support/until.js'

const hears = (program, text) => until(realTime, () => program.stdout.includes(text))

async function person(name, { chatPort }) {
  const client = new Program([join(ROOT, 'build/examples/chat/client.js'), chatPort])
  client.type(name)
  await hears(client, `Hello, ${name}.`)
  return client
}

function asks(client, command, answer) {
  client.stdout = ''
  return until(realTime, () => {
    client.type(command)
    return client.stdout.includes(`${answer}\r\n`)
  })
}

test('people chat through three nodes, and carry on when the first node is killed', () =>
  withExampleCluster(async ({ nodes: [a, b, c], shell }) => {
    const [one, two, three] = [
      await person('one', a),
      await person('two', b),
      await person('three', c),
    ]

    for (const client of [one, two, three]) {
      await asks(client, '/who', '3 online: one on a, three on c, two on b')
    }
    await asks(three, '/JOIN Attic', 'You are in attic.')
    await asks(one, '/rooms', 'Rooms: attic (1), lobby (2)')
    one.type('hello \x1b[2Jall')
    await hears(two, '[lobby] one: hello  [2Jall')
    shell.type("publish(['room', 'attic'], { type: 'said', from: 'shell', text: 'psst' })")
    await hears(three, '[attic] shell: psst')
    assert.doesNotMatch(three.stdout, /hello/)

    process.kill(a.pid, 'SIGKILL')
    await one.closed
    await asks(three, '/join lobby', 'You are in lobby.')
    await asks(three, '/who', '2 online: three on c, two on b')
    three.type('still here')
    await hears(two, '[lobby] three: still here')
    await two.finish('/quit\n')
    await asks(three, '/who', '1 online: three on c')

    assert.equal((await shell.finish()).code, 0)
    await three.closed
    for (const { pid } of [b, c]) assert.throws(() => process.kill(pid, 0), { code: 'ESRCH' })
  }))

test.run()
