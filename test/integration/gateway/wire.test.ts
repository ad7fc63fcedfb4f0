import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { buffer } from "node:stream/consumers";
import { setImmediate } from "node:timers/promises";
import { gzipSync } from "node:zlib";
import fc from "fast-check";
import { afterAll, beforeAll, describe, expect, it, onTestFinished, vi } from "vitest";
import { addBan } from "../../../lib/state/bans.ts";
import { Client } from "../../../server/gateway/client.ts";
import { leaksIn, PASSWORD } from "../../e2e/credentials/planted.ts";
import { scripts } from "../../support/faulty-proxies.ts";
import { forThisTest, HTTP_URL, scripted } from "../../support/prober-rig.ts";
import { describeWith } from "../../support/programs.ts";
import { startMicrosocks, startSquid, startTinyproxy } from "../../support/proxies.ts";
import { startTarget } from "../../support/target.ts";
import { metric, plain, tunnelled } from "./client.ts";
import { FORWARD, lastResort, pooled, withLogin } from "./rig.ts";

const bytes = (text: string | Buffer) => Buffer.from(text).toString("latin1");
const OK = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";
const KEPT = OK.replace("\r\n", "\r\nConnection: keep-alive\r\n");
const GET = `GET ${HTTP_URL} HTTP/1.1\r\n\r\n`;
const LAST = "Connection: close\r\n\r\n";

