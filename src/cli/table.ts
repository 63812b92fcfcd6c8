import { printable } from '../env/errors.js'

/** Lines with aligned columns. Control characters are escaped. */
export function table(rows: readonly (readonly string[])[]): string[] {
  const cells = rows.map((row) => row.map(printable))
  const widths: number[] = []
  for (const row of cells) {
    for (const [column, { length }] of row.entries()) {
      widths[column] = Math.max(widths[column] ?? 0, length)
    }
  }
  const pad = (cell: string, column: number): string => cell.padEnd(widths[column] as number)
  return cells.map((row) => row.map(pad).join('  ').trimEnd())
}
