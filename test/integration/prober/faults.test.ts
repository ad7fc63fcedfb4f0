import { brotliCompressSync, deflateRawSync, deflateSync, gzipSync } from "node:zlib";
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { deadEndpoint, type Script, scripts } from "../../support/faulty-proxies.ts";
import { startTarget } from "../../support/target.ts";
import {
  failed,
  forThisTest,
  HTTP_URL,
  HTTPS_URL,
  NEVER,
  requestFor,
  scripted,
  SUCCESS,
  testProber,
} from "../../support/prober-rig.ts";

const ok = (body: string) => scripts.answer(`HTTP/1.1 200 OK\r\nContent-Length: ${body.length}\r\n\r\n${body}`);
const socks = (...bytes: number[]) => scripts.answer(Buffer.from(bytes));
const CHUNKED = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n";
const SOCKS = { scheme: "socks5" } as const;

describe("a faulty proxy", () => {
  it.each([
    ["hangs up on CONNECT", scripts.hangUp, HTTPS_URL, "TunnelRefused"],
    ["resets on CONNECT", scripts.reset, HTTPS_URL, "TunnelRefused"],
    ["hangs up on GET", scripts.hangUp, HTTP_URL, "BadResponse"],
    ["resets on GET", scripts.reset, HTTP_URL, "BadResponse"],
    ["answers CONNECT in another protocol", scripts.notHttp, HTTPS_URL, "BadResponse"],
    ["answers GET in another protocol", scripts.notHttp, HTTP_URL, "BadResponse"],
    ["cuts the body short", scripts.truncated, HTTP_URL, "BadResponse"],
    [
      "cuts a chunk short",
      scripts.answer("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n9\r\npong"),
      HTTP_URL,
      "BadResponse",
    ],
    ["sends headers without end", scripts.answer(`HTTP/1.1 200 OK\r\nX: ${"x".repeat(1e5)}`), HTTP_URL, "BadResponse"],
    [
      "switches protocols",
      scripts.answer("HTTP/1.1 101 X\r\nUpgrade: x\r\nConnection: upgrade\r\n\r\n"),
      HTTP_URL,
      "BadResponse",
    ],
    ["grants the tunnel and hangs up", scripts.answer("HTTP/1.1 200 OK\r\n\r\n"), HTTPS_URL, "TLSFailed"],
    ["puts its billing page in the tunnel", scripts.billingPage, HTTPS_URL, "TLSFailed"],
    ["answers 200 with its billing page", scripts.billingPage, HTTP_URL, "UnexpectedBody"],
    [
      "redirects to its portal",
      scripts.answer("HTTP/1.1 302 Found\r\nLocation: /ping\r\n\r\n"),
      HTTP_URL,
      "UnexpectedStatus",
    ],
  ])("that %s gets its reason, after one connection", async (_, script, url, reason) => {
    const proxy = await scripted(script);
    const result = await testProber().run(proxy, { url, expectedBody: "pong" });
    expect(result).toMatchObject(failed(reason));
    expect(JSON.stringify(result)).not.toMatch(/expired|SSH|127\.0/);
    expect(proxy.connections).toBe(1);
  });

  it.each([
    ["hangs up", scripts.hangUp, "TunnelRefused"],
    ["speaks HTTP", scripts.billingPage, "BadResponse"],
    ["accepts no login method", socks(5, 0xff), "AuthFailed"],
    ["refuses with a code of its own", socks(5, 0, 5, 99, 0, 1, 0, 0, 0, 0, 0, 0), "TunnelRefused"],
  ])("that %s in place of SOCKS5 gets its reason", async (_, script, reason) => {
    expect(await testProber().run(await scripted(script, SOCKS))).toMatchObject(failed(reason));
  });

  it.each([
    ["speaks HTTP", scripts.billingPage, "BadResponse"],
    ["refuses", socks(0, 91, 0, 0, 0, 0, 0, 0), "TunnelRefused"],
    ["cannot ask our identd", socks(0, 92, 0, 0, 0, 0, 0, 0), "AuthFailed"],
    ["knows no such user", socks(0, 93, 0, 0, 0, 0, 0, 0), "AuthFailed"],
  ])("that %s in place of SOCKS4 gets its reason", async (_, script, reason) => {
    expect(await testProber().run(await scripted(script, { scheme: "socks4" }))).toMatchObject(failed(reason));
  });

  it.each([
    ["HTTP/1.1 407 Quota exceeded", HTTP_URL, "proxy answered 407: Quota exceeded"],
    ["HTTP/1.1 407 Quota exceeded", HTTPS_URL, "proxy answered 407: Quota exceeded"],
    ["HTTP/1.1 407 Proxy Authentication Required", HTTP_URL, "proxy answered 407"],
    ["HTTP/1.1 407 Bad password opensesame", HTTP_URL, "proxy answered 407: Bad password …"],
    ["HTTP/1.1 402 Payment Required\r\nX-Reason: limit", HTTP_URL, "proxy answered 402: limit"],
    ["HTTP/1.1 402 Pay\r\nX-Reason: limit", HTTPS_URL, "proxy answered 402 to CONNECT: Pay; limit"],
    ["HTTP/1.1 407 \r\nX-Error: Bad opensesame", HTTP_URL, "proxy answered 407: Bad …"],
    ["HTTP/1.1 503 Busy\r\nX-Error: No exit for crawler", HTTP_URL, "got status 503, expected 200: No exit for …"],
    ["HTTP/1.1 302 Found\r\nX-Message: Moved", HTTP_URL, "got status 302, expected 200"],
    ["HTTP/1.1 502 No exit for 192.0.2.7", HTTPS_URL, "proxy answered 502 to CONNECT: No exit for …"],
  ])("that says %j is quoted in plain words", async (line, url, message) => {
    const proxy = await scripted(scripts.answer(`${line}\r\n\r\n`));
    const credentials = { username: "crawler", password: "opensesame" };
    expect(await testProber().run({ ...proxy, credentials }, { url })).toMatchObject({ message });
  });

  it.each([
    ["100 Continue", "", "HTTP/1.1 100 Continue\r\n\r\n", HTTP_URL, "BadResponse"],
    ["100 Continue to CONNECT", "", "HTTP/1.1 100 Continue\r\n\r\n", HTTPS_URL, "BadResponse"],
    ["headers to CONNECT", "HTTP/1.1 200 OK\r\n", "X: y\r\n", HTTPS_URL, "BadResponse"],
    ["blank lines", "", "\r\n", HTTP_URL, "BadResponse"],
    ["blank lines to CONNECT", "", "\r\n", HTTPS_URL, "BadResponse"],
    ["chunks of one byte", CHUNKED, "1\r\n.\r\n", HTTP_URL, "UnexpectedBody"],
    ["zeros before a chunk's size", CHUNKED, "0", HTTP_URL, "BadResponse"],
    ["chunk extensions", CHUNKED, `1;${"x".repeat(9000)}\r\n.\r\n`, HTTP_URL, "UnexpectedBody"],
  ])("that sends %s without end is read only so far", async (kind, start, again, url, reason) => {
    const proxy = await scripted(scripts.pouring(start, again));
    const result = await testProber({ maxBodyBytes: 262_144 }).run(proxy, { url, expectedBody: "pong" });
    expect(result).toMatchObject(failed(reason));
    expect(result.bytes).toBeLessThan(kind.startsWith("100") ? 200_000 : 800_000);
  });

  it.each([
    ["a tunnel", scripts.silent, HTTPS_URL, "http"],
    ["a tunnel", scripts.silent, HTTP_URL, "socks5"],
    ["TLS with the proxy", scripts.silent, HTTP_URL, "https"],
    ["TLS with the target", scripts.deadTunnel, HTTPS_URL, "http"],
    ["the whole reply", scripts.silent, HTTP_URL, "http"],
    ["the whole reply", scripts.dripping, HTTP_URL, "http"],
  ] as const)(
    "that keeps us waiting for %s is a Timeout, and its socket is closed",
    async (awaited, script, url, scheme) => {
      const proxy = await scripted(script, { scheme });
      const result = await testProber().run(proxy, { url, timeoutSeconds: 0.4 });
      expect(result).toMatchObject({ ...failed("Timeout"), message: `waited 0.4 s for ${awaited}` });
      await expect.poll(proxy.open).toBe(0);
    },
  );

  it("does not keep the others in its batch from a result", async () => {
    const target = await forThisTest(startTarget());
    const proxies = [
      await scripted(scripts.forward()),
      await scripted(scripts.reset),
      { endpoint: await deadEndpoint() },
    ];
    const { run } = testProber();
    const results = await Promise.all(
      proxies.map((proxy, index) => run(proxy, { url: index === 1 ? HTTPS_URL : target.url })),
    );
    expect(results).toMatchObject([SUCCESS, failed("TunnelRefused"), failed("Unreachable")]);
  });

  it("gets a result in our own words, whatever bytes it sends", async () => {
    const proxy = await scripted(scripts.hangUp);
    const { run } = testProber();
    const starts = [
      "",
      "HTTP/1.1 200 OK\r\n",
      "HTTP/1.1 200 OK\r\n\r\n",
      "HTTP/1.1 100 C\r\n\r\n",
      "\x05\x00\x05\x00\x00",
      "\x05\x02",
      "\x00\x5a",
    ];
    const cases = fc.record({
      start: fc.constantFrom(...starts),
      rest: fc.uint8Array({ maxLength: 40 }),
      scheme: fc.constantFrom("http", "https", "socks4", "socks5"),
      url: fc.constantFrom(HTTP_URL, HTTPS_URL),
    });
    const property = fc.asyncProperty(cases, async ({ start, rest, scheme, url }) => {
      proxy.script = scripts.answer(Buffer.concat([Buffer.from(start), rest, Buffer.from("MARK")]));
      const result = await run({ endpoint: { ...proxy.endpoint, scheme } }, { url, expectedBody: "pong" });
      expect(result).toMatchObject({ kind: "failure", reason: expect.not.stringMatching("Timeout") });
      expect(JSON.stringify(result)).not.toContain("MARK");
    });
    await fc.assert(property, { seed: 1, numRuns: 400 });
  });
});

