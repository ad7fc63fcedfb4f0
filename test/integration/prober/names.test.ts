import { createSocket } from "node:dgram";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setImmediate } from "node:timers/promises";
import { describe, expect, it, onTestFinished } from "vitest";
import { MAX_OPEN_PROBES } from "../../../lib/prober/contract.ts";
import { MAX_NAMES_ASKED, MAX_WAITING, NameResolver, type NameSources } from "../../../lib/prober/resolver.ts";
import { childController } from "../../../lib/signals.ts";
import { scripts } from "../../support/faulty-proxies.ts";
import { tempDir } from "../../support/process.ts";
import { failed, NEVER, scripted, SUCCESS, testProber } from "../../support/prober-rig.ts";

const [SERVFAIL, NXDOMAIN] = [2, 3];
/** IPv4 addresses, an error code, or nothing for silence. */
type Zone = (name: string, ipv6: boolean) => string[] | number | undefined;

/** A DNS server on loopback. Gives its address and the names that it was asked for. */
async function startDns(zone: Zone) {
  const asked: string[] = [];
  const socket = createSocket("udp4").on("message", (query, { port, address }) => {
    const labels = [];
    let at = 12;
    for (; query[at]; at += query[at]! + 1) labels.push(query.toString("ascii", at + 1, at + 1 + query[at]!));
    const [name, ipv6] = [labels.join(".").toLowerCase(), query.readUInt16BE(at + 1) === 28];
    if (!ipv6) asked.push(name);
    const answer = zone(name, ipv6);
    if (answer === undefined) return;
    const [code, addresses] = typeof answer === "number" ? [answer, []] : [0, ipv6 ? [] : answer];
    const header = [query[0]!, query[1]!, 0x81, 0x80 | code, 0, 1, 0, addresses.length, 0, 0, 0, 0];
    const records = addresses.flatMap((ip) => [0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 0, 0, 4, ...ip.split(".").map(Number)]);
    socket.send(Buffer.from([...header, ...query.subarray(12, at + 5), ...records]), port, address);
  });
  await once(socket.bind(0, "127.0.0.1"), "listening");
  onTestFinished(() => void socket.close());
  return { server: `127.0.0.1:${socket.address().port}`, asked };
}

const notFound = () => Promise.reject(Object.assign(new Error("no"), { code: "ENOTFOUND" }));

function fileWith(text: string) {
  const path = join(tempDir(), "file");
  writeFileSync(path, text);
  return path;
}

async function rig(zone: Zone, sources: Partial<NameSources> = {}, refusedAddresses: string[] = []) {
  const { server, asked } = await startDns(zone);
  const files = {
    hostsFile: fileWith("# 127.0.0.9 listed.test\n127.0.0.1\tother Listed.Test # ours\n::ffff:127.0.0.1 mapped.test\n"),
    resolverFile: fileWith("search .\n"),
    switchFile: fileWith("hosts: files resolve [!UNAVAIL=return] dns\n"),
  };
  const proxy = await scripted(scripts.billingPage);
  const names = new NameResolver({ ...files, dnsServers: [server], systemLookup: notFound, ...sources });
  const { run, turn } = testProber({ refusedAddresses }, names);
  const probe = (host: string, timeoutSeconds = 30, signal?: AbortSignal) =>
    run({ endpoint: { ...proxy.endpoint, host } }, { timeoutSeconds }, signal);
  return { probe, proxy, asked, run, turn, names };
}

