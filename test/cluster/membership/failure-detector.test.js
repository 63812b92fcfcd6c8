import assert from 'node:assert/strict'
import { test } from 'uvu'
import { FailureDetector } from '../../../dist/cluster/membership/failure-detector.js'

function detectorFor(size) {
  const detector = new FailureDetector('own')
  for (let number = 1; number < size; number++) detector.add(`n${number}`)
  return detector
}

/** The probes of each second, all of which are answered. */
function periods(detector, seconds, interest) {
  const probes = []
  while (probes.length < seconds) {
    const { probe } = detector.poll(detector.pollMs, interest)
    for (const name of probe) detector.acked(name)
    if (probe.length > 0) probes.push(probe)
  }
  return probes
}

test('a node that stalls right after probing reads its acks before it suspects anyone', () => {
  const detector = detectorFor(3)
  const poll = (ms) => detector.poll(ms, () => 'none')
  assert.deepEqual(poll(detector.pollMs).probe, ['n1', 'n2'])
  assert.deepEqual(poll(30_000).suspect, [])
  detector.acked('n1')
  assert.deepEqual(poll(detector.pollMs).suspect, ['n2'])
})

test('probes grow with log n, also when every peer has registrations', () => {
  const most = (size, interest) =>
    Math.max(...periods(detectorFor(size), 5, () => interest).map(({ length }) => length))
  assert.deepEqual([most(10, 'none'), most(200, 'none'), most(2000, 'none')], [8, 9, 12])
  assert.ok(most(2000, 'registrations') <= 12 + 24)
})

test('peers with registrations are probed round-robin when one period cannot cover them', () => {
  assert.equal(new Set(periods(detectorFor(200), 9, () => 'registrations').flat()).size, 199)
})

test.run()
