import { once } from "node:events";
import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { HOUR, systemClock } from "../../../lib/clock.ts";
import { addBan } from "../../../lib/state/bans.ts";
import { addPause } from "../../../lib/state/pauses.ts";
import { leaksIn, TOKEN } from "../../e2e/credentials/planted.ts";
import { scripts, startScriptedProxy } from "../../support/faulty-proxies.ts";
import { forThisTest, HTTP_URL, scripted } from "../../support/prober-rig.ts";
import { tempDir } from "../../support/process.ts";
import { down } from "../../support/seed.ts";
import { startTarget } from "../../support/target.ts";
import { metric, openTunnel, plain, tunnelled } from "./client.ts";
import { FORWARD, pooled, withLogin } from "./rig.ts";

let site, upstream;
beforeAll(async () => ([site, upstream] = await Promise.all([startTarget(), startScriptedProxy(FORWARD)])));
afterAll(() => Promise.all([site.stop(), upstream.stop()]));

/** So many proxies, all played by one server. */
const fleetOf = (size: number, state = (_index: number) => ({})) =>
  Array.from({ length: size }, (_, index) => ({ ...withLogin(upstream, `user${index}:pw`), state: state(index) }));
const statusOf = async (port, path, headers = {}) =>
  (await fetch(`http://127.0.0.1:${port}${path}`, { headers })).status;
const poolBecomes = (port, size) => expect.poll(() => metric(port, 'upstreams{state="ready"}')).toBe(size);
const DOWN = down("Timeout", "no answer");

function failing(store) {
  const away = { isAway: false };
  const calls = ["get", "list", "put"].map((name) => [
    name,
    (...args) => (away.isAway ? Promise.reject(new Error("the store is away")) : store[name](...args)),
  ]);
  return Object.assign(away, Object.fromEntries(calls));
}

describe("the token", () => {
  function token(value = TOKEN) {
    const file = join(tempDir(), "token");
    writeFileSync(file, `${value}\n`);
    return { file };
  }

  it("is demanded of every request and of /metrics, and never goes upstream", async () => {
    const own = await scripted(FORWARD);
    const { port } = await pooled([own], { gateway: { token: token() } });
    for (const ask of [plain, tunnelled]) {
      for (const login of [{}, { user: "x", password: "wrong" }, { user: TOKEN }]) {
        const reply = await ask(port, site.url, login);
        expect([reply.status, reply.headers["proxy-authenticate"], leaksIn(reply)]).toEqual([
          407,
          expect.any(String),
          [],
        ]);
      }
    }
    expect(own.connections).toBe(0);
    for (const ask of [plain, tunnelled])
      expect((await ask(port, site.url, { user: "", password: TOKEN })).body).toBe("pong");
    expect(own.requests.join()).not.toMatch(/authorization/i);
    expect(await Promise.all(["/healthz", "/readyz", "/metrics"].map((it) => statusOf(port, it)))).toEqual([
      200, 200, 401,
    ]);
    expect(await metric(port, 'requests_total{kind="tunnel",outcome="refused"}', TOKEN)).toBe(3);
  });

  it("is needed off loopback, and must be long", async () => {
    await expect(pooled([], { gateway: { address: "0.0.0.0" } })).rejects.toThrow("Set gateway.token");
    await expect(pooled([], { gateway: { token: token("short") } })).rejects.toThrow("gateway.token needs 16");
  });

  it("can be rotated, and holds while its file is away", async () => {
    const secret = token();
    const { start, host } = await pooled([upstream], { gateway: { token: secret } });
    let ahead = 0;
    const { port } = await start({ clock: { ...host.clock, now: () => Date.now() + ahead } });
    const statuses = () =>
      Promise.all(
        [TOKEN, `${TOKEN}2`].map(async (password) => (await plain(port, site.url, { user: "x", password })).status),
      );
    rmSync(secret.file);
    ahead += 120_000;
    expect(await statuses()).toEqual([200, 407]);
    writeFileSync(secret.file, `${TOKEN}2`);
    ahead += 120_000;
    expect(await statuses()).toEqual([407, 200]);
  });

  it.each(["gateway", "client"])("of a %s closes its tunnels when it is replaced, and no others", async (whose) => {
    const [leaked, kept] = [token(), token(`${TOKEN}-kept`)];
    const [own, client] = whose === "gateway" ? [leaked, kept] : [kept, leaked];
    const settings = { gateway: { token: own }, clients: { ads: { token: client } } };
    const { start, host } = await pooled([await scripted(scripts.dripping)], settings);
    let ahead = 0;
    const { port } = await start({ clock: { ...host.clock, now: () => Date.now() + ahead } });
    const open = async (password) => (await openTunnel(port, HTTP_URL, { user: "x", password })).socket.resume();
    const sockets = [await open(TOKEN), await open(`${TOKEN}-kept`)];
    writeFileSync(leaked.file, `${TOKEN}2`);
    ahead += 120_000;
    await expect.poll(() => sockets.map(({ destroyed }) => destroyed), { timeout: 15_000 }).toEqual([true, false]);
  });
});

