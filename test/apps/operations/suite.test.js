import { test } from 'uvu'
import { onCluster } from '../../support/on-cluster.js'
import { operationsSuite } from '../../support/suites/operations.js'

operationsSuite(test, onCluster)

test.run()
