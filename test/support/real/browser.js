// The observer's page in Chromium, which is looked for in CHROMIUM and then on PATH.

import assert from 'node:assert/strict'
import { existsSync } from 'node:fs'
import { delimiter, join } from 'node:path'
import { chromium } from 'playwright-core'

function findChromium() {
  const names = ['chromium', 'chromium-browser', 'google-chrome']
  const paths = process.env.PATH.split(delimiter).flatMap((folder) =>
    names.map((name) => join(folder, name)),
  )
  return (
    process.env.CHROMIUM ??
    paths.find(existsSync) ??
    assert.fail('install Chromium, or set CHROMIUM')
  )
}

/**
 * Runs `body(page)`, and fails if the page throws, breaks its content policy or asks another host.
 * With SCREENSHOTS set to a folder, `page.keep(name)` saves what it shows there.
 */
export async function withPage(url, body) {
  const args = ['--disable-gpu', '--disable-quic']
  const browser = await chromium.launch({ executablePath: findChromium(), args })
  try {
    const page = await browser.newPage({ viewport: { width: 1200, height: 760 } })
    const faults = []
    page.on('pageerror', (error) => faults.push(error.message))
    page.on('console', (line) => /Content Security/i.test(line.text()) && faults.push(line.text()))
    page.on('request', (request) => {
      if (new URL(request.url()).origin !== new URL(url).origin) faults.push(request.url())
    })
    page.sees = (text, within = 'body') =>
      page.locator(within).filter({ hasText: text }).first().waitFor()
    page.follow = (name) => page.getByRole('link', { name, exact: true }).first().click()
    page.keep = (name) =>
      process.env.SCREENSHOTS &&
      page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}.png`) })
    await page.goto(url)
    await body(page).catch(async (error) => {
      console.error('%s', await page.locator('body').innerText(), faults)
      throw error
    })
    assert.deepEqual(faults, [])
  } finally {
    await browser.close()
  }
}