describe("the pool", () => {
  it("answers 503 with the cause while it is empty, and never goes direct", async () => {
    const target = await forThisTest(startTarget());
    const { port, list } = await pooled([]);
    for (const ask of [plain, tunnelled]) {
      expect(await ask(port, target.url)).toMatchObject({
        status: 503,
        body: expect.stringContaining("no verdicts are stored"),
      });
    }
    await list(fleetOf(2, () => DOWN));
    await expect.poll(async () => (await plain(port, target.url)).error).toMatch(/no proxy is healthy.*2 unhealthy/);
    expect([await statusOf(port, "/readyz"), await statusOf(port, "/healthz"), target.requests]).toEqual([
      503,
      200,
      [],
    ]);
    await list(fleetOf(1));
    await expect.poll(() => statusOf(port, "/readyz")).toBe(200);
  });

  it("is narrowed by the labels in the user name", async () => {
    const labels = (index) => ({ labels: { country: index < 2 ? "DE" : "Côte d'Ivoire", tier: String(index % 2) } });
    const { port, names } = await pooled(fleetOf(4, labels));
    expect((await plain(port, site.url, { user: "tier=1,country=DE" })).via).toBe(names[1]);
    expect((await tunnelled(port, site.url, { user: "country=Côte d'Ivoire, tier=0,fleet=acme" })).via).toBe(names[2]);
    const none = await tunnelled(port, site.url, { user: "country=日本\r\nX-Mine=1" });
    expect(none).toMatchObject({
      status: 503,
      error: expect.stringContaining("has the labels country=%E6%97%A5%E6%9C%AC%0D%0AX"),
    });
    expect((await plain(port, site.url, { user: "country=DE,(" })).status).toBe(400);
    expect((await plain(port, site.url, { user: "my-crawler" })).status).toBe(200);
    expect((await plain(port, site.url, { user: "country!=DE,tier in (1,2)" })).via).toBe(names[3]);
  });

  it("serves on while the store or the source is away, sessions too, and says so", async () => {
    const { start, host, file, warnings } = await pooled(fleetOf(8));
    const store = failing(host.store);
    let ahead = 0;
    const { port } = await start({ store, clock: { ...host.clock, now: () => Date.now() + ahead } });
    const via = async (user) => (await tunnelled(port, site.url, { user })).via;
    const before = await via("session=old");
    rmSync(file);
    ahead += HOUR;
    await expect.poll(() => warnings.join()).toContain("the credentials of acme cannot be read");
    store.isAway = true;
    await expect.poll(() => warnings.join()).toContain("no newer one can be read: the store is away");
    expect([await via("session=old"), await via("session=new")]).toEqual([before, await via("session=new")]);
    expect(await plain(port, site.url)).toMatchObject({ body: "pong" });
    expect(upstream.requests.at(-1)).toContain("Proxy-Authorization");
    expect([await statusOf(port, "/readyz"), await metric(port, 'upstreams{state="ready"}')]).toEqual([200, 8]);
  });

  it("takes up a changed password", async () => {
    const { start, host, list } = await pooled(fleetOf(1));
    let ahead = 0;
    const { port } = await start({ clock: { ...host.clock, now: () => Date.now() + ahead } });
    await list([withLogin(upstream, "user0:changed")]);
    ahead += 30_000;
    await expect
      .poll(() => plain(port, site.url).then(() => upstream.requests.at(-1)))
      .toContain(btoa("user0:changed"));
  });

  it.each([
    ["a login", (index) => withLogin(upstream, `user${index}:pw`)],
    ["none", (index) => ({ url: upstream.url.replace("127.0.0.1", `127.0.0.${index + 1}`) })],
  ])("drops a proxy with %s as soon as it is deleted from its list, though nothing probes", async (_, proxyOf) => {
    const proxies = [0, 1].map(proxyOf);
    const { port, file, names } = await pooled(proxies);
    await poolBecomes(port, 2);
    writeFileSync(file, proxies[0].url);
    await poolBecomes(port, 1);
    expect((await plain(port, site.url)).via).toBe(names[0]);
  });

  it("serves on from a list that was replaced, even twice, until the next run is overdue, and says when verdicts are stale", async () => {
    const { start, host, file, warnings } = await pooled(fleetOf(3));
    let ahead = 0;
    const { port } = await start({ clock: { ...host.clock, now: () => Date.now() + ahead } });
    writeFileSync(file, withLogin(upstream, "other:pw").url);
    await setTimeout(500);
    writeFileSync(file, withLogin(upstream, "third:pw").url);
    await setTimeout(500);
    expect((await plain(port, site.url)).body).toBe("pong");
    ahead += HOUR;
    await poolBecomes(port, 0);
    expect(warnings.join()).toContain("acme: 3 verdicts are stale");
  });

  it("holds a request for a moment while a new list waits for its first verdicts", async () => {
    const { start, list } = await pooled(fleetOf(2, () => ({ healthy: null })));
    const { port } = await start({ clock: systemClock });
    const reply = plain(port, site.url);
    await list(fleetOf(2));
    expect((await reply).body).toBe("pong");
  });

  it("needs no source for a listed proxy that has no login, and uses none without its login", async () => {
    const { start, file, names } = await pooled([upstream, ...fleetOf(3)]);
    rmSync(file);
    const { port } = await start();
    expect([(await plain(port, site.url)).via, await metric(port, 'upstreams{state="ready"}')]).toEqual([names[0], 1]);
  });
});

