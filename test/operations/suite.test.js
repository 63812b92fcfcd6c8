import { test } from 'uvu'
import { onCluster } from '../support/on-cluster.js'
import { operationsSuite } from '../support/operations-suite.js'

operationsSuite(test, onCluster)

test.run()