describe("a reply to CONNECT", () => {
  const connect = async (script: Script) =>
    testProber().probe({ ...requestFor(await scripted(script)), connectOnly: true }, NEVER);

  it.each([
    ["HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Hints\r\nLink: x\r\n\r\nHTTP/1.1 200 OK\r\n\r\n", SUCCESS],
    ["\r\nHTTP/1.0 200\nVia: x\n\n", SUCCESS],
    ["HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 407 Who\r\n\r\n", failed("AuthFailed")],
    ["HTTP/1.1 101 Switching\r\n\r\n", failed("TunnelRefused")],
    ["HTTP/1.1 2000 OK\r\n\r\n", failed("BadResponse")],
    ["SSH-2.0", failed("BadResponse")],
  ])("of %j is judged by its final status, with the connection still open", async (reply, expected) => {
    expect(await connect((socket) => socket.write(reply))).toMatchObject(expected);
  });

  it("that comes a byte at a time without end is read only so far", async () => {
    const result = await connect((socket) => {
      const drip = () => socket.write("x", (error) => error || setImmediate(drip));
      socket.write("HTTP/1.1 200 OK\r\nX: ", drip);
    });
    expect(result).toMatchObject(failed("BadResponse"));
    expect(result.bytes).toBeLessThan(30_000);
  });
});