describe("a session", () => {
  const SESSIONS = Array.from({ length: 24 }, (_, index) => `session=s${index}`);
  const upstreamsOf = (port) => Promise.all(SESSIONS.map(async (user) => (await plain(port, site.url, { user })).via));

  it("keeps its upstream across gateways and as proxies join, and moves only when that one leaves", async () => {
    const { port, list, start, names } = await pooled(fleetOf(3));
    const first = await upstreamsOf(port);
    expect(new Set(first)).toEqual(new Set(names));
    await list(fleetOf(20));
    await poolBecomes(port, 20);
    expect([await upstreamsOf(port), await upstreamsOf((await start()).port)]).toEqual([first, first]);

    await list(fleetOf(20, (index) => (index === 0 ? DOWN : {})));
    await poolBecomes(port, 19);
    const moved = await upstreamsOf(port);
    expect(moved.map((name, index) => name !== first[index])).toEqual(first.map((name) => name === names[0]));
    await list(fleetOf(20));
    await poolBecomes(port, 20);
    expect([await upstreamsOf(port), await upstreamsOf((await start()).port)]).toEqual([moved, moved]);
  });

  it("gets one upstream when it begins at once on two gateways with different pools", async () => {
    const { list, start, host } = await pooled(fleetOf(10));
    const behind = await start({ clock: { ...host.clock, sleep: (_, signal) => once(signal, "abort") } });
    await list(fleetOf(10, (index) => (index < 5 ? DOWN : {})));
    const ahead = await start();
    const [one, other] = await Promise.all([upstreamsOf(behind.port), upstreamsOf(ahead.port)]);
    const settled = await upstreamsOf(ahead.port);
    const healthy = new Set([...other, ...settled]);
    expect(settled).toEqual(other);
    expect(one.filter((name, index) => healthy.has(name) && name !== other[index])).toEqual([]);
  });

  it("is not moved by a gateway that has yet to see its upstream join", async () => {
    const { list, start, host } = await pooled(fleetOf(1));
    const clock = { now: () => Date.now() - 1000, sleep: (_, signal) => once(signal, "abort") };
    const behind = await start({ clock });
    await list(fleetOf(10));
    const first = await upstreamsOf((await start()).port);
    expect(new Set(await upstreamsOf(behind.port)).size).toBe(1);
    expect(await upstreamsOf((await start({ clock: host.clock })).port)).toEqual(first);
  });

  it("is not moved by a gateway that starts while its upstream's source is away", async () => {
    const { port, start, file, list, names } = await pooled([upstream, ...fleetOf(3)]);
    const first = await upstreamsOf(port);
    rmSync(file);
    expect(new Set(await upstreamsOf((await start()).port))).toEqual(new Set([names[0]]));
    await list([upstream, ...fleetOf(3)]);
    expect(await upstreamsOf((await start()).port)).toEqual(first);
  });

  it("begins on an upstream that works, and then fails rather than change its address", async () => {
    const own = await Promise.all([1, 2, 3].map(() => scripted(FORWARD)));
    const { port, names } = await pooled(own);
    await own[0].stop();
    const first = await upstreamsOf(port);
    expect(new Set(first)).toEqual(new Set(names.slice(1)));
    const user = SESSIONS[first.indexOf(names[1])];
    own[1].script = scripts.reset;
    expect(await tunnelled(port, site.url, { user })).toMatchObject({
      status: 502,
      error: expect.stringContaining("session keeps it"),
    });
    own[1].script = FORWARD;
    expect(await tunnelled(port, site.url, { user })).toMatchObject({ status: 200, via: names[1] });
  });
});

