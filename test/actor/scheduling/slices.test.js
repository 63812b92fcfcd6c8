import { simulate } from 'rookery/testing'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { forEach, inSlices } from '../../../dist/actor/scheduling/slices.js'
import { rejection } from '../../support/on-node.js'
import { tickCounter } from '../../support/ticks.js'

test('many long jobs together take no more of a tick than one does', () =>
  simulate({ seed: 1 }, async (sim) => {
    const node = await sim.startNode()
    const steps = tickCounter(node)
    const job = () =>
      inSlices(
        node.runtime,
        forEach(new Array(5000), () => steps.count()),
      )
    await Promise.all(Array.from({ length: 20 }, job))
    assert.is(steps.total, 100_000)
    assert.ok(steps.most < 2000, `${steps.most} steps in one tick`)
  }))

test('a job settles with what its steps return or throw', () =>
  simulate({ seed: 1 }, async (sim) => {
    const { runtime } = await sim.startNode()
    function* steps(finish) {
      yield* forEach(new Array(2000), () => {})
      return finish()
    }
    assert.is(
      await inSlices(
        runtime,
        steps(() => 7),
      ),
      7,
    )
    const error = await rejection(
      inSlices(
        runtime,
        steps(() => assert.unreachable('broken')),
      ),
    )
    assert.is(error.message, 'broken')
  }))

test.run()
