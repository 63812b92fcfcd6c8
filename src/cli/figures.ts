// Formats numbers for the terminal and for the observer's page.

const whole = new Intl.NumberFormat('en', { maximumFractionDigits: 0 })
const rounded = new Intl.NumberFormat('en', { maximumSignificantDigits: 3 })
const SPANS = [
  ['d', 86_400_000],
  ['h', 3_600_000],
  ['min', 60_000],
] as const

export function count(value: number): string {
  return whole.format(value)
}

export function percent(part: number): string {
  return `${rounded.format(part * 100)}%`
}

export function bytes(value: number): string {
  const mebibytes = value / 2 ** 20
  return mebibytes < 1000 ? `${count(mebibytes)} MiB` : `${rounded.format(mebibytes / 1024)} GiB`
}

export function duration(ms: number): string {
  const [unit, size] = SPANS.find(([, span]) => ms >= 2 * span) ?? ['s', 1000]
  return `${Math.max(0, Math.floor(ms / size))} ${unit}`
}

export function progress(copy: { ranges: number; done: number; keys: number }): string {
  return `${copy.done} of ${copy.ranges} ranges, ${count(copy.keys)} keys`
}
