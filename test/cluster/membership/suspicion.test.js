import assert from 'node:assert/strict'
import { test } from 'uvu'
import { Suspicion } from '../../../dist/cluster/membership/suspicion.js'

function among(size) {
  const suspicion = new Suspicion('own')
  for (let number = 1; number < size; number++) suspicion.add(`n${number}`)
  return suspicion
}

/** The probes of each second, all of which are answered. */
function rounds(suspicion, seconds, interest) {
  const probes = []
  while (probes.length < seconds) {
    const { probe } = suspicion.tick(suspicion.tickMs, interest)
    for (const name of probe) suspicion.answered(name)
    if (probe.length > 0) probes.push(probe)
  }
  return probes
}

test('a node that stalls right after probing reads its answers before it suspects anyone', () => {
  const suspicion = among(3)
  const tick = (ms) => suspicion.tick(ms, () => 'none')
  assert.deepEqual(tick(suspicion.tickMs).probe, ['n1', 'n2'])
  assert.deepEqual(tick(30_000).suspect, [])
  suspicion.answered('n1')
  assert.deepEqual(tick(suspicion.tickMs).suspect, ['n2'])
})

test('probes grow with log n, also when every node holds keys', () => {
  const most = (size, interest) =>
    Math.max(...rounds(among(size), 5, () => interest).map(({ length }) => length))
  assert.deepEqual([most(10, 'none'), most(200, 'none'), most(2000, 'none')], [8, 9, 12])
  assert.ok(most(2000, 'keys') <= 12 + 24)
})

test('holders of keys take turns when there are too many for one round', () => {
  assert.equal(new Set(rounds(among(200), 9, () => 'keys').flat()).size, 199)
})

test.run()
