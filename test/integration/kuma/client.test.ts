import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import fc from "fast-check";
import { Server } from "socket.io";
import { afterAll, beforeAll, beforeEach, describe, expect, it, onTestFinished } from "vitest";
import { connectKuma } from "../../../lib/kuma/client.ts";
import { kumaAddress, KumaRefusedError } from "../../../lib/kuma/kuma.ts";
import { beatSchema, causeOf } from "../../../lib/kuma/wire.ts";
import { KUMAS, startKuma } from "../../support/kuma.ts";
import { startRelay } from "../../support/kuma-relay.ts";
import { ADMIN, startStandIn } from "../../support/kuma-stand-in.ts";
import { freePort, outputOf, tempDir } from "../../support/process.ts";

async function connect(options, signal = new AbortController().signal) {
  const client = await connectKuma({ timeoutMillis: 60_000, ...options }, signal);
  onTestFinished(() => client.close());
  return client;
}

async function started(starting) {
  const server = await starting;
  onTestFinished(() => server.stop());
  return server;
}

const WEB = { type: "http", name: "web", url: "http://127.0.0.1:9/", interval: 60, retryInterval: 60, active: false };
const web = (fields = {}) => ({ ...WEB, accepted_statuscodes: ["200-299"], ...fields });

describe.each(KUMAS)("the client of Kuma %s", (version) => {
  let kuma;
  beforeAll(async () => void (kuma = await startKuma(version)));
  beforeEach(() => kuma.reset());
  afterAll(() => kuma?.stop());
  const logIn = (options = {}, signal?) =>
    connect({ url: kuma.url, ...(!("credentials" in options) && kuma.login), ...options }, signal);

  it("logs in with a password, and lists monitors by id with their tags", async () => {
    const ids = [await kuma.add({ name: "b" }, { team: "shop" }), await kuma.add({ name: "a" })];
    const client = await logIn({ url: kuma.directUrl, credentials: ADMIN });
    expect(await client.list()).toMatchObject([
      { id: ids[0], name: "b", tags: [{ name: "team", value: "shop" }] },
      { id: ids[1], name: "a", tags: [] },
    ]);
  });

  it("says which credential is wrong, without quoting it", async () => {
    await expect(logIn({ credentials: { username: "admin", password: "hunter2" } })).rejects.toThrow(
      /^cannot log in to Kuma at http:\/\/[\d.:]+: wrong user name or password$/,
    );
    await expect(logIn({ credentials: { token: "hunter2" } })).rejects.toThrow(/token is not valid|has no tokens/);
    await expect.poll(() => kuma.relay.connections()).toBe(0);
  });

  it("says that a login is needed when it has no credentials", async () => {
    await expect(logIn({ credentials: undefined, timeoutMillis: 3000 })).rejects.toThrow(/Set monitors.username/);
  });

  it("points an account with two-factor authentication to a token", async () => {
    kuma.relay.intercept("login", ({ answer }) => answer({ tokenRequired: true }));
    await expect(logIn({ credentials: ADMIN })).rejects.toThrow(/two-factor.*monitors.token/);
  });

  it("adds, edits, tags, resumes and deletes a monitor", async () => {
    const client = await logIn();
    const id = await client.add(web());
    await client.edit(id, { ...(await client.get(id)).fields, interval: 90 });
    await client.tag(id, { name: "fresh", color: "#000000", value: "x" });
    await client.setActive(id, true);
    expect(await kuma.monitor(id)).toMatchObject({ interval: 90, active: true, tags: [{ name: "fresh", value: "x" }] });
    await client.delete(id);
    expect(await client.get(id)).toBeUndefined();
  });

  it("adds a monitor's own fields back as an equal copy", async () => {
    const client = await logIn();
    const notificationIDList = { [await kuma.addNotification()]: true };
    const original = await client.get(await kuma.add({ basic_auth_pass: "hunter2", notificationIDList }));
    expect((await client.get(await client.add(original.fields))).fields).toEqual(original.fields);
  });

  it("never lets an id turn an add into an edit", async () => {
    const id = await kuma.add({ name: "theirs" });
    await (await logIn()).add(web({ id, name: "mine" }));
    expect((await kuma.monitors()).map(({ name }) => name)).toEqual(["theirs", "mine"]);
  });

  it("keeps a monitor's password out of a refusal, and stays usable", async () => {
    const client = await logIn();
    const error = await client.add(web({ basic_auth_pass: "hunter2", colour: 1 })).catch((thrown) => thrown);
    expect(error).toEqual(new KumaRefusedError("Kuma refused add: this version has no field colour"));
    await expect(client.add(web({ body: "x".repeat(1_000_000) }))).rejects.toThrow(/at most 1 MB/);
    expect(await client.list()).toEqual([]);
  });

  it("takes the list just before its own answer, not a stale one on either side", async () => {
    const id = await kuma.add();
    const client = await logIn();
    kuma.relay.intercept("getMonitorList", ({ client: socket, forward, answer }) => {
      socket.emit("monitorList", {});
      forward((reply) => {
        answer(reply);
        socket.emit("monitorList", {});
      });
    });
    expect(await client.list()).toMatchObject([{ id }]);
  });

  it("fails when the list never arrives, though an earlier one did", async () => {
    const client = await logIn();
    await client.list();
    kuma.relay.mute("monitorList");
    await expect(client.list()).rejects.toThrow(/sent no monitor list/);
  });

  it("fails on a list in which one monitor lacks its tags", async () => {
    const client = await logIn();
    kuma.relay.intercept("getMonitorList", ({ client: socket, answer }) => {
      socket.emit("monitorList", { 7: { id: 7, name: "web" } });
      answer({ ok: true });
    });
    await expect(client.list()).rejects.toThrow(/misshapen monitor list \(at 7.tags\)/);
  });

  it("does not take a failed read for a missing monitor", async () => {
    const client = await logIn();
    kuma.relay.intercept("getMonitor", ({ answer }) =>
      answer({ ok: false, msg: "Knex: Timeout acquiring a connection" }),
    );
    await expect(client.get(1)).rejects.toThrow(KumaRefusedError);
  });

  it("ends a call when its run ends", async () => {
    const run = new AbortController();
    const client = await logIn({}, run.signal);
    kuma.relay.intercept("getMonitor", () => run.abort());
    await expect(client.get(1)).rejects.toThrow(/the run ended/);
    await expect(client.list()).rejects.toThrow(/the run ended/);
  });

  it("reaches a Kuma under a path prefix", async () => {
    const { url } = await started(startRelay(kuma.directUrl, { prefix: "/tools/kuma" }));
    expect(await (await logIn({ url: `${url}/` })).list()).toEqual([]);
  });

  it("sends the headers that a proxy in front wants, on the socket and for a status page", async () => {
    const headers = { authorization: `Basic ${btoa("me:hunter2")}` };
    const { url } = await started(startRelay(kuma.directUrl, headers));
    await expect(logIn({ url })).rejects.toThrow(/401.*monitors.headers/);
    await kuma.savePage("public", { Shop: [] });
    expect(await (await logIn({ url, headers })).sections("public")).toMatchObject([{ name: "Shop" }]);
  });

  it("trusts a private CA only when told to", async () => {
    const [key, cert] = [join(tempDir(), "key.pem"), join(tempDir(), "cert.pem")];
    const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=kuma -addext".split(" ");
    await outputOf("openssl", [...request, "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", cert]);
    const tls = { key: readFileSync(key), cert: readFileSync(cert, "utf8") };
    const { url } = await started(startRelay(kuma.directUrl, { tls }));
    await expect(logIn({ url })).rejects.toThrow(/self.signed certificate/);
    expect(await (await logIn({ url, ca: tls.cert })).list()).toEqual([]);
  });
});