describe("a body", () => {
  it("past the cap is judged by its start, and not read to its end", async () => {
    const proxy = await scripted(scripts.endless);
    const { run } = testProber({ maxBodyBytes: 1000 });
    expect(await run(proxy, { expectedBody: "pong" })).toMatchObject(SUCCESS);
    await expect.poll(proxy.open).toBe(0);
    proxy.script = ok(`${".".repeat(997)}pong`);
    expect(await run(proxy, { expectedBody: "pong" })).toMatchObject({
      ...failed("UnexpectedBody"),
      message: "the expected text is not in the first 1,000 bytes of the body",
    });
    proxy.script = ok(`${".".repeat(996)}pong`);
    expect(await run(proxy, { expectedBody: "pong" })).toMatchObject(SUCCESS);
  });

  it("may follow a few interim replies, and come a byte at a time", async () => {
    const chunks = `${".".repeat(2000)}pong`.replace(/./g, "1\r\n$&\r\n");
    const proxy = await scripted(
      scripts.answer(`${"HTTP/1.1 103 Hints\r\n\r\n".repeat(3)}${CHUNKED}${chunks}0\r\n\r\n`),
    );
    expect(await testProber().run(proxy, { expectedBody: "pong" })).toMatchObject(SUCCESS);
  });

  it.each([
    ["gzip", gzipSync],
    ["X-GZIP", gzipSync],
    ["deflate", deflateSync],
    ["deflate", deflateRawSync],
    ["br", brotliCompressSync],
    ["gzip", (text: string) => Buffer.from(text)],
  ])("sent as %s is judged by its text, within the cap (%#)", async (encoding, compress) => {
    const proxy = await scripted(scripts.hangUp);
    const judge = (text: string, check: object) => {
      const head = `HTTP/1.1 200 OK\r\nContent-Encoding: ${encoding}\r\n\r\n`;
      proxy.script = scripts.answer(Buffer.concat([Buffer.from(head), compress(text)]));
      return testProber({ maxBodyBytes: 1000 }).run(proxy, check);
    };
    const [text, long] = ["pong pong pong pong", ".".repeat(100_000)];
    const noise = Array.from({ length: 2000 }, (_, n) => (n * n).toString(36)).join("");
    for (const body of [text, text + long, text + noise]) {
      expect(await judge(body, { expectedBody: text })).toMatchObject(SUCCESS);
    }
    expect(await judge(text, { rejectedBody: [text] })).toMatchObject(failed("UnexpectedBody"));
    expect(await judge(long + text, { expectedBody: text })).toMatchObject({
      message: "the expected text is not in the first 1,000 bytes of the body",
    });
  });

  it("fails with any rejected text, even beside the expected one", async () => {
    const check = { expectedBody: "pong", rejectedBody: ["denied", "captcha"] };
    expect(await testProber().run(await scripted(ok("pong")), check)).toMatchObject(SUCCESS);
    expect(await testProber().run(await scripted(ok("pong captcha")), check)).toMatchObject({
      ...failed("UnexpectedBody"),
      message: 'the body holds the rejected text "captcha"',
    });
  });

  it("matches across chunks and inside a character", async () => {
    const reply = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\np\xc3\r\n3\r\n\xb6ng\r\n0\r\n\r\n";
    const proxy = await scripted(scripts.answer(Buffer.from(reply, "latin1")));
    expect(await testProber().run(proxy, { expectedBody: "pöng" })).toMatchObject(SUCCESS);
  });

  it("may end with the connection, or be absent", async () => {
    const { run } = testProber();
    expect(
      await run(await scripted(scripts.answer("HTTP/1.0 200 OK\n\npong")), { expectedBody: "pong" }),
    ).toMatchObject(SUCCESS);
    const empty = await scripted((socket) => socket.write("HTTP/1.1 204 No Content\r\n\r\n"));
    expect(await run(empty, { expectedStatusCodes: [200, 204] })).toMatchObject(SUCCESS);
  });
});

