// Node spends more time on finding and linking a module than on reading its code, and `rookery` is
// some two hundred modules. This runs after tsc, and merges those that dist/index.js imports at
// once into dist/core.js. Each is left as a re-export, so there is still one of each class.

import { readFile, rm } from 'node:fs/promises'
import { relative } from 'node:path'
import { build, rolldown } from 'rolldown'

const shared = { platform: 'node', external: /^[^./](?!:)/, treeshake: false }

const merged = new Set()
const followStaticImports = {
  name: 'follow-static-imports',
  resolveDynamicImport: () => false,
  moduleParsed: ({ id }) => void (id.startsWith('\0') || merged.add(id)),
}
const dryRun = await rolldown({
  ...shared,
  input: './dist/index.js',
  plugins: [followStaticImports],
})
await dryRun.generate()

/** A module that is loaded on demand stays where it is. */
const leaveDynamicImports = {
  name: 'leave-dynamic-imports',
  async resolveDynamicImport(specifier, importer) {
    const { id } = await this.resolve(specifier, importer)
    return { id, external: 'relative' }
  },
}

/** Hands tsc's source maps to rolldown, so that the map of dist/core.js leads to src/. */
const chainSourceMaps = {
  name: 'chain-source-maps',
  async load(id) {
    if (!merged.has(id)) return null
    const [code, map] = await Promise.all([readFile(id, 'utf8'), readFile(`${id}.map`, 'utf8')])
    // The module becomes a re-export, which this map does not describe.
    await rm(`${id}.map`)
    return { code, map }
  },
}

await build({
  ...shared,
  input: Object.fromEntries([...merged].map((id) => [relative('dist', id).slice(0, -3), id])),
  plugins: [leaveDynamicImports, chainSourceMaps],
  output: {
    dir: 'dist',
    chunkFileNames: '[name].js',
    minifyInternalExports: false,
    keepNames: true,
    sourcemap: true,
    sourcemapExcludeSources: true,
    codeSplitting: { groups: [{ name: 'core' }] },
  },
})
