import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { rounds } from "../../test/support/build.ts";
import { tempDir } from "../../test/support/process.ts";
import { withUsage } from "./usage.ts";

/** A fleet behind one gateway, told apart by user name, with state of its own. Each `probe` runs the whole job on it, a minute later by its clock. */
export function listedFleet(port: number, size: number, extraEnv: NodeJS.ProcessEnv = {}) {
  const cwd = tempDir();
  const lines = Array.from({ length: size }, (_, index) => `user-${index}:secret@127.0.0.1:${port}\n`);
  writeFileSync(join(cwd, "proxies.txt"), lines.join(""));
  let minutes = 0;
  return {
    async probe(...flags: string[]) {
      const args = ["probe", "proxies.txt", "--json", ...flags];
      const start = await withUsage((env) => rounds(["probe", "--help"], { env }));
      const later = join(cwd, "later.cjs");
      writeFileSync(later, `const { now } = Date; Date.now = () => now() + ${minutes++ * 60_000};`);
      const { outcome, ...usage } = await withUsage(({ NODE_OPTIONS }) =>
        rounds(args, { cwd, env: { ...extraEnv, NODE_OPTIONS: `${NODE_OPTIONS} --require ${JSON.stringify(later)}` } }),
      );
      assert.equal(outcome.code, 0, outcome.stderr);
      const { probed, proxies } = outcome.json;
      assert.deepEqual(
        [probed, proxies.find((proxy) => !proxy.healthy || proxy.consecutiveFailures)],
        [size, undefined],
      );
      const latencies: number[] = proxies.map(({ latencyMillis }) => latencyMillis);
      // Less what it takes to start the process and load the command.
      return { ...usage, cpuMillis: usage.cpuMillis - start.cpuMillis, latencies };
    },
  };
}
