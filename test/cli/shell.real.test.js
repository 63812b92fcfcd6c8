import assert from 'node:assert/strict'
import { once } from 'node:events'
import { connect, createServer } from 'node:net'
import { pipeline } from 'node:stream'
import { startNode } from 'rookery'
import { test } from 'uvu'
import { Program, ROOKERY, rookery } from '../support/real/command.js'
import { realTime, until } from '../support/until.js'

async function shell(...lines) {
  const { code, stdout, stderr } = await rookery(['shell', '--name', 'a'], lines.join('\n'))
  return {
    code,
    out: stdout
      .replace(/<a\.\d+>/g, '<pid>')
      .split('\n')
      .slice(0, -1),
    stderr,
  }
}

/** Types `line` until the shell's answer matches. */
async function ask(program, line, pattern) {
  const from = program.stdout.length
  await until(realTime, () => {
    program.type(line)
    return pattern.test(program.stdout.slice(from))
  })
  return pattern.exec(program.stdout.slice(from))[0]
}

test('a property that the shell registers lists its pid', async () => {
  const lines = ["reg(['p','l','group'])", "lookup_pids(['p','l','group'])"]
  const result = await shell(...lines, '_[0] === self.pid')
  assert.deepEqual(result, { code: 0, out: ['[ <pid> ]', 'true'], stderr: '' })
})

test('each line waits for the promise of the one before', async () => {
  const { out } = await shell(
    'void sendAfter(50, self.pid, { late: true })',
    'receive()',
    'const echo = await start(defineServer({',
    '  init() {}, handlers: { echo: (_, value) => value } }))\r',
    "call(echo, 'echo', 'back')",
    "send(self.pid, 1); send(self.pid, 'two'); flush()",
  )
  assert.deepEqual(out, ['{ late: true }', "'back'", "[ 1, 'two' ]"])
})

test("it knows gproc's and pg2's names", async () => {
  const { out, stderr } = await shell(
    "add_local_counter('hits', 3); add_local_aggr_counter('hits')",
    "update_counter(['c','l','hits'], 2)",
    "lookup_local_aggr_counter('hits')",
    "join('pool'); get_members('pool')",
    'which_groups()',
    "select({ type: 'c', term: ANY }).length",
    'await ready(); get_leader()',
  )
  assert.deepEqual([out, stderr], [['5', '5', '[ <pid> ]', "[ 'pool' ]", '1', "'a'"], ''])
})

test('errors go to stderr, later lines still run, and the exit code is 1', async () => {
  const lines = ["reg('name')", "call(['n','l','nobody'], 'x')", 'nonsense', "'went on'"]
  const { code, out, stderr } = await shell(...lines)
  assert.deepEqual([code, out], [1, ["'went on'"]])
  assert.match(stderr, /\[badArgument\].*\n.*\[noproc\].*\n.*ReferenceError.*\n$/)
})

test('input that ends in the middle of a statement is a failure', async () => {
  const { code, stderr } = await shell("reg(['p','l',")
  assert.deepEqual(
    [code, stderr],
    [1, 'rookery shell: the input ended in the middle of a statement\n'],
  )
})

test('when its process ends, it says why and takes a new pid', async () => {
  const { out, stderr } = await shell(
    "const old = self.pid; reg(['n','l','mine'])",
    "void spawn((other) => other.stop('boom'), { link: true })",
    'node.sleep(10)',
    "[old === self.pid, where(['n','l','mine'])]",
  )
  assert.deepEqual(out, ['[ false, undefined ]'])
  const [logged, ...said] = stderr.split(/(?<=\n)/)
  assert.match(logged, /^rookery a: a process ended abnormally pid=<a\.\d+> reason='boom'\n$/)
  assert.match(said.join(''), /^<a\.\d+> ended with 'boom'\. The shell is now <a\.\d+>\.\n$/)
})

