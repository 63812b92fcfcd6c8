import { test } from 'uvu'
import { onEtcd } from '../../support/real/on-etcd.js'
import { idsSuite } from '../../support/suites/ids.js'

idsSuite(test, await onEtcd(test))

test.run()