describe("connecting", () => {
  async function serve(attach) {
    const http = createServer((_, response) => response.writeHead(404).end());
    const sockets = attach?.(http);
    await once(http.listen(0, "127.0.0.1"), "listening");
    onTestFinished(async () => {
      await (sockets ?? http).close();
    });
    return `http://127.0.0.1:${http.address().port}`;
  }

  it.each(["1.23.17", "2.5.3", "3.0.0-beta.0"])(
    "needs no credentials where %s has authentication off",
    async (version) => {
      const { url } = await started(startStandIn({ version, disableAuth: true }));
      expect(await (await connect({ url })).list()).toEqual([]);
    },
  );

  it("sends nothing before a slow greeting", async () => {
    const standIn = await started(startStandIn());
    standIn.options.greetAfterMillis = 500;
    expect(await (await connect({ url: standIn.url, credentials: ADMIN })).list()).toEqual([]);
  });

  it.each(["1.21.3", "4.0.0"])("refuses version %s", async (version) => {
    const { url } = await started(startStandIn({ version }));
    await expect(connect({ url, credentials: ADMIN })).rejects.toThrow(`it is ${version}, and only 1.23, 2.x and 3.0`);
  });

  it("signs in to Kuma 3 over HTTP, and says that it takes no token", async () => {
    const { url } = await started(startStandIn({ version: "3.0.0-beta.0" }));
    expect(await (await connect({ url, credentials: ADMIN })).list()).toEqual([]);
    await expect(connect({ url, credentials: { ...ADMIN, password: "x" } })).rejects.toThrow(/wrong user name or/);
    await expect(connect({ url, credentials: { token: "a.b.c" } })).rejects.toThrow(/Kuma 3 has no tokens/);
  });

  it("spends one login however often a process connects, and another when its session is void", async () => {
    const { url } = await started(startStandIn({ loginsLeft: 2 }));
    const options = { url, credentials: ADMIN, sessions: new Map() };
    for (let run = 0; run < 5; run++) await connect(options);
    for (const key of options.sessions.keys()) options.sessions.set(key, { token: "void" });
    for (let run = 0; run < 2; run++) await connect(options);
    await expect(connect({ url, credentials: ADMIN })).rejects.toThrow(/too many logins/);
  });

  it("says so when a login gets no answer", async () => {
    const url = await serve((http) => {
      const server = new Server(http);
      server.on("connection", (socket) => socket.emit("info", {}));
      return server;
    });
    await expect(connect({ url, credentials: ADMIN, timeoutMillis: 3000 })).rejects.toThrow(
      /login within 3s. It is overloaded/,
    );
  });

  it("says so when the server is not a Kuma, or not there", async () => {
    await expect(connect({ url: await serve() })).rejects.toThrow(/cannot speak to Kuma.*404.*monitors.url/);
    await expect(connect({ url: `http://127.0.0.1:${await freePort()}` })).rejects.toThrow(/ECONNREFUSED/);
    const url = await serve((http) => new Server(http));
    await expect(connect({ url, timeoutMillis: 200 })).rejects.toThrow(/did not greet us within 200ms. Is it/);
  });

  it("knows a Kuma by its URL without credentials or a final slash", () => {
    expect(kumaAddress("https://me:hunter2@Kuma.example:443/up/?x=1")).toBe("https://kuma.example/up");
  });
});

