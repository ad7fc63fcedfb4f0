import { existsSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, it } from "vitest";
import { builtCli, cleanEnv, rounds } from "../../support/build.ts";
import { deadEndpoint, scripts, startScriptedProxy } from "../../support/faulty-proxies.ts";
import { runProcess, tempDir } from "../../support/process.ts";
import { startTarget } from "../../support/target.ts";

let target, good, dead;
beforeAll(async () => {
  [target, good, dead] = await Promise.all([startTarget(), startScriptedProxy(scripts.forward()), deadEndpoint()]);
});
afterAll(() => Promise.all([target.stop(), good.stop()]));

function folderWith(files: Record<string, string>) {
  const cwd = tempDir();
  for (const [name, text] of Object.entries(files)) writeFileSync(join(cwd, name), text);
  const probe = (...args) => rounds(["probe", "--url", target.url, "--timeout", "30s", ...args], { cwd });
  return { cwd, probe, run: (...args) => rounds(args, { cwd }) };
}
const twoProxies = () => ({ "list.txt": `127.0.0.1:${dead.port}:me:hunter2\n127.0.0.1:${good.port}\n` });

it("reports each proxy in the order of the list, exits 0 over a dead one, and remembers them", async () => {
  const { probe, run } = folderWith(twoProxies());
  const first = await probe("list.txt", "--json", "--interval", "1h");
  expect(first).toMatchObject({
    code: 0,
    stderr: expect.stringMatching(/^State: .*state\.db\n$/),
  });
  expect(first.json).toMatchObject({
    probed: 2,
    errors: [],
    proxies: [
      {
        endpoint: `http://127.0.0.1:${dead.port}`,
        healthy: false,
        reason: "Unreachable",
        latencyMillis: null,
        consecutiveFailures: 1,
      },
      { healthy: true, reason: "ProbeSucceeded", latencyMillis: expect.any(Number), lastError: null },
    ],
  });
  expect(first.stdout).not.toContain("hunter2");
  expect((await run("proxies", "--json")).json.proxies).toMatchObject(first.json.proxies);
  expect((await run("proxies", "--healthy", "--format", "urls")).stdout).toBe(`${good.url}\n`);
  const second = await probe("list.txt", "--interval", "1h");
  expect(second.stdout).toMatch(
    /unhealthy.*Unreachable.*\n.*healthy +\d+ ms[^]*2 proxies: 1 healthy, 1 unhealthy; 0 probes made/,
  );
  expect(second.stderr).toContain("--all");
});

it("sees with --all that a healthy proxy has begun to serve a page of its own", async () => {
  const proxy = await startScriptedProxy(scripts.forward(), { scriptsDecoys: true });
  const { probe } = folderWith({ "list.txt": proxy.url });
  const verdict = async () => (await probe("list.txt", "--all", "--json", "--interval", "24h")).json.proxies[0];
  expect(await verdict()).toMatchObject({ healthy: true, consecutiveFailures: 0 });
  proxy.script = scripts.billingPage;
  expect(await verdict()).toMatchObject({ consecutiveFailures: 1, lastError: expect.stringMatching(/relays nothing/) });
  await proxy.stop();
});

it("names a bad line without its password, probes the rest and exits 1", async () => {
  const { probe } = folderWith({ "list.txt": `me:hunter2@127.0.0.1\n127.0.0.1:${good.port}\n` });
  const { code, json, stdout, stderr } = await probe("list.txt", "absent.txt", "--json");
  expect(code).toBe(1);
  expect(json).toMatchObject({
    probed: 1,
    errors: [expect.stringMatching(/^list\.txt:1: /), expect.stringMatching(/^absent\.txt: /)],
  });
  expect(stdout + stderr).not.toContain("hunter2");
});

it("keeps each file as a fleet of its own, known by its path as written or by --fleet", async () => {
  const line = `127.0.0.1:${good.port}\n`;
  const { cwd, probe, run } = folderWith({ "a.txt": line, "b.txt": line });
  symlinkSync(join(cwd, "a.txt"), join(cwd, "link.txt"));
  const probed = async (...args) => (await probe(...args, "--interval", "1h", "--json")).json.probed;
  expect([await probed("a.txt", "b.txt"), await probed("./a.txt"), await probed("link.txt")]).toEqual([2, 0, 1]);
  expect([
    await probed("a.txt", "--fleet", "=eu\u001b[31m"),
    await probed("b.txt", "--fleet", "=eu\u001b[31m"),
  ]).toEqual([1, 0]);
  const [table, csv] = [await run("proxies"), await run("proxies", "--format", "csv")];
  expect(csv.stdout).toContain(",'=eu\\u001b[31m,");
  expect(table.stdout).toContain("=eu\\u001b[31m");
});

