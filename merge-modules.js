// Node spends more time on finding and linking a module than on reading its code, and `rookery` is
// some two hundred modules. This runs after tsc, and merges those that dist/index.js imports at
// once into dist/core.js. Each is left as a re-export, so there is still one of each class.

import { relative } from 'node:path'
import { build, rolldown } from 'rolldown'

const shared = { platform: 'node', external: /^[^./](?!:)/, treeshake: false }

const merged = new Set()
const followStaticImports = {
  name: 'follow-static-imports',
  resolveDynamicImport: () => false,
  moduleParsed: ({ id }) => void (id.startsWith('\0') || merged.add(id)),
}
const trial = await rolldown({
  ...shared,
  input: './dist/index.js',
  plugins: [followStaticImports],
})
await trial.generate()

/** A module that is loaded on demand stays where it is. */
const leaveDynamicImports = {
  name: 'leave-dynamic-imports',
  async resolveDynamicImport(specifier, importer) {
    const { id } = await this.resolve(specifier, importer)
    return { id, external: 'relative' }
  },
}

await build({
  ...shared,
  input: Object.fromEntries([...merged].map((id) => [relative('dist', id).slice(0, -3), id])),
  plugins: [leaveDynamicImports],
  output: {
    dir: 'dist',
    chunkFileNames: '[name].js',
    minifyInternalExports: false,
    keepNames: true,
    codeSplitting: { groups: [{ name: 'core' }] },
  },
})
