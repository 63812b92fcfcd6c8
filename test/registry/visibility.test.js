import { test } from 'uvu'
import { onCluster } from '../support/on-cluster.js'
import { visibilitySuite } from '../support/visibility-suite.js'

visibilitySuite(test, onCluster)

test.run()