it("never repeats a value that Kuma quotes in an error", () => {
  const quoting = [
    (value) => `insert into \`monitor\` (\`body\`) values ('${value}') - SQLITE_BUSY: database is locked`,
    (value) => `UPDATE monitor SET body = '${value}' - Data too long for column 'body' at row 1`,
    (value) => `Headers must be valid JSON: Unexpected token 'x', "${value}" is not valid JSON`,
  ];
  fc.assert(
    fc.property(fc.constantFrom(...quoting), fc.string(), fc.string(), (quote, before, after) => {
      expect(causeOf({ ok: false, msg: quote(`${before}hunter2${after}`) })).not.toContain("hunter2");
    }),
    { seed: 1 },
  );
});

it.each([
  ["Request failed with status code 503", "the answer had the status 503"],
  ["getaddrinfo ENOTFOUND hunter2.example", "the host's name was not found"],
  ["connect ECONNREFUSED 10.0.0.1:443", "Kuma could not connect"],
  ["timeout of 48000ms exceeded", "no answer came in time"],
  ["certificate has expired", "the certificate was not accepted"],
  ["200 - OK, but keyword is not in [hunter2 certificate]", "the keyword was missing, or was there and must not be"],
  ["JSON query does not pass (comparing ENOTFOUND == hunter2)", "the JSON query gave another value"],
  ["password authentication failed for hunter2", undefined],
  [null, undefined],
])("gives the cause of a failed check in words of its own: %s", (msg, cause) => {
  const beat = beatSchema.parse({ status: 0, time: "2027-01-04 10:00:00.000", msg });
  expect(beat).toEqual({ status: "down", time: Date.UTC(2027, 0, 4, 10), cause });
});
