import { test } from 'uvu'
import { duplicateKeyExperiment } from '../../support/apps/duplicate-keys.js'
import { withRealCluster } from '../../support/real/real-cluster.js'

test('no id repeats when an idle leader is killed, and the log check agrees', () =>
  withRealCluster(duplicateKeyExperiment))

test.run()