/** A server that calls `serve` for each head. `heard` has all that each connection has sent. */
async function rawServer(serve: (socket: Socket) => unknown) {
  const [heard, sockets] = [[] as string[], [] as Socket[]];
  const server = createServer({ noDelay: true }, (socket) => {
    const at = heard.push("") - 1;
    let served = 0;
    sockets.push(socket.setEncoding("latin1").on("error", () => {}));
    socket.on("data", (text) => {
      heard[at] += text;
      for (const heads = heard[at].match(/ HTTP\/1\.\d\r\n.*?\r\n\r\n/gs) ?? []; served < heads.length; served++)
        serve(socket);
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  const open = () => sockets.filter((it) => !it.destroyed).length;
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, heard, sockets, open };
}
const answering = (reply: string) => rawServer((socket) => socket.end(reply, "latin1"));
const keeping = (reply = KEPT) => rawServer((socket) => socket.write(reply));

async function ask(port: number, request: string, way: "write" | "end" = "write") {
  const socket = connect(port, "127.0.0.1");
  socket[way](request, "latin1");
  return bytes(await buffer(socket));
}

function bodyOf(message: string) {
  const at = message.indexOf("\r\n\r\n") + 4;
  if (!/chunked/i.test(message.slice(0, at))) return message.slice(at);
  let [body, rest] = ["", message.slice(at)];
  for (let size; (size = Number.parseInt(rest, 16)) > 0;) {
    const start = rest.indexOf("\n") + 1;
    [body, rest] = [body + rest.slice(start, start + size), rest.slice(start + size + 2)];
  }
  return /^0\r\n(?:.*\r\n)*\r\n$/.test(rest) ? body : undefined;
}
const inChunks = (pieces: string[]) =>
  `${pieces.map((it) => it && `${it.length.toString(16)};a=b\r\n${it}\r\n`).join("")}0\r\n\r\n`;

describeWith(["squid", "tinyproxy", "microsocks"], "beside real proxies", () => {
  const real = {};
  beforeAll(async () => {
    [real.squid, real.tinyproxy, real.socks] = await Promise.all([startSquid(), startTinyproxy(), startMicrosocks()]);
  });
  afterAll(() => Promise.all(Object.values(real).map((it) => it.stop())));

  const NAME = bytes('Content-Disposition: attachment; filename="Россия 报告.pdf" Р\r\n');
  const PACKED = bytes(gzipSync("ok"));
  it.each(
    Object.entries({
      "a file name after the length": { reply: OK.replace("\r\n\r\n", `\r\n${NAME}\r\n`), seen: NAME },
      "a status line in Cyrillic": { reply: OK.replace("OK", bytes("Да")), seen: bytes("200 Да") },
      "an unescaped query": { path: bytes("/?q=März&à"), sent: bytes("GET /?q=März&à HTTP/1.") },
      "a header in Cyrillic": { header: bytes("X-Name: Р\r\n"), sent: bytes("X-Name: Р\r\n") },
      "a method of its own": { method: "RECALL", sent: "RECALL / " },
      "a length that is given twice": { reply: OK.replace("\r\n", "\r\nContent-Length: 2\r\n") },
      "bare line feeds": { reply: OK.replaceAll("\r", "") },
      "no length": { reply: "HTTP/1.0 200 OK\r\n\r\nok" },
      "a half-close": { way: "end" },
      "gzip, chunked": {
        reply: `HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip, chunked\r\n\r\n${inChunks([PACKED])}`,
        seen: "Transfer-Encoding: gzip, chunked\r\n",
        body: PACKED,
      },
    }),
  )("passes on %s", async (_, sample) => {
    const { method = "GET", path = "/", header = "", reply = OK, sent = "", seen = "", body = "ok", way } = sample;
    async function worksThrough(port: number) {
      const site = await answering(reply);
      const request = `${method} ${site.url}${path} HTTP/1.1\r\nHost: site\r\n${header}${LAST}`;
      const got = await ask(port, request, way).catch(() => "");
      return got.includes(seen) && bodyOf(got) === body && site.heard.join().includes(sent);
    }
    const theirs = [await worksThrough(real.squid.port), await worksThrough(real.tinyproxy.port)];
    const ours = [];
    for (const upstream of [real.squid, real.tinyproxy, real.socks])
      ours.push(await worksThrough((await pooled([upstream])).port));
    // As an upstream, either may do better than it does for this client.
    expect(ours).toEqual([...theirs.map((works) => works || expect.any(Boolean)), true]);
  });

  it("reuses a connection to Squid for any site, one through SOCKS for its own, and none to tinyproxy", async () => {
    const sites = [await keeping(), await keeping(KEPT.replace("ok", "no"))];
    async function connectionsOf(upstream) {
      const front = await scripted(scripts.relay(upstream.port), { scheme: upstream.endpoint.scheme });
      const { port } = await pooled([front]);
      for (const turn of [0, 1, 0, 1]) expect((await plain(port, sites[turn].url)).body).toBe(turn ? "no" : "ok");
      return front.connections;
    }
    stopTheClock();
    expect([
      await connectionsOf(real.squid),
      await connectionsOf(real.socks),
      await connectionsOf(real.tinyproxy),
    ]).toEqual([1, 2, 4]);
  });
});

/** So that a slow machine drops no idle connection. */
function stopTheClock() {
  const { setTimeout: later } = globalThis;
  const spies = [
    vi.spyOn(performance, "now").mockReturnValue(0),
    vi
      .spyOn(globalThis, "setTimeout")
      .mockImplementation((work, millis, ...rest) => later(work, millis === 1000 ? 60_000 : millis, ...rest)),
  ];
  onTestFinished(() => spies.forEach((it) => it.mockRestore()));
}

describe("a message", () => {
  it("arrives byte for byte, however it is framed and split", async () => {
    let reply: string[] = [];
    let isWhole: (heard: string) => boolean;
    let heard = "";
    async function dribble(socket: Socket, pieces: string[]) {
      for (const piece of pieces)
        await new Promise((resolve) => socket.write(piece, "latin1", resolve)).then(() => setImmediate());
    }
    const upstream = await scripted((socket, first) => {
      const hear = (chunk) => isWhole((heard += bytes(chunk))) && dribble(socket, reply).then(() => socket.end());
      heard = "";
      socket.on("data", hear);
      void hear(first);
    });
    const { port } = await pooled([withLogin(upstream, `me:${PASSWORD}`)]);
    const text = (min: number) => fc.uint8Array({ min, maxLength: 30 }).map((it) => bytes(Buffer.from(it)));
    const message = (...framings: string[]) =>
      fc.record({
        header: text(0x80).map((value) => `x-Any:${value}\r\n`),
        pieces: fc.array(text(0), { maxLength: 4 }),
        framing: fc.constantFrom("length", "chunked", ...framings),
        cuts: fc.array(fc.nat(), { maxLength: 12 }),
      });
    function split(first: string, { header, pieces, framing, cuts }) {
      const body = framing === "chunked" ? inChunks(pieces) : pieces.join("");
      const frame = { length: `Content-Length: ${body.length}\r\n`, chunked: "Transfer-Encoding: chunked\r\n" };
      const whole = `${first}\r\n${header}${frame[framing] ?? ""}${LAST}${body}`;
      const ends = [...cuts.map((it) => it % whole.length).toSorted((a, b) => a - b), whole.length];
      return ends.map((end, index) => whole.slice(ends[index - 1] ?? 0, end));
    }
    const property = fc.asyncProperty(
      message(),
      message("close"),
      fc.constantFrom(200, 404),
      async (up, down, status) => {
        reply = split(`HTTP/1.1 ${status} Any`, down);
        isWhole = (it) => bodyOf(it) === up.pieces.join("");
        const socket = connect({ port, host: "127.0.0.1", noDelay: true });
        const [got] = await Promise.all([
          buffer(socket).then(bytes),
          dribble(socket, split(`PUT ${HTTP_URL} HTTP/1.1`, up)),
        ]);
        expect([heard, got]).toEqual([expect.stringContaining(up.header), expect.stringContaining(down.header)]);
        expect([bodyOf(heard), bodyOf(got)]).toEqual([up.pieces.join(""), down.pieces.join("")]);
      },
    );
    await fc.assert(property, { seed: 1, numRuns: 300 });
  });

  it.each([
    "Content-Length: 1\r\nContent-Length: 2\r\n\r\nab",
    "Content-Length: +2\r\n\r\nab",
    "Content-Length : 2\r\n\r\nab",
    "Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
    "Transfer-Encoding: chunked, chunked\r\n\r\n0\r\n\r\n",
    "Transfer-Encoding: xchunked\r\n\r\n0\r\n\r\n",
    "Transfer-Encoding: chunked\xa0\r\n\r\n0\r\n\r\n",
    "Transfer-Encoding: chunked\r\n\r\n0x1\r\na\r\n0\r\n\r\n",
    "Transfer-Encoding: chunked\r\n\r\n1\r\nab\r\n0\r\n\r\n",
    "X-A: b\rContent-Length: 2\r\n\r\nab",
  ])("is refused where it could be framed in two ways: %j", async (rest) => {
    const upstream = await answering(OK);
    const got = await ask((await pooled([upstream])).port, `POST ${HTTP_URL} HTTP/1.1\r\n${rest}${GET}`, "end");
    expect([got.match(/HTTP\/1\.1 \d+/g), upstream.heard]).toEqual([["HTTP/1.1 400"], []]);
  });

  it("is refused if it is too large, or no HTTP, or ends before its body does", async () => {
    const { port } = await pooled([await rawServer(() => {})]);
    expect(await ask(port, `GET ${HTTP_URL} HTTP/1.1\r\nCookie: ${"a".repeat(70_000)}`)).toMatch(/^HTTP\/1.1 431/);
    expect(await ask(port, "\x05\x01\x00")).toMatch(/^HTTP\/1.1 400/);
    expect(await ask(port, `PUT ${HTTP_URL} HTTP/1.1\r\nContent-Length: 9\r\n\r\nab`, "end")).toMatch(/^HTTP\/1.1 400/);
    expect(await ask(port, `PUT /healthz HTTP/1.1\r\nContent-Length: 99999\r\n\r\n${"a".repeat(20_000)}`)).toMatch(
      / 413 /,
    );
  });

  it("keeps its interim replies and trailers", async () => {
    const hints = "HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n";
    const upstream = await answering(
      `${hints}HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n0\r\nSum: 1\r\n\r\n`,
    );
    const got = await ask(
      (await pooled([upstream])).port,
      `PUT ${HTTP_URL} HTTP/1.1\r\nExpect: 100-continue\r\n${LAST}`,
    );
    expect(got).toMatch(new RegExp(`^HTTP/1.1 100 Continue\r\n\r\n${hints}HTTP/1.1 200.*0\r\nSum: 1\r\n\r\n$`, "s"));
  });

  it("may switch to another protocol", async () => {
    const upgrade = "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n";
    const upstream = await rawServer((socket) => socket.write(`HTTP/1.1 101 Go\r\n${upgrade}hello`));
    const got = await ask((await pooled([upstream])).port, `GET ${HTTP_URL} HTTP/1.1\r\n${upgrade}\xff\0`, "end");
    expect(got).toMatch(/^HTTP\/1.1 101 Go\r\nUpgrade: websocket\r\n.*Connection: Upgrade\r\n\r\nhello$/s);
    expect(upstream.heard).toEqual([expect.stringContaining(`${upgrade}\xff\0`)]);
  });

  it("that has switched protocols is closed by a ban, as a tunnel is", async () => {
    const upgrade = "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n";
    const upstream = await keeping(`HTTP/1.1 101 Go\r\n${upgrade}`);
    const { port, host, names } = await pooled([upstream]);
    const socket = connect(port, "127.0.0.1").on("error", () => {});
    socket.write(`GET ${HTTP_URL} HTTP/1.1\r\n${upgrade}`);
    await once(socket, "data");
    await addBan(host, { proxy: names[0], site: new URL(HTTP_URL).hostname, millis: 60_000 });
    await expect.poll(() => [socket.destroyed, upstream.open()], { timeout: 15_000 }).toEqual([true, 0]);
  });

  it("is whole for a client that has stopped sending and was checked on meanwhile", async () => {
    const upstream = await rawServer(() => {});
    const socket = connect((await pooled([upstream])).port, "127.0.0.1").end(GET);
    await once(socket, "readable");
    await expect.poll(() => upstream.heard.join()).toContain("GET");
    upstream.sockets[0].end(OK);
    expect(bytes(await buffer(socket))).toMatch(/^HTTP\/1.1 200 OK\r\n.*ok$/s);
  });
});

describe("a reply that has no length", () => {
  const START = "HTTP/1.1 200 OK\r\n\r\nhalf";

  it("shows a reset that comes together with its data", async () => {
    const { port } = await pooled([await rawServer((socket) => socket.write(START, () => socket.resetAndDestroy()))]);
    await expect(plain(port, HTTP_URL)).rejects.toThrow(/aborted|hang up/);
  });

  it("shows a reset to an HTTP/1.0 client too", async () => {
    const upstream = await rawServer((socket) => socket.write(START));
    const socket = connect((await pooled([upstream])).port, "127.0.0.1");
    socket.write(GET.replace("1.1", "1.0"));
    await once(socket, "data");
    upstream.sockets[0].resetAndDestroy();
    await expect(buffer(socket)).rejects.toThrow("ECONNRESET");
  });

  it("shows that the gateway gave up on it", async () => {
    const { port } = await pooled([await keeping(START)], { gateway: { idleTimeout: "1s" } });
    await expect(ask(port, GET.replace("1.1", "1.0"))).rejects.toThrow("ECONNRESET");
  });

  it("waits for a slow reader, which holds the upstream back and loses nothing", async () => {
    const size = 40_000_000;
    const upstream = await answering(`HTTP/1.1 200 OK\r\n\r\n${"x".repeat(size)}`);
    const socket = connect((await pooled([upstream])).port, "127.0.0.1").end(GET.replace("1.1", "1.0"));
    await once(socket, "readable");
    for (let turn = 0; turn < 2000; turn++) await setImmediate();
    expect(upstream.sockets[0].writableLength).toBeGreaterThan(0);
    expect(bodyOf(bytes(await buffer(socket)))).toHaveLength(size);
  });
});

describe("the upstream's login", () => {
  const password = `${PASSWORD}>>>???"ä`;
  const sent = Buffer.from(`me:${password}`).toString("base64");
  const through = async (reply: string) =>
    (await pooled([withLogin(await answering(reply), `me:${encodeURIComponent(password)}`)])).port;
  const each = (escape: (code: number) => string) => (text: string) =>
    text.replace(/[^]/g, (it) => escape(it.charCodeAt(0)));

  it.each(
    Object.entries({
      "a URL, twice": (text) => encodeURIComponent(encodeURIComponent(text)),
      HTML: each((code) => `&#${code};`),
      JSON: (text) => bytes(JSON.stringify(text).replaceAll("/", "\\/")),
      JavaScript: each((code) => `\\u${code.toString(16).padStart(4, "0")}`),
    }),
  )("is found escaped for %s", async (_, escape) => {
    for (const form of [sent, password]) {
      const port = await through(`HTTP/1.1 400 Bad\r\n\r\n${"%25".repeat(60_000)}${escape(form)}`);
      expect(await plain(port, HTTP_URL)).toMatchObject({ status: 400, body: expect.stringContaining("withheld") });
    }
  });

  it("is found in a compressed page", async () => {
    const port = await through(`HTTP/1.1 400 Bad\r\nContent-Encoding: gzip\r\n\r\n${bytes(gzipSync(sent.repeat(9)))}`);
    expect((await plain(port, HTTP_URL)).body).toContain("withheld");
  });

  it.each([200, 500])("cuts a %i short, however late it comes", async (status) => {
    const page = ".".repeat(3_000_000);
    const whole = await plain(await through(`HTTP/1.1 ${status} Any\r\n\r\n${page}`), HTTP_URL);
    const got = await ask(await through(`HTTP/1.1 ${status} Any\r\n\r\n${page}${sent}.`), GET, "end");
    expect([whole.body === page, got.includes(sent), got.endsWith("0\r\n\r\n"), leaksIn(got)]).toEqual([
      true,
      false,
      false,
      [],
    ]);
  });
});

describe("one client", () => {
  it("loses nothing by pausing near the end of its last reply", async () => {
    const size = 40_000_000;
    const server = createServer({ allowHalfOpen: true });
    await once(server.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => void server.close());
    const socket = connect((server.address() as AddressInfo).port, "127.0.0.1").end(`GET / HTTP/1.1\r\n${LAST}`);
    const [accepted] = await once(server, "connection");
    const client = new Client(accepted, 300_000, () => client.answer(["HTTP/1.1 200 OK\r\n", "x".repeat(size)]));
    await once(accepted, "timeout");
    expect(bodyOf(bytes(await buffer(socket)))).toHaveLength(size);
  });

  it("has one request under way, however many it pipelines", async () => {
    stopTheClock();
    const upstream = await scripted((socket) => socket.on("data", () => socket.write(KEPT)).write(KEPT));
    const got = await ask((await pooled([upstream])).port, GET.repeat(2000), "end");
    expect([got.match(/\r\n\r\nok/g)?.length, upstream.connections]).toEqual([2000, 1]);
  });

  it.each(["127.0.0.1", "localhost"])("is not sent round through the gateway's own address, as %s", async (host) => {
    const [site, good] = [await forThisTest(startTarget()), await scripted(FORWARD)];
    const { port, list } = await pooled([]);
    const own = { url: `http://${host}:${port}` };
    await list([own]);
    for (const send of [plain, tunnelled])
      await expect.poll(async () => (await send(port, site.url)).error).toContain("a loop");
    await list([own, lastResort(good)]);
    for (const send of [plain, tunnelled])
      await expect.poll(async () => (await send(port, site.url)).body).toBe("pong");
  });

  it("is not turned away without a warning", async () => {
    const { port, warnings } = await pooled([], { gateway: { maxConnections: 1 } });
    const first = connect(port, "127.0.0.1");
    onTestFinished(() => void first.destroy());
    await once(first, "connect");
    await plain(port, HTTP_URL);
    expect(warnings.join()).toContain("gateway.maxConnections");
  });
});

describe("an upstream connection", () => {
  it("serves one login, and its bytes count while it is open", async () => {
    stopTheClock();
    const upstream = await keeping();
    const { port } = await pooled(
      ["a", "b"].map((it) => ({ ...withLogin(upstream, `${it}:pw`), state: { labels: { it } } })),
    );
    for (const label of "ababab") await plain(port, HTTP_URL, { user: `it=${label}` });
    expect(upstream.heard.map((it) => it.match(/(?<=Basic )\S+/g))).toEqual(
      ["a", "b"].map((it) => Array(3).fill(btoa(`${it}:pw`))),
    );
    expect(await metric(port, 'bytes_total{direction="received"}')).toBe(6 * KEPT.length);
    expect(await metric(port, 'bytes_total{direction="sent"}')).toBe(upstream.heard.join("").length);
  });

  it("serves one client, since a vendor may give each connection an exit", async () => {
    stopTheClock();
    const tokens = { ADS: "the-token-of-the-ads", SEARCH: "the-token-of-the-search" };
    for (const [name, token] of Object.entries(tokens)) vi.stubEnv(name, token);
    onTestFinished(() => void vi.unstubAllEnvs());
    const upstream = await keeping();
    const clients = { ads: { token: { env: "ADS" } }, search: { token: { env: "SEARCH" } } };
    const { port } = await pooled([upstream], { clients });
    for (const password of [tokens.ADS, tokens.SEARCH, tokens.ADS])
      await plain(port, HTTP_URL, { user: "x", password });
    expect(upstream.heard.map((it) => it.match(/GET /g).length)).toEqual([2, 1]);
  });

  it("is closed when it stays idle", async () => {
    const upstream = await keeping();
    await plain((await pooled([upstream])).port, HTTP_URL);
    await expect.poll(upstream.open).toBe(0);
  });

  it.each([
    ["it does not offer to stay", OK, {}],
    ["it stays for a second only", KEPT.replace("\r\n", "\r\nKeep-Alive: timeout=1\r\n"), {}],
    ["more follows the reply", `${KEPT}${OK}`, {}],
    ["a GET had a body", KEPT, { body: "ab", headers: { "Content-Length": "2" } }],
    ["the client logged it in", KEPT, { headers: { Authorization: "NTLM abc" } }],
  ])("is not used again if %s", async (_, reply, asking) => {
    const upstream = await keeping(reply);
    const { port } = await pooled([upstream]);
    for (let turn = 0; turn < 2; turn++) expect((await plain(port, HTTP_URL, asking)).body).toBe("ok");
    expect(upstream.heard).toHaveLength(2);
  });

  it("is dropped if it speaks while idle, and a GET that it loses is not repeated", async () => {
    stopTheClock();
    let served = 0;
    const upstream = await rawServer((socket) => (++served < 3 ? socket.write(KEPT) : socket.end()));
    const { port } = await pooled([upstream]);
    await plain(port, HTTP_URL);
    upstream.sockets[0].write("HTTP/1.1 408 Timeout\r\n\r\n");
    await expect.poll(upstream.open, { timeout: 30_000 }).toBe(0);
    expect((await plain(port, HTTP_URL)).body).toBe("ok");
    expect([(await plain(port, HTTP_URL)).error, served]).toEqual([expect.stringContaining("not repeated"), 3]);
  });
});

it.each([
  ["402 Pay", "GET"],
  ["402 Pay\r\nX-Webshare-Reason: bandwidthlimit", "GET POST"],
  ["403 No\r\nx-brd-err-code: policy_20050", "GET POST"],
  ["403 No\r\nX-Squid-Error: ERR_ACCESS_DENIED 0", "GET"],
  ['502 No\r\nProxy-Status: a; error=dns_error; details="x; error=other"', "GET POST"],
  ["502 No\r\nProxy-Status: a; error=connection_terminated", ""],
  ["502 No\r\nProxy-Status: a; error=connection_read_timeout, b; error=connection_refused", ""],
  ["502 No\r\nX-Squid-Error: ERR_ZERO_SIZE_OBJECT 0", ""],
  ["500 Unable to connect", ""],
  ["200 OK\r\nProxy-Status: a; error=dns_error", ""],
  ["429 Slow", ""],
])("after the reply %j, another upstream is tried for: %s", async (head, expected) => {
  const [bad, good] = [await answering(`HTTP/1.1 ${head}\r\n\r\n`), await answering(OK)];
  const repeated = [];
  for (const method of ["GET", "POST"]) {
    const { port } = await pooled([bad, lastResort(good)]);
    const { status, body } = await plain(port, HTTP_URL, { method });
    if (body === "ok") repeated.push(method);
    else expect(status).toBe(Number.parseInt(head, 10));
  }
  expect([repeated.join(" "), bad.heard.length]).toEqual([expected, 2]);
});
