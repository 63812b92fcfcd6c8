// The route: the tab, filters and process that the page shows. It is all in the URL's fragment,
// so Back and reloading work.

import type { AnswersOf } from './protocol.js'

export type Route = Readonly<Record<string, string | undefined>>
export type Answers = AnswersOf<string>

const TIMEOUT_MS = 15_000

export function currentRoute(): Route {
  return Object.fromEntries(new URLSearchParams(location.hash.slice(1)))
}

function queryOf(fields: Route): URLSearchParams {
  const given = Object.entries(fields).filter((entry): entry is [string, string] => !!entry[1])
  return new URLSearchParams(given)
}

export function linkTo(route: Route): string {
  return `#${queryOf(route)}`
}

/** A link to the current route, with these changes. */
export function linkWith(changes: Route): string {
  return linkTo({ ...currentRoute(), ...changes })
}

export async function ask<K extends keyof Answers>(path: K, fields: Route): Promise<Answers[K]> {
  const token = new URLSearchParams(location.search).get('token') ?? ''
  const signal = AbortSignal.timeout(TIMEOUT_MS)
  const response = await fetch(`/api/${path}?${queryOf({ ...fields, token })}`, { signal })
  if (!response.ok) throw new Error(await response.text())
  return response.json()
}
