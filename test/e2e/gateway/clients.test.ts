import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import pMap from "p-map";
import { chromium } from "playwright-core";
import { afterAll, beforeAll, expect, it, onTestFinished } from "vitest";
import { metric, openTunnel, plain, tunnelled } from "../../integration/gateway/client.ts";
import { rounds } from "../../support/build.ts";
import { forThisTest } from "../../support/prober-rig.ts";
import { outputOf, tempDir } from "../../support/process.ts";
import { describeWith, program } from "../../support/programs.ts";
import { startMicrosocks, startSquid, startTinyproxy } from "../../support/proxies.ts";
import { createCa, startTarget } from "../../support/target.ts";
import { leaksIn, PASSWORD, TOKEN } from "../credentials/planted.ts";
import { startServe } from "../serve/start.ts";
import { startGatewayProcess } from "./start.ts";

const credentials = { username: "crawler", password: PASSWORD };
const KINDS = { squid: startSquid, tinyproxy: startTinyproxy, microsocks: startMicrosocks };
const env = { GATEWAY_TOKEN: TOKEN };

const SPIDER = `
import scrapy
class Spider(scrapy.Spider):
    name = "test"
    def start_requests(self):
        for url in self.urls.split():
            for proxy in self.proxies.split():
                yield scrapy.Request(url, meta={"proxy": proxy}, dont_filter=True)
            yield scrapy.Request(url, dont_filter=True)
    def parse(self, response):
        print(response.status, response.text)
`;

