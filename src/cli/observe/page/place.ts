// Where on the page the user is. It is all in the URL's fragment, so Back and reloading work.

import type { ViewsOf } from './protocol.js'

export type Place = Readonly<Record<string, string | undefined>>
export type Answers = ViewsOf<string>

const TIMEOUT_MS = 15_000

export function currentPlace(): Place {
  return Object.fromEntries(new URLSearchParams(location.hash.slice(1)))
}

function queryOf(fields: Place): URLSearchParams {
  const given = Object.entries(fields).filter((entry): entry is [string, string] => !!entry[1])
  return new URLSearchParams(given)
}

export function linkTo(place: Place): string {
  return `#${queryOf(place)}`
}

/** A link to where the user is, with these changes. */
export function linkWith(changes: Place): string {
  return linkTo({ ...currentPlace(), ...changes })
}

export async function ask<K extends keyof Answers>(view: K, fields: Place): Promise<Answers[K]> {
  const token = new URLSearchParams(location.search).get('token') ?? ''
  const signal = AbortSignal.timeout(TIMEOUT_MS)
  const response = await fetch(`/api/${view}?${queryOf({ ...fields, token })}`, { signal })
  if (!response.ok) throw new Error(await response.text())
  return response.json()
}
