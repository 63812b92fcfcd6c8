import { test } from 'uvu'
import { idsSuite } from '../support/ids-suite.js'
import { onEtcd } from '../support/on-etcd.js'

idsSuite(test, await onEtcd(test))

test.run()
