import { test } from 'uvu'
import { onEtcd } from '../support/on-etcd.js'
import { visibilitySuite } from '../support/visibility-suite.js'

visibilitySuite(test, await onEtcd(test))

test.run()
