import module from "node:module";
import manifest from "../package.json" with { type: "json" };

if (process.argv[2] === "--version") console.log(manifest.version);
else {
  // From Node 22 on, what this start compiles is kept for the next. It covers only what is loaded afterwards.
  (module as { enableCompileCache?: () => unknown }).enableCompileCache?.();
  await import("./main.js");
}
