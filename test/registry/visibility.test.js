import { test } from 'uvu'
import { onCluster } from '../support/on-cluster.js'
import { visibilitySuite } from '../support/suites/visibility.js'

visibilitySuite(test, onCluster)

test.run()