describe("bans and pauses", () => {
  const byName = () => site.url.replace("127.0.0.1", "localhost");

  it("take hold with no new reading of the pool, for their site alone, until they end", async () => {
    const { start, host, names } = await pooled(fleetOf(2));
    let ahead = 0;
    const sleep = (millis, signal) => (millis >= 5000 ? once(signal, "abort") : host.clock.sleep(millis, signal));
    const { port } = await start({ clock: { now: () => Date.now() + ahead, sleep } });
    for (const proxy of names) await addBan(host, { proxy, site: "localhost", millis: HOUR });
    await expect.poll(async () => (await tunnelled(port, byName())).error).toContain("banned or failing for localhost");
    expect((await plain(port, site.url)).status).toBe(200);
    ahead = HOUR;
    expect((await plain(port, byName())).status).toBe(200);
  });

  it("give a session a stand-in for a site that bans its upstream, and move it when that is paused", async () => {
    const { port, host, names, list, start } = await pooled(fleetOf(2));
    const via = async (url, at = port) => (await plain(at, url, { user: "session=cart" })).via;
    const own = await via(site.url);
    const other = names.find((name) => name !== own);
    await addBan(host, { proxy: own, site: "localhost", millis: HOUR });
    await expect.poll(() => via(byName())).toBe(other);
    await list(fleetOf(30));
    const later = await start();
    expect([await via(byName(), later.port), await via(site.url, later.port)]).toEqual([other, own]);
    await addPause(host, { names: [own] }, HOUR);
    await expect.poll(() => via(site.url)).not.toBe(own);
  });
});

describe("limits", () => {
  it("turn away connections past the limit, but not the kubelet", async () => {
    const { port } = await pooled([await scripted(scripts.deadTunnel)], { gateway: { maxConnections: 2 } });
    const open = [await openTunnel(port, HTTP_URL), await openTunnel(port, HTTP_URL)];
    expect(open.map(({ status }) => status)).toEqual([200, 200]);
    expect(await plain(port, HTTP_URL)).toMatchObject({
      status: 503,
      error: expect.stringContaining("maxConnections"),
    });
    expect((await plain(port, "/healthz")).status).toBe(200);
    open[0].socket.destroy();
    await expect.poll(async () => (await openTunnel(port, HTTP_URL)).status).toBe(200);
  });

  it("close an idle tunnel, and answer 504 when no reply comes", async () => {
    const own = await scripted(scripts.deadTunnel);
    const { port } = await pooled([own], { gateway: { idleTimeout: "1s" } });
    await text((await openTunnel(port, HTTP_URL)).socket);
    own.script = scripts.silent;
    expect(await plain(port, HTTP_URL)).toMatchObject({ status: 504, error: expect.stringContaining("waited 1 s") });
    await expect.poll(() => own.open()).toBe(0);
  });

  it("cut what is still open when the time to drain is up", async () => {
    const { port, close } = await pooled([await scripted(scripts.deadTunnel)], { gateway: { drainTimeout: "100ms" } });
    const { socket } = await openTunnel(port, HTTP_URL);
    expect(await Promise.all([text(socket), close()])).toEqual(["", undefined]);
  });
});