describe("a request", () => {
  it("carries no header that a login or a URL tried to add", async () => {
    const proxy = await scripted(ok("pong"));
    const credentials = { username: "a\r\nX-Evil: 1", password: "b\r\n\r\nGET /" };
    const url = "http://me:s%40cret%0D%0A@site.test/a b\r\nX-Evil: 1?q=é#part";
    expect(await testProber().run({ ...proxy, credentials }, { url })).toMatchObject(SUCCESS);
    const lines = proxy.requests[0]!.split("\r\n");
    expect(lines[0]).toBe("GET http://site.test/a%20bX-Evil:%201?q=%C3%A9 HTTP/1.1");
    expect(lines).toContain(`Authorization: Basic ${btoa("me:s@cret\r\n")}`);
    expect(lines.filter((line) => line.startsWith("X-Evil"))).toEqual([]);
  });

  it("with a login or a name too long for SOCKS5 fails cleanly", async () => {
    const proxy = await scripted(socks(5, 2), SOCKS);
    const { run } = testProber();
    const credentials = { username: "a", password: "é".repeat(128) };
    expect(await run({ ...proxy, credentials })).toMatchObject(failed("AuthFailed"));
    expect(await run(proxy, { url: `http://${"a.".repeat(130)}test/` })).toMatchObject(failed("TunnelRefused"));
  });

  it("reaches a proxy at an IPv6 address, and names an IPv6 target in brackets", async () => {
    const proxy = await scripted(scripts.answer("HTTP/1.1 403 No\r\n\r\n"), { host: "::1" });
    await testProber().run(proxy, { url: "https://[::1]/" });
    expect(proxy.requests[0]).toMatch(/^CONNECT \[::1\]:443 HTTP\/1.1\r\nHost: \[::1\]:443\r\n/);
  });

  it("for a URL that cannot be fetched is no fault of the proxy", async () => {
    const result = await testProber().run(await scripted(ok("")), { url: "ftp://me:secret@site.test/" });
    expect(result).toMatchObject({ kind: "inconclusive", message: "the URL is not an http or https URL" });
  });
});

