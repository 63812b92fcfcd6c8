import assert from 'node:assert/strict'
import { test } from 'uvu'
import { withExampleCluster } from '../support/example-cluster.js'
import { reaching } from '../support/inspection.js'
import { withPage } from '../support/real/browser.js'
import { withObserver } from '../support/real/observer.js'
import { withRealCluster } from '../support/real/real-cluster.js'
import { until } from '../support/until.js'

const observing = (options, body) =>
  withObserver(options, (url, program) => withPage(url, (page) => body(page, program)))

test('on the example cluster, the page shows a flooded mailbox and a killed node as they happen', () =>
  withExampleCluster(({ env, floodB, killC }) =>
    observing({ env }, async (page) => {
      await page.sees(/3 of 3 nodes up.*nothing is wrong/, 'header')
      await page.sees('scheduler', 'td')
      assert.equal(await page.locator('.graph line:not(.broken)').count(), 3)
      floodB()
      await page.sees(/'slowpoke' on b is flooded/, '.problem')
      await page.sees(/Queued messages(49|50),\d{3}/, '.chart')
      killC()
      await page.sees(/c \(.*\) is down/, '.problem')
      await page.sees('c: down', '.graph .down')
      assert.equal(await page.locator('.graph .broken').count(), 2)
      await page.keep('overview')
      await page.follow('Show it')
      await page.sees(/slowpoke.*flooded/, 'tbody tr:first-child')
      await page.sees(/Waits for.*the end of a sleep/, 'aside')
      await page.keep('processes')
      await page.follow('Supervision')
      await page.follow('b')
      await page.sees(/slowpoke.*mailbox 49,9/, '.tree .tree .leaf')
      await page.emulateMedia({ colorScheme: 'dark' })
      await page.keep('supervision')
      await page.follow('Registry')
      await page.sees('chat sessions', 'td')
      await page.keep('registry')
    }),
  ))

test('processes are ranked by rate and filtered, the registry is searched, and Back works', () =>
  withRealCluster(async (real) => {
    const [one] = await real.cluster(1)
    await one.evaluate(({ node, registry }) => {
      const drain = async (self) => {
        for await (const _ of self);
      }
      for (let id = 0; id < 300; id++) {
        const body = (self) => {
          registry.reg(self, ['n', 'l', ['user', id]])
          return drain(self)
        }
        node.spawn(body, { label: `user ${id}` })
      }
      const busy = node.spawn(drain, { label: 'busy' })
      setInterval(() => node.send(busy, 1), 5)
    })
    await observing(reaching(real, one), async (page, program) => {
      await page.follow('Processes')
      await page.follow('By message rate')
      await page.sees('busy', 'tbody tr:first-child')
      await page.getByLabel('Filter by label').pressSequentially('USER 299', { delay: 150 })
      await page.sees('user 299', 'tbody tr:only-child')
      await page.follow('Registry')
      await page.sees('These are the first 200')
      await page.getByLabel('Search terms').fill('user 123')
      await page.sees("[ 'user', 123 ]", 'tbody tr:only-child')
      await page.goBack()
      await page.sees('user 299', 'tbody tr:only-child')
      assert.equal(await page.getByLabel('Filter by label').inputValue(), 'USER 299')
      await page.follow('Supervision')
      await page.follow('252 more')
      await page.sees('user 299', '.leaf')
      program.child.kill()
      await page.sees('rookery observe does not answer', 'header')
      await until(real, () => one.evaluate(({ node }) => node.runtime.tap === undefined))
    })
  }))

test('HTML and escapes in labels, keys, values and log lines are shown as text', () =>
  withRealCluster(async (real) => {
    const [one] = await real.cluster(1)
    const markup = '<img src=x onerror=alert(1)>'
    await one.evaluate(({ node, registry }, label) => {
      const body = (self) => {
        registry.reg(self, ['n', 'l', label], label)
        return self.sleep(600_000)
      }
      const pid = node.spawn(body, { label })
      for (let sent = 0; sent < 10_000; sent++) node.send(pid, { type: label })
      node.log.error({}, label)
    }, `${markup}\x1b[2J\u202e`)
    await observing(reaching(real, one), async (page) => {
      for (const [link, within] of [
        ['Overview', 'td'],
        ['Show it', 'dd'],
        ['Supervision', '.leaf'],
        ['Registry', 'td'],
      ]) {
        await page.follow(link)
        await page.sees(`${markup}\\`, within)
        assert.equal(await page.locator('img').count(), 0)
        assert.doesNotMatch(await page.locator('body').textContent(), /[^\P{Cc}\n]|\u202e/u)
      }
      const wrong = await page.goto(page.url().replace(/token=./, 'token=_!'))
      assert.equal(wrong.status(), 403)
      await page.sees('This needs the token')
    })
  }))

test('the KV ring and the operations are shown', () =>
  withRealCluster(async (real) => {
    const module = new URL('../support/apps/applications.js', import.meta.url)
    const nodes = await real.cluster(4, { module })
    await Promise.all(nodes.map((member) => member.evaluate(({ node, serve }) => serve(node))))
    await nodes[0].evaluate(({ node, work }) => work(node))
    await observing(reaching(real, nodes[0]), async (page) => {
      await page.follow('Operations')
      await page.sees(/primary/, 'tr')
      await page.sees(/transfer.*succeeded/, 'tr')
      await page.sees(/transfer.*failed.*<b>no funds/, 'tr')
      await page.keep('operations')
      await page.follow('KV ring')
      await page.sees(/n4serves\d\d(\.\d)?%/, 'tr')
      assert.equal(await page.locator('.ring path').count(), 4)
      await nodes[3].kill()
      await page.sees('n4', '.ring .absent')
      await page.sees(/Without n4, \d+% of the KV keys are a copy short/, '.problem')
      await page.keep('ring')
    })
  }))

test.run()
