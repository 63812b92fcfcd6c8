// The observer's web server. Other users of the machine and other sites in the browser can reach
// loopback too, so every request for cluster data needs the token, and a request under any other
// host name, as after DNS rebinding, is refused.

import { createHash, randomBytes, timingSafeEqual } from 'node:crypto'
import { readdir, readFile } from 'node:fs/promises'
import { createServer, type IncomingMessage } from 'node:http'
import { extname } from 'node:path'
import type { Runtime } from '../../actor/runtime.js'
import { type ErrorCode, printable, type RookeryError } from '../../env/errors.js'
import { closeServer, listenOn } from '../http-server.js'
import { createApi } from './api.js'

const HOST = '127.0.0.1'
/** Any port is accepted, since an SSH tunnel may forward from another one. */
const OWN_HOST = /^(127\.0\.0\.1|localhost|\[::1\])(:\d+)?$/i
const PAGE = '/cli/observe/page'
/** What the page imports from outside its folder. */
const SHARED_MODULES = ['/cli/figures.js', '/inspection/report.js']
const TYPES: Record<string, string> = {
  '.html': 'text/html',
  '.css': 'text/css',
  '.js': 'text/javascript',
  '.svg': 'image/svg+xml',
}
const HEADERS = {
  'content-security-policy':
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; " +
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
  'cache-control': 'no-store',
  'referrer-policy': 'no-referrer',
  'x-content-type-options': 'nosniff',
}
const STATUSES: Partial<Record<ErrorCode, number>> = {
  badArgument: 400,
  notFound: 404,
  noproc: 404,
}

type Reply = readonly [status: number, type: string, body: string]

export async function startObserver(
  runtime: Runtime,
  port: number,
): Promise<{ url: string; close(): Promise<void> }> {
  const token = randomBytes(24).toString('base64url')
  const files = await readPage()
  const api = createApi(runtime)

  async function reply({ method, headers, url = '/' }: IncomingMessage): Promise<Reply> {
    if (!OWN_HOST.test(headers.host ?? '')) return [403, 'text/plain', `Use ${HOST}.`]
    if (method !== 'GET') return [405, 'text/plain', 'The observer is read-only.']
    if (!url.startsWith('/')) return [400, 'text/plain', 'A path begins with a slash.']
    const { pathname, searchParams } = new URL(`http://${HOST}${url}`)
    const asset = pathname.endsWith('.html') ? undefined : files.get(pathname)
    if (asset !== undefined) return asset
    if (!timingSafeEqual(digest(searchParams.get('token') ?? ''), digest(token))) {
      return [403, 'text/plain', 'This needs the token in the URL that `rookery observe` printed.']
    }
    if (pathname === '/') return files.get(`${PAGE}/index.html`) as Reply
    const answer = await api(pathname, searchParams)
    if (answer === undefined) return [404, 'text/plain', 'There is no such page.']
    return [200, 'application/json', JSON.stringify(answer, escapeControls)]
  }

  const server = createServer(async (request, response) => {
    const [status, type, body] = await reply(request).catch(errorReply)
    response.writeHead(status, { ...HEADERS, 'content-type': `${type}; charset=utf-8` }).end(body)
  })
  const address = await listenOn(server, { host: HOST, port })
  return { url: `http://${HOST}:${address.port}/?token=${token}`, close: () => closeServer(server) }
}

function errorReply({ code, message }: RookeryError): Reply {
  return [STATUSES[code] ?? 502, 'text/plain', printable(message)]
}

/** A control character would be invisible on the page, or reverse the direction of the text. */
function escapeControls(_key: string, value: unknown): unknown {
  return typeof value === 'string' ? printable(value) : value
}

function digest(text: string): Buffer {
  return createHash('sha256').update(text).digest()
}

/** The page's files by their URL paths, which are their paths in dist/. No other file is served. */
async function readPage(): Promise<Map<string, Reply>> {
  const dist = new URL('../..', import.meta.url)
  const names = await readdir(new URL(`.${PAGE}`, dist))
  const files = new Map<string, Reply>()
  for (const path of [...SHARED_MODULES, ...names.map((name) => `${PAGE}/${name}`)]) {
    const type = TYPES[extname(path)]
    if (type === undefined) continue
    files.set(path, [200, type, await readFile(new URL(`.${path}`, dist), 'utf8')])
  }
  return files
}