describe("a proxy's name", () => {
  it("is taken from the hosts file first", async () => {
    const { probe, asked } = await rig(() => NXDOMAIN);
    expect(await probe("listed.test")).toMatchObject(SUCCESS);
    expect(asked).toEqual([]);
  });

  it("is looked up once for all the proxies behind it", async () => {
    const { probe, asked } = await rig(() => ["127.0.0.1"]);
    const results = await Promise.all(Array.from({ length: 20 }, () => probe("gateway.test")));
    expect(results).toMatchObject(Array(20).fill(SUCCESS));
    expect(asked).toEqual(["gateway.test"]);
  });

  it("that only the system knows, as on a VPN, is found", async () => {
    const { probe } = await rig(() => NXDOMAIN, { systemLookup: async () => [{ address: "127.0.0.1" }] });
    expect(await probe("squid.test")).toMatchObject(SUCCESS);
  });

  it("that needs a search domain gets a verdict at once, and so do 600 that do not exist", async () => {
    const { probe } = await rig((name) => (/^squid\d+\.svc\.test$/.test(name) ? ["127.0.0.1"] : NXDOMAIN), {
      resolverFile: fileWith("domain old.test\nsearch crawl.svc.test svc.test ; the cluster's\noptions ndots:5\n"),
      switchFile: fileWith("hosts: files dns myhostname\n"),
      systemLookup: () => new Promise(() => {}),
    });
    const probes = [];
    for (let n = 0; n < 620; n++) {
      probes.push(probe(n < 600 ? `gone${n}.test` : `squid${n}`));
      // Our DNS server shares this thread, and would lose a burst.
      if (n % 20 === 0) await probes.at(-1);
    }
    expect(await Promise.all(probes)).toMatchObject([
      ...Array(600).fill(failed("Unreachable")),
      ...Array(20).fill(SUCCESS),
    ]);
  });

  it("that needs a search domain does not wait for the system, even where that knows more", async () => {
    const { probe } = await rig((name) => (name === "squid.svc.test" ? ["127.0.0.1"] : NXDOMAIN), {
      resolverFile: fileWith("search svc.test\n"),
      systemLookup: () => new Promise(() => {}),
    });
    expect(await probe("squid")).toMatchObject(SUCCESS);
  });

  it("that does not exist is Unreachable", async () => {
    const { probe } = await rig(() => NXDOMAIN);
    expect(await probe("gone.test")).toMatchObject({
      ...failed("Unreachable"),
      message: "the host name does not exist",
    });
  });

  it.each([SERVFAIL, undefined])(
    "is not blamed when our resolver gives %s, nor is that remembered",
    async (trouble) => {
      let answer: ReturnType<Zone> = trouble;
      const { probe } = await rig(() => answer);
      expect(await probe("good.test", 0.4)).toMatchObject({
        kind: "inconclusive",
        message: expect.stringContaining("DNS"),
      });
      answer = ["127.0.0.1"];
      expect(await probe("good.test")).toMatchObject(SUCCESS);
    },
  );

  it("is found behind any number of stuck lookups, and though AAAA queries are dropped", async () => {
    const zone: Zone = (name, ipv6) => {
      if (name.startsWith("local")) return NXDOMAIN;
      return name === "good.test" && !ipv6 ? ["127.0.0.1"] : undefined;
    };
    let systemLookups = 0;
    const { probe } = await rig(zone, { systemLookup: () => new Promise(() => systemLookups++) });
    const run = new AbortController();
    const stuck = Array.from({ length: 40 }, (_, n) =>
      probe(`${n % 2 ? "local" : "silent"}${n}.test`, 100, run.signal),
    );
    await expect.poll(() => systemLookups).toBeGreaterThan(0);
    expect(await probe("good.test")).toMatchObject(SUCCESS);
    run.abort();
    expect(await Promise.all(stuck)).toMatchObject(Array(40).fill({ kind: "inconclusive" }));
    expect(systemLookups).toBe(1);
  });

  it("with several addresses passes if one of them answers", async () => {
    const { probe } = await rig(() => ["127.0.0.2", "127.0.0.1"]);
    expect(await probe("pair.test")).toMatchObject(SUCCESS);
  });
});