describe("a web server in the list", () => {
  const peer = (script: Script) => scripted(script, { scriptsDecoys: true });
  const OWN_PAGE = { ...failed("UnexpectedBody"), place: "proxy", message: expect.stringContaining("relays nothing") };
  const paging =
    (pageOf: (host: string) => string): Script =>
    (socket, request) =>
      ok(pageOf(/Host: (.*)/.exec(request.toString())![1]))(socket, request);

  it("fails a plain check that expects no text", async () => {
    const { port } = await forThisTest(startTarget());
    expect(await testProber().run({ endpoint: { scheme: "http", host: "127.0.0.1", port } })).toMatchObject(OWN_PAGE);
  });

  it.each([
    ["a bill", scripts.billingPage],
    ["nothing", ok("")],
    ["Squid's mark", scripts.answer("HTTP/1.1 200 OK\r\nVia: 1.1 squid\r\nX-Squid-Error: ERR_PAY 0\r\n\r\nPay")],
    ["the host and an id", paging((host) => `Pay to visit http://${host}/. Ref a1-${Math.random()}`)],
  ])("fails if its page shows %s", async (_, script) => {
    expect(await testProber().run(await peer(script))).toMatchObject(OWN_PAGE);
  });

  it("fails behind SOCKS too", async () => {
    const granted = Buffer.from([5, 0, 0, 1, 0, 0, 0, 0, 0, 0]);
    const bill: Script = (socket) => {
      const answer = () => socket.once("data", (request) => scripts.billingPage(socket, request)).write(granted);
      socket.once("data", answer).write(Buffer.from([5, 0]));
    };
    expect(await testProber().run(await scripted(bill, SOCKS))).toMatchObject(OWN_PAGE);
  });

  it("is told from a proxy whose error page has the status 200", async () => {
    const proxy = await peer(paging((host) => (host.endsWith(".invalid") ? "Host not found" : "pong")));
    const result = await testProber().run(proxy);
    expect(result).toMatchObject({ ...SUCCESS, warning: expect.stringContaining("may be its own") });
  });

  it("is told from a proxy that adds no header, at the cost of a second request, except in a routine probe", async () => {
    const [{ url }, proxy] = [await forThisTest(startTarget()), await peer(scripts.forward())];
    for (const isRoutine of [false, true]) {
      const result = await testProber().probe({ ...requestFor(proxy, { url }), isRoutine }, NEVER);
      expect(result).toMatchObject(SUCCESS);
      expect(result).not.toHaveProperty("warning");
    }
    expect(proxy.requests.map((request) => request.includes(".invalid"))).toEqual([false, true, false]);
  });

  it.each([
    ["text is expected", ok("pong"), { expectedBody: "pong" }],
    ["an exit address came", ok("192.0.2.1"), { recordExitAddress: true }],
    ["the status is 204", scripts.answer("HTTP/1.1 204 No Content\r\n\r\n"), { expectedStatusCodes: [200, 204] }],
    ["the reply has Via", scripts.answer("HTTP/1.1 200 OK\r\nVia: 1.1 squid\r\n\r\n"), {}],
  ])("is not suspected when %s", async (_, script, check) => {
    const result = await testProber().run(await peer(script), check);
    expect(result).toMatchObject(SUCCESS);
    expect(result).not.toHaveProperty("warning");
  });
});

describe("a failure", () => {
  it.each([
    ["a 429", "HTTP/1.1 429 X\r\n\r\n", HTTP_URL, 429, "relay"],
    ["a refused tunnel", "HTTP/1.1 503 X\r\n\r\n", HTTPS_URL, 503, "tunnel"],
    ["a refused login", "HTTP/1.1 407 X\r\n\r\n", HTTPS_URL, 407, "proxy"],
  ])("by %s has its status, place and bytes", async (_, reply, url, status, place) => {
    const proxy = await scripted(scripts.answer(reply));
    const result: Record<string, unknown> = await testProber().run(proxy, { url });
    expect([result.status, result.place]).toEqual([status, place]);
    expect(result.bytes).toBe(proxy.requests[0]!.length + reply.length);
  });
});

