// What following a large pool costs the real `rounds gateway`, beside a real `rounds serve` that probes it.
import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { startGatewayProcess } from "../test/e2e/gateway/start.ts";
import { builtCli, cleanEnv, rounds } from "../test/support/build.ts";
import { startProcess, tempDir } from "../test/support/process.ts";
import { childMegabytes, cpuMillis, megabytes } from "./gateway/process.ts";
import { download, startUpstream } from "./gateway/traffic.ts";
import { printTargets } from "./probe/usage.ts";

const LARGE = Number(process.env.PROXIES ?? 100_000);
const MINUTES = Number(process.env.MINUTES ?? 4);
const IDLE_MILLIS = 60_000;

const upstream = await startUpstream();

function fleetOf(size: number) {
  const cwd = tempDir();
  const list = (first: number) => {
    const line = (_, at) => `customer-${first + at}:password-${(first + at) * 7919}@127.0.0.1:${upstream.port}\n`;
    writeFileSync(join(cwd, "proxies.txt"), Array.from({ length: size }, line).join(""));
  };
  const proxies = {
    files: ["proxies.txt"],
    directCheck: false,
    healthCheck: { url: "http://target.test/", expectedBody: "pong" },
  };
  writeFileSync(join(cwd, "rounds.yaml"), JSON.stringify({ proxies }));
  list(0);
  return { cwd, list };
}

async function membersOf(port: number) {
  const text = await (await fetch(`http://127.0.0.1:${port}/metrics`)).text();
  return Number(/upstreams\{state="ready"\} (\d+)/.exec(text)![1]);
}

/** From its first verdicts on, with traffic, and with a change to its list half-way. */
async function whileProbed() {
  const { cwd, list } = fleetOf(LARGE);
  const [preload, report] = [join(cwd, "pauses.cjs"), join(cwd, "pauses.txt")];
  // The longest time for which its event loop did not turn, in each second since it began to listen.
  const script = `process.on("SIGUSR2", () => {
    const delay = require("perf_hooks").monitorEventLoopDelay({ resolution: 1 });
    delay.enable();
    setInterval(() => (require("fs").appendFileSync(${JSON.stringify(report)}, delay.max / 1e6 + " "), delay.reset()), 1000).unref();
  })`;
  writeFileSync(preload, script);
  const gateway = await startGatewayProcess(cwd, { NODE_OPTIONS: `--require ${JSON.stringify(preload)}` });
  process.kill(gateway.pid, "SIGUSR2");
  const serve = await startProcess(process.execPath, [await builtCli(), "serve", "--port", "0"], {
    cwd,
    env: cleanEnv(),
    ready: (output) => output.includes("Dashboard:"),
  });
  // A process of its own parses the list, and shares the pages of Node itself.
  let withParser = 0;
  const watch = setInterval(
    () => (withParser = Math.max(withParser, megabytes(gateway.pid) + childMegabytes(gateway.pid))),
    50,
  );
  try {
    for (let second = 0; second < MINUTES * 60; second++) {
      if (second === MINUTES * 30) list(LARGE / 20);
      if ((await membersOf(gateway.port)) > 0)
        for (let turn = 0; turn < 10; turn++) (await download(gateway.port, 4)).end();
      if (process.env.VERBOSE && second % 10 === 0)
        console.log(second, await membersOf(gateway.port), megabytes(gateway.pid));
      await sleep(1000);
    }
    assert.ok((await membersOf(gateway.port)) >= 0.95 * LARGE, gateway.output());
    const pauses = readFileSync(report, "utf8").trim().split(" ").map(Number);
    console.log(
      `Longest pauses, in ms: ${pauses
        .toSorted((a, b) => b - a)
        .slice(0, 10)
        .map(Math.round)
        .join(", ")}`,
    );
    if (process.env.VERBOSE) console.log(pauses.map(Math.round).join(" "), gateway.output());
    console.log(`Peak MB with the process that parses its list: ${Math.round(withParser)}`);
    return { pause: Math.max(...pauses), peak: megabytes(gateway.pid, "VmHWM") };
  } finally {
    clearInterval(watch);
    await Promise.all([serve.stop(), gateway.stop()]);
  }
}

async function idlePercent(size: number) {
  const { cwd } = fleetOf(size);
  await rounds(["probe"], { cwd });
  const gateway = await startGatewayProcess(cwd);
  try {
    assert.equal(await membersOf(gateway.port), size);
    await sleep(10_000);
    const before = cpuMillis(gateway.pid);
    await sleep(IDLE_MILLIS);
    return (100 * (cpuMillis(gateway.pid) - before)) / IDLE_MILLIS;
  } finally {
    await gateway.stop();
  }
}

try {
  const { pause, peak } = await whileProbed();
  printTargets([
    [`longest pause with ${LARGE} proxies, ms`, pause, 50],
    [`peak MB with ${LARGE} proxies`, peak, 250],
    ["% of a core with 10,000 and no change", await idlePercent(10_000), 1],
  ]);
} finally {
  upstream.stop();
}