it("reads standard input, and a dry run leaves nothing behind", async () => {
  const cwd = tempDir();
  const { json } = await rounds(["probe", "-", "--url", target.url, "--dry-run", "--json"], { cwd, stdin: good.url });
  expect(json.proxies).toMatchObject([{ healthy: true, fleet: "stdin" }]);
  expect(existsSync(join(cwd, ".rounds"))).toBe(false);
});

it("takes its lists and checks from the config, and lets a flag beat it", async () => {
  const config = `proxies:\n  files: [list.txt]\n  healthCheck: { url: "${target.origin}/status/503", timeoutSeconds: 30 }\n`;
  const { cwd } = folderWith({ "list.txt": good.url, "rounds.yaml": config });
  const proxyWith = async (...args) =>
    (await rounds(["probe", "--config", join(cwd, "rounds.yaml"), "--json", ...args])).json.proxies[0];
  expect([await proxyWith(), await proxyWith("--expect-status", "503")]).toMatchObject([
    { healthy: null, heldFor: target.origin, lastError: expect.stringContaining("got status 503") },
    { reason: "ProbeSucceeded" },
  ]);
});

it("keeps a list from the command line out of the config's named fleet", async () => {
  const config = "proxies: { files: [a.txt], fleet: prod }";
  const { probe, run } = folderWith({ "a.txt": good.url, "b.txt": `127.0.0.1:${dead.port}`, "rounds.yaml": config });
  await probe();
  await probe("b.txt");
  expect((await run("proxies", "--json")).json.proxies.map(({ fleet }) => fleet)).toEqual([
    expect.stringMatching(/b\.txt$/),
    "prod",
  ]);
});

it("probes every pipe that it is given, and survives a reader that leaves early", async () => {
  const rounds = `"$0" "$1" probe --url ${target.url} <(echo ${good.url}) <(echo 127.0.0.1:${dead.port})`;
  const script = `${rounds} 2>&1 | true; "$0" "$1" proxies --json`;
  const { stdout } = await runProcess("bash", ["-c", script, process.execPath, await builtCli()], {
    cwd: tempDir(),
    env: cleanEnv(),
  });
  expect(JSON.parse(stdout).proxies).toHaveLength(2);
});

it("keeps probing with --for, and tells of a flip as it happens", async () => {
  // A refused login is not tried again, so each probe is one connection.
  const refuse = scripts.answer("HTTP/1.1 407 Proxy Authentication Required\r\n\r\n");
  const failing = await startScriptedProxy((socket, request) =>
    (failing.connections === 1 ? scripts.forward() : refuse)(socket, request),
  );
  const { probe } = folderWith({ "list.txt": failing.url });
  const { json, stderr } = await probe("list.txt", "--for", "8s", "--interval", "200ms", "--json");
  await failing.stop();
  expect(json).toMatchObject({ probed: failing.connections, proxies: [{ healthy: false }] });
  expect(stderr).toMatch(/127\.0\.0\.1:\d+ is unhealthy: /);
});

it.each([
  [[], /no list file was given, and there is no kubeconfig/],
  [["list.txt"], /no URL to probe/],
  [["list.txt", "--url", "ftp://me:hunter2@x"], /^error: option '--url <url>' is invalid: write a URL/],
  [["list.txt", "--interval", "60"], /with its unit/],
  [["list.txt", "--url", "http://127.0.0.1:1", "--ca", "list.txt"], /list\.txt: holds no certificate/],
])("exits 2 and says what is wrong with probe %j", async (args, message) => {
  const { code, stderr } = await folderWith(twoProxies()).run("probe", ...args);
  expect(stderr).toMatch(message);
  expect(code).toBe(2);
});

it("calls none of 5,000 good proxies dead under a limit of 1,024 descriptors", async () => {
  const slow = await startScriptedProxy((socket) =>
    setTimeout(() => socket.end("HTTP/1.1 204 No Content\r\n\r\n"), 2000),
  );
  const list = Array.from({ length: 5000 }, (_, n) => `127.0.0.1:${slow.port}:user${n}:pw`).join("\n");
  const args = [
    process.execPath,
    await builtCli(),
    "probe",
    "list.txt",
    "--url",
    target.url,
    "--timeout",
    "30s",
    "--json",
  ];
  const { cwd } = folderWith({ "list.txt": list });
  const { stdout } = await runProcess("sh", ["-c", 'ulimit -n 1024 && exec "$@"', "sh", ...args], {
    cwd,
    env: cleanEnv(),
  });
  await slow.stop();
  const { proxies, errors } = JSON.parse(stdout);
  expect(errors).toEqual([]);
  expect(proxies.filter(({ healthy }) => healthy)).toHaveLength(5000);
});