describeWith(["squid", "tinyproxy", "microsocks", "curl", "scrapy", "chromium", "openssl"], "rounds gateway", () => {
  const [cwd, ca] = [tempDir(), createCa()];
  let site, secureSite, upstreams, gateway, names;

  const configure = (folder: string, rest: object) =>
    writeFileSync(
      join(folder, "rounds.yaml"),
      JSON.stringify({ gateway: { token: { env: "GATEWAY_TOKEN" } }, ...rest }),
    );
  const sources = (file: string, name = "acme") => ({
    healthCheck: { url: site.url, timeoutSeconds: 30 },
    sources: [
      { name, file, credentials: { username: "crawler", password: { env: "PASSWORD" } }, labelColumns: ["kind"] },
    ],
  });

  /** One of each kind for each turn. */
  async function probed(folder: string, turns: number) {
    const kinds = Array.from({ length: turns }, () => Object.keys(KINDS)).flat();
    const started = await Promise.all(kinds.map((kind) => KINDS[kind]({ credentials })));
    const rows = started.map(
      ({ endpoint }, index) => `${endpoint.scheme},127.0.0.1,${endpoint.port},${kinds[index]}\n`,
    );
    writeFileSync(join(folder, "list.csv"), `scheme,host,port,kind\n${rows.join("")}`);
    configure(folder, { proxies: sources("list.csv") });
    const { json } = await rounds(["probe", "--json"], { cwd: folder, env: { PASSWORD } });
    expect(json.proxies.map(({ healthy }) => healthy)).toEqual(kinds.map(() => true));
    return [started, json.proxies.map(({ name }) => name)];
  }
  const start = (folder = cwd) => startGatewayProcess(folder, { ...env, PASSWORD });

  beforeAll(async () => {
    [site, secureSite] = await Promise.all([startTarget(), startTarget({ tls: ca.issue() })]);
    [upstreams, names] = await probed(cwd, 1);
    gateway = await start();
  });
  afterAll(() => Promise.all([gateway, site, secureSite, ...upstreams].map((it) => it.stop())));

  it.each(Object.keys(KINDS))("serves curl through %s", async (kind) => {
    const proxy = gateway.url.replace("//", `//kind=${kind}:${TOKEN}@`);
    const output = await outputOf(
      program("curl"),
      ["-q", "-si", "-x", proxy, "--cacert", ca.file, site.url, secureSite.url],
      { env: {} },
    );
    const name = names[Object.keys(KINDS).indexOf(kind)];
    expect(output.match(/(?<=X-Rounds-Proxy: )\S+|pong/g)).toEqual([name, "pong", name, "pong"]);
    expect(leaksIn([output, gateway.output(), site.requests.map(({ headers }) => headers)])).toEqual([]);
  });

  it("serves Scrapy through each kind", async () => {
    const folder = tempDir();
    writeFileSync(join(folder, "spider.py"), SPIDER);
    const as = (user: string) => gateway.url.replace("//", `//${user}:${TOKEN}@`);
    const proxies = Object.keys(KINDS).map((kind) => as(`session=cart,kind=${kind}`));
    const args = ["-a", `urls=${site.url} ${secureSite.url}`, "-a", `proxies=${proxies.join(" ")}`];
    const settings = ["RETRY_ENABLED=0", "TELNETCONSOLE_ENABLED=0"].flatMap((it) => ["-s", it]);
    const before = await metric(gateway.port, 'requests_total{kind="plain",outcome="served"}', TOKEN);
    const output = await outputOf(program("scrapy"), ["runspider", "spider.py", ...args, ...settings], {
      cwd: folder,
      env: { http_proxy: as("x"), https_proxy: as("x") },
    });
    expect(output).toBe("200 pong\n".repeat(8));
    expect(await metric(gateway.port, 'requests_total{kind="plain",outcome="served"}', TOKEN)).toBe(before + 4);
  });

  it("serves Chromium through each kind", async () => {
    // Its own calls home have no proxy, and find no name.
    const args = ["--host-resolver-rules=MAP * ~NOTFOUND , EXCLUDE 127.0.0.1", "--disable-background-networking"];
    const browser = await chromium.launch({ executablePath: program("chromium"), args });
    onTestFinished(() => browser.close());
    const tunnels = () => metric(gateway.port, 'requests_total{kind="tunnel",outcome="served"}', TOKEN);
    for (const [index, kind] of Object.keys(KINDS).entries()) {
      const proxy = { server: gateway.url, bypass: "<-loopback>", username: `kind=${kind}`, password: TOKEN };
      const page = await browser.newPage({ proxy, ignoreHTTPSErrors: true });
      const before = await tunnels();
      expect((await page.goto(site.url)).headers()["x-rounds-proxy"]).toBe(names[index]);
      expect(await (await page.goto(secureSite.url)).text()).toBe("pong");
      expect(await tunnels()).toBeGreaterThan(before);
    }
  });

  it("follows a ban that a crawler reports to a server, until a command lifts it", async () => {
    const folder = tempDir();
    const state = join(cwd, ".rounds/state.db");
    configure(folder, { state, proxies: sources(join(cwd, "list.csv")), serve: { token: { env: "GATEWAY_TOKEN" } } });
    const server = await forThisTest(startServe(["--no-jobs"], { cwd: folder, env: { ...env, PASSWORD } }));
    const byName = site.url.replace("127.0.0.1", "localhost");
    const ask = (url: string) => tunnelled(gateway.port, url, { user: "kind=tinyproxy", password: TOKEN });
    const body = JSON.stringify({ proxy: (await ask(byName)).via, site: byName });
    await fetch(`${server.url}api/bans`, { method: "POST", headers: { authorization: `Bearer ${TOKEN}` }, body });
    await expect.poll(async () => (await ask(byName)).error).toContain("banned or failing for localhost");
    expect((await ask(site.url)).body).toBe("pong");
    await rounds(["unban", "--site", "localhost"], { cwd });
    await expect.poll(async () => (await ask(byName)).body).toBe("pong");
  });

  it("fails none of 10,000 new requests when a third of the upstreams are killed", { timeout: 300_000 }, async () => {
    const folder = tempDir();
    const [nine, ninesNames] = await probed(folder, 3);
    onTestFinished(() => Promise.all(nine.map((it) => it.stop())));
    const { port } = await forThisTest(start(folder));
    const target = await forThisTest(startTarget());
    const ask = (turn: number) => (turn % 2 ? plain : tunnelled)(port, target.url, { user: "x", password: TOKEN });

    let killing: Promise<unknown> | undefined;
    let areDead = false;
    const [before, after] = [new Set(), new Map()];
    function* turns() {
      for (let turn = 0, fresh = 0; fresh < 10_000; turn++) {
        if (turn === 500) killing = Promise.all(nine.slice(0, 3).map((it) => it.stop())).then(() => (areDead = true));
        fresh += Number(areDead);
        yield { turn, isNew: areDead };
      }
    }
    await pMap(
      turns(),
      async ({ turn, isNew }) => {
        // A request that is under way may die with its upstream.
        if (!isNew) return before.add((await ask(turn).catch(() => undefined))?.via);
        const { status, body } = await ask(turn);
        after.set(`${status} ${body}`, (after.get(`${status} ${body}`) ?? 0) + 1);
      },
      { concurrency: 32 },
    );
    await killing;
    expect([...after]).toEqual([["200 pong", 10_000]]);
    expect([...before]).toEqual(expect.arrayContaining(ninesNames.slice(0, 3)));
    // The requests that die with an upstream can set it aside before any connection is refused.
    const failuresBy = (reason: string) => metric(port, `upstream_failures_total{reason="${reason}"}`, TOKEN);
    const failures = await Promise.all(["Unreachable", "TunnelRefused", "BadResponse"].map(failuresBy));
    expect(Math.max(...failures)).toBeGreaterThan(0);
    expect((await rounds(["proxies", "--healthy", "--json"], { cwd: folder })).json.proxies).toHaveLength(9);
  });

  it("on SIGTERM stops listening, finishes what is open and exits with 0", async () => {
    const own = await forThisTest(start());
    const slow = await forThisTest(startTarget({ respond: () => {} }));
    const login = { user: "x", password: TOKEN };
    const { socket } = await openTunnel(own.port, site.url, login);
    const reply = plain(own.port, slow.url, { ...login, headers: { Connection: "keep-alive" } });
    const [, response] = await once(slow.server, "request");
    const stopped = own.stop("SIGTERM");
    await expect.poll(() => plain(own.port, "/healthz").catch(({ code }) => code)).toBe("ECONNREFUSED");
    response.end("late");
    socket.write("GET / HTTP/1.0\r\n\r\n");
    expect([(await reply).body, await text(socket)]).toEqual(["late", expect.stringMatching(/pong$/)]);
    await stopped;
    expect(own.child.exitCode).toBe(0);
  });

  it("follows a change of the config's sources, and refuses one of its port", async () => {
    const folder = tempDir();
    const state = join(cwd, ".rounds/state.db");
    configure(folder, { state, proxies: sources(join(cwd, "list.csv"), "other") });
    const own = await forThisTest(start(folder));
    const ask = () => plain(own.port, site.url, { user: "x", password: TOKEN });
    expect(await ask()).toMatchObject({ status: 503, error: expect.stringContaining("not in the config") });
    configure(folder, { state, proxies: sources(join(cwd, "list.csv")) });
    await expect.poll(async () => (await ask()).body).toBe("pong");
    configure(folder, {
      state,
      proxies: sources(join(cwd, "list.csv")),
      gateway: { token: { env: "GATEWAY_TOKEN" }, maxConnections: 5 },
    });
    await expect.poll(own.output).toContain("gateway.maxConnections changes only with a restart");
    expect((await plain(own.port, site.url)).status).toBe(407);
  });

  it("does not start off loopback without a token, as doctor foretells, or on a port that is taken", async () => {
    const open = await rounds(["gateway", "--address", "0.0.0.0", "--json"]);
    expect([open.code, open.json.errors]).toEqual([2, [expect.stringContaining("gateway.token")]]);
    const folder = tempDir();
    configure(folder, { gateway: { address: "0.0.0.0" } });
    const doctor = await rounds(["doctor"], { cwd: folder });
    expect([doctor.code, doctor.stdout]).toEqual([1, expect.stringContaining("Set gateway.token")]);
    const taken = await rounds(["gateway", "--port", String(gateway.port)]);
    expect([taken.code, taken.stderr]).toEqual([2, expect.stringContaining("Choose another port")]);
  });
});
