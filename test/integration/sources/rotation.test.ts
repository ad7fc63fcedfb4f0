import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it, onTestFinished } from "vitest";
import { parseConfig } from "../../../functions/jobs.ts";
import { probeProxies } from "../../../functions/probe-proxies/job.ts";
import { systemClock } from "../../../lib/clock.ts";
import { perform } from "../../../lib/runtime/perform.ts";
import { childController } from "../../../lib/signals.ts";
import { tempDir } from "../../support/process.ts";
import { forThisTest } from "../../support/prober-rig.ts";
import { newStore } from "../../support/seed.ts";
import { startTarget } from "../../support/target.ts";

it("uses a rotated password and header in the next run of one process", async () => {
  // It answers as a proxy would.
  const server = await forThisTest(startTarget());
  const [directory, store] = [tempDir(), newStore()];
  onTestFinished(() => store.close());
  writeFileSync(join(directory, "list.txt"), `127.0.0.1:${server.port}`);
  const proxies = {
    sources: [{ name: "a", file: "list.txt", credentials: { username: "me", password: { file: "key" } } }],
    healthCheck: { url: server.url, expectedBody: "pong", headers: { "X-Key": { file: "key" } } },
  };
  const config = parseConfig({ proxies }, directory);
  const host = {
    config,
    store,
    clock: systemClock,
    signal: childController().signal,
    scheduled: false,
    inLambda: false,
  };

  for (const key of ["first", "second"]) {
    writeFileSync(join(directory, "key"), key);
    expect((await perform(probeProxies, host, { all: true })).faults).toEqual([]);
    expect(server.requests.at(-1).headers).toMatchObject({
      "x-key": key,
      "proxy-authorization": `Basic ${btoa(`me:${key}`)}`,
    });
  }
});
