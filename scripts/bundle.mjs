import { readdirSync, existsSync } from "node:fs";
import { readFile, rm } from "node:fs/promises";
import { isBuiltin } from "node:module";
import { join, relative } from "node:path";
import { build } from "esbuild";

export const ROOT = join(import.meta.dirname, "..");

const entryOf = (name) => (name === "web" ? "server/lambda.ts" : `functions/${name}/handler.ts`);

export const functionNames = () =>
  [...readdirSync(join(ROOT, "functions")), "web"].filter((name) => existsSync(join(ROOT, entryOf(name))));

/** `import css from "./page.css?raw"` gives a file's text, as it does under vitest. */
const rawImports = {
  name: "raw-imports",
  setup(bundler) {
    bundler.onLoad({ filter: /\.(css|js|html|svg|yaml)$/ }, async ({ path, suffix }) =>
      suffix === "?raw" ? { contents: await readFile(path), loader: "text" } : undefined,
    );
  },
};

/** To import a Node module is to run all its lazy getters: node:http alone then loads undici. require() runs none. */
const requiredBuiltins = {
  name: "required-builtins",
  setup(bundler) {
    bundler.onResolve({ filter: /^[\w:/]+$/, namespace: "file" }, ({ path, kind }) =>
      kind === "import-statement" && isBuiltin(path) ? { path, namespace: "builtin" } : undefined,
    );
    bundler.onLoad({ filter: /./, namespace: "builtin" }, ({ path }) => ({
      contents: `module.exports = require("${path}");`,
    }));
  },
};

/** The Kubernetes client's kubeconfig reader imports every generated API class, and the package does not mark them pure. */
const pureKubernetesModels = {
  name: "pure-kubernetes-models",
  setup(bundler) {
    bundler.onResolve({ filter: /^\..*\.js$/ }, ({ path, resolveDir }) =>
      join(resolveDir, path).includes("/client-node/dist/gen/")
        ? { path: join(resolveDir, path), sideEffects: false }
        : undefined,
    );
  },
};

const PLUGINS = [rawImports, requiredBuiltins, pureKubernetesModels];

/** Chunks are cut by which entries reach a file, so every entry is made to reach all of cli/core.ts. */
const sharedCore = {
  name: "shared-core",
  setup(bundler) {
    const core = `import ${JSON.stringify(join(ROOT, "cli/core.ts"))};`;
    bundler.onLoad({ filter: /[\\/]cli[\\/](main|parse-list|commands[\\/][\w-]+)\.ts$/ }, async ({ path }) => ({
      contents: core + (await readFile(path, "utf8")),
      loader: "ts",
    }));
    bundler.onResolve({ filter: /^\..*\.ts$/ }, ({ path, kind, resolveDir }) =>
      kind === "dynamic-import" ? { path: relative(ROOT, join(resolveDir, path)), namespace: "entry" } : undefined,
    );
    bundler.onLoad({ filter: /./, namespace: "entry" }, ({ path }) => ({
      contents: `${core} export * from ${JSON.stringify(join(ROOT, path))};`,
      resolveDir: ROOT,
    }));
  },
};

/** Bundled CommonJS packages still call require() for Node's own modules. */
const REQUIRE =
  'import{createRequire as __createRequire}from"node:module";const require=__createRequire(import.meta.url);';

const SHEBANG = "#!/usr/bin/env node";

const COMMON = {
  absWorkingDir: ROOT,
  bundle: true,
  platform: "node",
  format: "esm",
  target: "node20.19",
  logLevel: "warning",
};

async function bundle(outdir, options) {
  await rm(outdir, { recursive: true, force: true });
  return build({
    ...COMMON,
    outdir,
    // What is imported dynamically stays in a file of its own, and costs nothing until then.
    splitting: true,
    // The AWS SDK's ES modules can be tree-shaken; its CommonJS files cannot.
    mainFields: ["module", "main"],
    banner: { js: REQUIRE },
    plugins: PLUGINS,
    // node-fetch, under the Kubernetes client, carries this 300 KB stand-in for a Node with no URL class.
    alias: { "whatwg-url": "node:url" },
    metafile: true,
    ...options,
  });
}

/** Writes rounds.js and its chunks. libsql is native, so it stays a dependency. */
export async function bundleCli(outdir) {
  const built = await bundle(outdir, {
    entryPoints: ["cli/main.ts", "cli/parse-list.ts"],
    plugins: [...PLUGINS, sharedCore],
    external: ["libsql"],
  });
  // It is built apart, so that nothing is loaded ahead of it.
  await build({ ...COMMON, outdir, entryPoints: ["cli/rounds.ts"], external: ["./main.js"], banner: { js: SHEBANG } });
  return built;
}

/** Writes handler.mjs and its chunks. */
export const bundleFunction = (name, outdir) =>
  bundle(outdir, {
    entryPoints: { handler: entryOf(name) },
    outExtension: { ".js": ".mjs" },
    external: ["libsql"],
    minify: true,
    // Errors are told apart by their class names, in logs and by Lambda.
    keepNames: true,
  });