describe("the fallback", () => {
  it.each(["/status/503", "/hang"])("saves a proxy whose first target gives %s", async (path) => {
    const target = await forThisTest(startTarget());
    const check = { url: target.origin + path, fallbackUrl: target.url, timeoutSeconds: 2 };
    expect(await testProber().run(await scripted(scripts.forward()), check)).toMatchObject({ viaFallback: true });
  });

  it("adds its bytes to those of the first attempt", async () => {
    const [proxy, { run }] = [await scripted(scripts.billingPage), testProber()];
    const { bytes } = await run(proxy, { expectedBody: "pong" });
    expect(await run(proxy, { expectedBody: "pong", fallbackUrl: HTTP_URL })).toMatchObject({ bytes: 2 * bytes! });
  });

  it("is left out after a timeout, and only then, if the scheduler says so", async () => {
    const proxy = await scripted(scripts.silent);
    const request = {
      ...requestFor(proxy, { fallbackUrl: HTTP_URL, timeoutSeconds: 1 }),
      mayFallBackAfterTimeout: () => false,
    };
    expect(await testProber().probe(request, NEVER)).toMatchObject({ ...failed("Timeout"), place: "relay" });
    expect(proxy.connections).toBe(1);
    proxy.script = scripts.hangUp;
    await testProber().probe(request, NEVER);
    expect(proxy.connections).toBe(3);
  });

  it("reports the first target's failure when both fail", async () => {
    const { origin } = await forThisTest(startTarget());
    const check = { url: `${origin}/status/503`, fallbackUrl: `${origin}/status/500` };
    const result = await testProber().run(await scripted(scripts.forward()), check);
    expect(result).toMatchObject({ message: "got status 503, expected 200" });
  });

  it("is held to the same expectations, so a billing page still fails", async () => {
    const result = await testProber().run(await scripted(scripts.billingPage), {
      fallbackUrl: HTTP_URL,
      expectedBody: "pong",
    });
    expect(result).toMatchObject(failed("UnexpectedBody"));
  });

  it.each([
    ["a success", ok("192.0.2.1"), "http"],
    ["a refused login", scripts.answer("HTTP/1.1 407 Who\r\n\r\n"), "http"],
    ["a wrong exit", ok("192.0.2.2"), "http"],
    ["failed TLS with the proxy", scripts.notHttp, "https"],
  ] as const)("is not tried after %s", async (_, script, scheme) => {
    const proxy = await scripted(script, { scheme });
    await testProber().run(proxy, { fallbackUrl: HTTP_URL, expectedExitAddress: "192.0.2.1" });
    expect(proxy.connections).toBe(1);
  });
});

describe("an expected exit", () => {
  it.each([
    ["192.0.2.9", { kind: "success", exitAddress: "192.0.2.9" }],
    ["198.51.100.1", { ...failed("UnexpectedExit"), exitAddress: "198.51.100.1" }],
    ["pong", failed("UnexpectedBody")],
  ])("of 192.0.2.0/24 judges the reply %s", async (body, expected) => {
    expect(await testProber().run(await scripted(ok(body)), { expectedExitAddress: "192.0.2.0/24" })).toMatchObject(
      expected,
    );
  });
});

describe("the control URL", () => {
  it("is fetched directly, past the address guard, and its failure has a cause", async () => {
    const target = await forThisTest(startTarget());
    const prober = testProber({ refusedAddresses: ["127.0.0.0/8"] });
    expect(await prober.control(target.url, 30, NEVER)).toBeUndefined();
    expect(await prober.control(`${target.origin}/status/301`, 30, NEVER)).toBeUndefined();
    expect(await prober.control(`${target.origin}/status/429`, 30, NEVER)).toBeUndefined();
    expect(await prober.control(`${target.origin}/status/503`, 30, NEVER)).toBe("got status 503");
    expect(await prober.control(`${target.origin}/hang`, 0.4, NEVER)).toBe("waited 0.4 s for the whole reply");
    await target.stop();
    expect(await prober.control(target.url, 30, NEVER)).toBe("cannot connect (ECONNREFUSED)");
  });
});

describe("a direct fetch", () => {
  it("is held to the check's status and body, but not its exit, and to the address guard", async () => {
    const target = await forThisTest(startTarget());
    const check = { url: target.url, timeoutSeconds: 30, expectedStatusCodes: [200], headers: { "X-Team": "crawl" } };
    const { direct } = testProber();
    expect(await direct({ ...check, expectedExitAddress: "192.0.2.1" }, NEVER)).toMatchObject(SUCCESS);
    expect(target.requests[0]!.headers["x-team"]).toBe("crawl");
    expect(await direct({ ...check, expectedBody: "ping" }, NEVER)).toMatchObject(failed("UnexpectedBody"));
    expect(await direct({ ...check, url: `${target.origin}/status/429` }, NEVER)).toMatchObject({ status: 429 });
    const guarded = testProber({ refusedAddresses: ["127.0.0.0/8"] });
    expect(await guarded.direct(check, NEVER)).toMatchObject({ kind: "refused" });
    expect(target.requests).toHaveLength(3);
  });
});
