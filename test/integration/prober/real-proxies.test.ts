import { afterAll, beforeAll, describe, expect, it, vi } from "vitest";
import { deadEndpoint } from "../../support/faulty-proxies.ts";
import { describeWith } from "../../support/programs.ts";
import { type RealProxy, startDante, startMicrosocks, startSquid, startTinyproxy } from "../../support/proxies.ts";
import { createCa, type PrivateCa, startTarget, type Target } from "../../support/target.ts";
import { failed, forThisTest, HTTP_URL, HTTPS_URL, SUCCESS, testProber } from "../../support/prober-rig.ts";

const AWKWARD = { username: "user-country=de+1", password: "p@ss:w%41rd #é" };

describeWith(["squid", "tinyproxy", "microsocks", "danted", "openssl"], "a probe through a real proxy", () => {
  let ca: PrivateCa;
  const targets = {} as Record<"http" | "https", Target>;
  beforeAll(async () => {
    ca = createCa();
    targets.http = await startTarget();
    targets.https = await startTarget({ tls: ca.issue() });
  });
  afterAll(() => Promise.all(Object.values(targets).map((target) => target.stop())));

  describe.each([
    { name: "Squid", start: startSquid, credentials: AWKWARD },
    { name: "tinyproxy", start: startTinyproxy, credentials: { username: "crawler", password: "hunter2" } },
    { name: "microsocks", start: startMicrosocks, credentials: AWKWARD },
  ])("$name", ({ start, credentials }) => {
    let open: RealProxy, locked: RealProxy;
    beforeAll(async () => void ([open, locked] = await Promise.all([start(), start({ credentials })])));
    afterAll(() => Promise.all([open.stop(), locked.stop()]));
    const run: ReturnType<typeof testProber>["run"] = (...args) => testProber({ ca: ca.pem }).run(...args);

    describe.each(["http", "https"] as const)("to an %s target", (scheme) => {
      it("succeeds, with a latency", async () => {
        const result = await run(open, { url: targets[scheme].url, expectedBody: "pong" });
        expect(result).toMatchObject({ kind: "success", latencyMillis: expect.any(Number) });
      });

      it("logs in, and keeps the login from the target", async () => {
        expect(await run(locked, { url: targets[scheme].url })).toMatchObject(SUCCESS);
        expect(targets[scheme].requests.at(-1)!.headers).not.toHaveProperty("proxy-authorization");
      });

      it.each([undefined, { username: "crawler", password: "wrong" }])(
        "is AuthFailed with the login %o",
        async (login) => {
          const result = await run({ ...locked, credentials: login }, { url: targets[scheme].url });
          expect(result).toMatchObject(failed("AuthFailed"));
        },
      );

      it("takes the target's 401 as a status, not as a refused login", async () => {
        const result = await run(locked, { url: `${targets[scheme].origin}/status/401` });
        expect(result).toMatchObject({ ...failed("UnexpectedStatus"), message: "got status 401, expected 200" });
      });

      it("records the exit address", async () => {
        const result = await run(open, { url: `${targets[scheme].origin}/ip`, recordExitAddress: true });
        expect(result).toMatchObject({ exitAddress: "127.0.0.1" });
      });

      it("passes by the fallback when the target's port is closed", async () => {
        const url = `${scheme}://127.0.0.1:${(await deadEndpoint()).port}/`;
        expect(await run(open, { url })).toMatchObject({ kind: "failure" });
        expect(await run(open, { url, fallbackUrl: targets[scheme].url })).toMatchObject(SUCCESS);
      });
    });

    it("is TunnelRefused when the proxy cannot reach an https target", async () => {
      const url = `https://127.0.0.1:${(await deadEndpoint()).port}/`;
      expect(await run(open, { url })).toMatchObject(failed("TunnelRefused"));
    });

    it("is Unreachable while the proxy is stopped, whatever NO_PROXY says", async () => {
      vi.stubEnv("NO_PROXY", "*");
      await open.stop();
      const before = targets.http.requests.length;
      expect(await run(open, { url: targets.http.url })).toMatchObject(failed("Unreachable"));
      expect(targets.http.requests).toHaveLength(before);
      await open.start();
      expect(await run(open, { url: targets.http.url })).toMatchObject(SUCCESS);
      vi.unstubAllEnvs();
    });
  });

  it("speaks SOCKS4 to Dante, which takes no names", async () => {
    const dante = await forThisTest(startDante());
    const { run } = testProber({ ca: ca.pem });
    for (const { url } of Object.values(targets)) {
      const check = { url: url.replace("127.0.0.1", "localhost"), expectedBody: "pong" };
      expect(await run({ ...dante, credentials: { username: "crawler", password: "" } }, check)).toMatchObject(SUCCESS);
    }
    expect(await run(dante, { url: `http://127.0.0.1:${(await deadEndpoint()).port}/` })).toMatchObject({
      ...failed("TunnelRefused"),
      place: "tunnel",
    });
  });

  it("names the scheme to try when a SOCKS5 proxy is taken for an HTTP one", async () => {
    const { endpoint } = await forThisTest(startMicrosocks());
    for (const { url } of Object.values(targets)) {
      expect(await testProber().run({ endpoint: { ...endpoint, scheme: "http" } }, { url })).toMatchObject({
        ...failed("BadResponse"),
        message: expect.stringContaining("--scheme socks5"),
        place: "proxy",
      });
    }
  });

  it.each([startSquid, startTinyproxy, startMicrosocks])("has no doubt that it is one (%#)", async (start) => {
    const result = await testProber().run(await forThisTest(start()), { url: targets.http.url });
    expect(result).toMatchObject(SUCCESS);
    expect(result).not.toHaveProperty("warning");
  });

  it("passes a proxy with no CONNECT for an http target", async () => {
    const squid = await forThisTest(startSquid({ denyConnect: true }));
    const { run } = testProber({ ca: ca.pem });
    expect(await run(squid, { url: targets.http.url })).toMatchObject(SUCCESS);
    expect(await run(squid, { url: targets.https.url })).toMatchObject({
      ...failed("TunnelRefused"),
      message: "proxy answered 403 to CONNECT: ERR_ACCESS_DENIED",
    });
  });

  it("quotes why Squid cannot reach a target, but never a target's headers from inside TLS", async () => {
    const squid = await forThisTest(startSquid());
    const { run } = testProber({ ca: ca.pem });
    for (const url of [HTTP_URL, HTTPS_URL]) {
      expect(await run(squid, { url })).toMatchObject({ message: expect.stringMatching(/503.*: ERR_CONNECT_FAIL$/) });
    }
    const target = await forThisTest(startTarget({ tls: ca.issue() }));
    target.respond = (_, response) => response.writeHead(402, { "X-Error": "private" }).end();
    expect(await run(squid, { url: target.url })).toMatchObject({ message: "got status 402, expected 200" });
  });
});