describe("while DNS is silent", () => {
  it("probes that wait for it keep no proxy with an address from its turn", async () => {
    const { probe, turn } = await rig(() => undefined);
    const run = new AbortController();
    let ended = 0;
    const waiting = Array.from({ length: MAX_OPEN_PROBES + 1 }, () =>
      probe("silent.test", 100, run.signal).finally(() => ended++),
    );
    await turn(NEVER);
    expect(await probe("127.0.0.1")).toMatchObject(SUCCESS);
    expect(ended).toBe(0);
    run.abort();
    await Promise.all(waiting);
  });

  it("only so many names are asked for, and only so many probes wait", async () => {
    const { names, asked } = await rig(() => undefined);
    const run = childController();
    const waiting = [];
    for (let n = 0; n < MAX_WAITING; n++) {
      waiting.push(Promise.resolve(names.resolve(`silent${n}.test`, 100_000, run.signal)));
      if (n % 10 === 0) await setImmediate();
    }
    expect(names.resolve("one-more.test", 100_000, run.signal)).toMatchObject({ kind: "inconclusive" });
    await expect.poll(() => new Set(asked).size).toBeGreaterThanOrEqual(MAX_NAMES_ASKED);
    // A place comes free when its query gives up, which a slow machine may see happen.
    expect(new Set(asked).size).toBeLessThanOrEqual(2 * MAX_NAMES_ASKED);
    run.abort();
    await Promise.all(waiting);
    expect(names.resolve("one-more.test", 1, NEVER)).toBeInstanceOf(Promise);
  });
});

describe("a target's name, through a SOCKS4 proxy", () => {
  const GRANTED = "\0\x5a\0\0\0\0\0\0";
  const check = { url: "http://site.test/", timeoutSeconds: 2, expectedBody: "Pay" };
  const socks4 = (scheme: "socks4" | "socks4a") =>
    scripted((socket) => socket.once("data", (request) => scripts.billingPage(socket, request)).write(GRANTED), {
      scheme,
    });

  it.each([
    ["is resolved by us for socks4", "socks4", ["127.0.0.9"], "\x7f\0\0\x09crawler\0"],
    ["is left to the proxy for socks4a", "socks4a", ["127.0.0.9"], "\0\0\0\x01crawler\0site.test\0"],
    ["is left to the proxy when we do not know it", "socks4", NXDOMAIN, "\0\0\0\x01crawler\0site.test\0"],
  ] as const)("%s", async (_, scheme, answer, sent) => {
    const [{ run }, proxy] = [await rig(() => answer as ReturnType<Zone>), await socks4(scheme)];
    const credentials = { username: "crawler", password: "unsent" };
    expect(await run({ ...proxy, credentials }, check)).toMatchObject(SUCCESS);
    expect(proxy.requests).toEqual([`\x04\x01\0\x50${sent}`]);
  });

  it("that our resolver fails on is no fault of a proxy that takes no names", async () => {
    const { run } = await rig(() => SERVFAIL);
    const proxy = await scripted(scripts.answer("\0\x5b\0\0\0\0\0\0"), { scheme: "socks4" });
    expect(await run(proxy, check)).toMatchObject({ kind: "inconclusive" });
    await proxy.stop();
    expect(await run(proxy, check)).toMatchObject(failed("Unreachable"));
  });
});

describe("the address guard", () => {
  it.each(["127.0.0.1", "::ffff:127.0.0.1", "by-dns.test", "listed.test", "mapped.test"])(
    "makes no connection to %s when that is a refused address",
    async (host) => {
      const { probe, proxy } = await rig(() => ["127.0.0.1"], {}, ["127.0.0.1/32"]);
      expect(await probe(host)).toMatchObject({ kind: "refused" });
      expect(proxy.connections).toBe(0);
    },
  );

  it("does not move on to a refused address when a name's allowed one fails", async () => {
    const { probe, proxy } = await rig(() => ["127.0.0.2", "127.0.0.1"], {}, ["127.0.0.1/32"]);
    expect(await probe("pair.test")).toMatchObject(failed("Unreachable"));
    expect(proxy.connections).toBe(0);
  });
});