test('terminal escapes in values and errors are shown as text', async () => {
  const { out, stderr } = await shell("[new Error('\\x1b[2J')]", "throw new Error('\\x1b[2J')")
  assert.match(out.join(), /\\u001b\[2J/)
  assert.match(stderr, /\\u001b\[2J/)
  assert.ok(!`${out}${stderr}`.includes('\x1b'))
})

test("two shells see each other's global properties, and a hidden third sees both", async () => {
  const a = new Program([ROOKERY, 'shell', '--name', 'a', '--listen', '0'])
  const address = await ask(a, 'node.address', /127\.0\.0\.1:\d+/)
  const b = new Program([ROOKERY, 'shell', '--name', 'b', '--listen', '0', '--seeds', address])
  for (const program of [a, b]) program.type("reg(['p','g','group'])")
  const holders = "lookup_pids(['p','g','group']).map(nodeOf).sort()"
  for (const program of [a, b]) await ask(program, holders, /\[ 'a', 'b' \]/)
  const env = { ROOKERY_SEEDS: address }
  const third = await rookery(['shell'], `${holders}\nnodes().sort()`, { env })
  assert.deepEqual(third, { code: 0, stdout: "[ 'a', 'b' ]\n[ 'a', 'b' ]\n", stderr: '' })

  const stranger = await rookery(['shell'], '', { env: { ...env, ROOKERY_SECRET: 'x'.repeat(16) } })
  assert.equal(stranger.code, 1)
  assert.match(stranger.stderr, /secret/)
  const squatter = await rookery(['shell', '--listen', address])
  assert.equal(squatter.code, 1)
  assert.match(squatter.stderr, /in use/)

  assert.equal((await b.finish()).code, 0)
  await ask(a, holders, /\[ 'a' \]/)
  assert.equal((await a.finish()).code, 0)
  const late = await rookery(['shell'], '', { env })
  assert.equal(late.code, 1)
  assert.match(late.stderr, /no seed was reached/)
})

test('Ctrl-C ends the wait of a line with await in it', async () => {
  const terminal = 'data:text/javascript,process.stdin.isTTY = process.stdout.isTTY = true'
  const program = new Program(['--import', terminal, ROOKERY, 'shell'], { env: { TERM: 'xterm' } })
  await ask(program, "'re' + 'ady'", /ready/)
  program.type("await new Promise(() => setImmediate(console.log, 'wait' + 'ing'))")
  await until(realTime, () => /waiting/.test(program.stdout))
  program.child.stdin.write('\x03')
  await until(realTime, () => /interrupted/.test(program.stdout))
  await ask(program, "'go' + 'es on'", /goes on/)
  assert.equal((await program.finish('\x04')).code, 0)
})

test('a tool waits a moment for a seed that is just starting', async () => {
  const secret = 'the secret of this test'
  const node = await startNode({ name: 'late', listen: 0, secret, logger: false })
  // However slow the machine is, just the first dials fail.
  let dials = 0
  const door = createServer((socket) => {
    if (++dials <= 2) socket.destroy()
    else pipeline(socket, connect(node.address.split(':')[1], '127.0.0.1'), socket, () => {})
  })
  await once(door.listen(0, '127.0.0.1'), 'listening')
  try {
    const args = ['shell', '--seeds', `127.0.0.1:${door.address().port}`]
    const answer = await rookery(args, 'nodes()', { env: { ROOKERY_SECRET: secret } })
    assert.deepEqual(answer, { code: 0, stdout: "[ 'late' ]\n", stderr: '' })
  } finally {
    door.close()
    await node.stop()
  }
})

test('wrong usage exits with 2 and says what is right', async () => {
  for (const [args, message] of [
    [[], /usage: rookery COMMAND/],
    [['ops'], /after 'ops' comes list, show or cancel/],
    [['shel'], /there is no command 'shel'/],
    [['shell', '--sede', 'x'], /Unknown option '--sede'.*usage: rookery shell/s],
    [['shell', 'extra'], /'extra' is one argument too many/],
    [['shell', '--listen', 'nowhere'], /listen must be/],
  ]) {
    const { code, stdout, stderr } = await rookery(args)
    assert.deepEqual([code, stdout], [2, ''])
    assert.match(stderr, message)
  }
  assert.match((await rookery(['shell', '--help'])).stdout, /^usage: rookery shell/)
})

test('piped input that cannot be run is a failure with a cause, and never a hang', async () => {
  for (const [lines, cause] of [
    [['[1, 2]', '  .map(String)'], /Invalid REPL keyword/],
    [['.load \x1b[2J'], /^Invalid REPL keyword\n$/],
    [
      ['receive()', '1'],
      /^rookery shell: 'receive\(\)' waits for something that can never happen\n$/,
    ],
    [['[', ...Array(5000).fill('1,')], /a statement is longer than 1,000 lines/],
    [['\0'.repeat(17 * 2 ** 20)], /line 1 is longer than 16,777,216 characters/],
  ]) {
    const { code, stderr } = await shell(...lines)
    assert.match(stderr, cause)
    assert.equal(code, 1)
  }
})

test('an error in the timer of an earlier line does not cut a wait short, and .exit ends piped input', async () => {
  const late = "void setImmediate(() => setImmediate(() => { throw new Error('late') }))"
  const result = await shell(late, "sleep(50).then(() => 'waited')", '.exit', "'never'")
  assert.deepEqual(result, { code: 1, out: ["'waited'"], stderr: 'Uncaught Error: late\n' })
})

test.run()
