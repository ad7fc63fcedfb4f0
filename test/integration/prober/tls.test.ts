import type { Server } from "node:https";
import { connect } from "node:net";
import type { TLSSocket } from "node:tls";
import { beforeAll, expect, it, onTestFinished, vi } from "vitest";
import { scripts } from "../../support/faulty-proxies.ts";
import { describeWith } from "../../support/programs.ts";
import { createCa, type PrivateCa, startTarget } from "../../support/target.ts";
import { failed, forThisTest, NEVER, requestFor, scripted, SUCCESS, testProber } from "../../support/prober-rig.ts";

describeWith(["openssl"], "TLS in a probe", () => {
  let ca: PrivateCa;
  beforeAll(() => void (ca = createCa()));

  it("refuses a certificate from an unknown CA, whatever the environment says", async () => {
    vi.stubEnv("NODE_TLS_REJECT_UNAUTHORIZED", "0");
    onTestFinished(() => void vi.unstubAllEnvs());
    const { url } = await forThisTest(startTarget({ tls: ca.issue() }));
    expect(await testProber().run(await scripted(scripts.forward()), { url })).toMatchObject({
      ...failed("TLSFailed"),
      message: "TLS with the target failed (UNABLE_TO_VERIFY_LEAF_SIGNATURE)",
    });
  });

  it("checks the certificate against the target's name, not the proxy's, and sends that name", async () => {
    const target = await forThisTest(startTarget({ tls: ca.issue("DNS:site.test") }));
    const proxy = await scripted(scripts.forward());
    const { run } = testProber({ ca: ca.pem });
    expect(await run(proxy, { url: `https://site.test:${target.port}/` })).toMatchObject(SUCCESS);
    expect((target.requests[0]!.socket as TLSSocket).servername).toBe("site.test");
    for (const host of ["other.test", "127.0.0.1"]) {
      const result = await run(proxy, { url: `https://${host}:${target.port}/` });
      expect(result).toMatchObject({ message: "TLS with the target failed (ERR_TLS_CERT_ALTNAME_INVALID)" });
    }
  });

  it("notices a swapped certificate on the very next probe", async () => {
    const target = await forThisTest(startTarget({ tls: ca.issue() }));
    const proxy = await scripted(scripts.forward());
    const { run } = testProber({ ca: ca.pem });
    expect(await run(proxy, { url: target.url })).toMatchObject(SUCCESS);
    const server = target.server as Server;
    server.setSecureContext({ ...createCa().issue(), ticketKeys: server.getTicketKeys() });
    expect(await run(proxy, { url: target.url })).toMatchObject(failed("TLSFailed"));
  });

  async function resuming(tls = {}) {
    const target = await forThisTest(startTarget({ tls: { ...ca.issue(), ...tls } }));
    const request = requestFor(await scripted(scripts.forward()), { url: target.url });
    const prober = testProber({ ca: ca.pem });
    target.respond = ({ socket }, response) => response.writeHead(socket.isSessionReused() ? 200 : 201).end();
    const run = async (changes) => {
      const result = await prober.probe({ ...request, ...changes }, NEVER);
      return result.kind === "success" ? "resumed" : result.reason === "UnexpectedStatus" ? "full" : result.reason;
    };
    return { run, server: target.server as Server };
  }

  it("resumes a session only where it may, and only with TLS 1.3", async () => {
    const [modern, old] = [await resuming(), await resuming({ maxVersion: "TLSv1.2" })];
    const seen = [];
    for (const isRoutine of [true, true, false, true])
      seen.push([await modern.run({ isRoutine }), await old.run({ isRoutine })]);
    expect(seen.join(" ")).toBe("full,full resumed,full full,full resumed,full");
  });

  it("catches a proxy that intercepts a resumed session", async () => {
    const { run } = await resuming();
    const impostor = await forThisTest(startTarget({ tls: createCa().issue() }));
    const { endpoint } = await scripted((socket) => {
      socket.write("HTTP/1.1 200 OK\r\n\r\n");
      socket.pipe(connect(impostor.port, "127.0.0.1").on("error", () => {})).pipe(socket);
    });
    await run({});
    expect([await run({ isRoutine: true }), await run({ isRoutine: true, endpoint })]).toEqual([
      "resumed",
      "TLSFailed",
    ]);
  });

  it("lets no resumed probe pass once a full handshake has met a bad certificate", async () => {
    const { run, server } = await resuming();
    await run({});
    server.setSecureContext({ ...createCa().issue(), ticketKeys: server.getTicketKeys() });
    const seen = [await run({ isRoutine: true }), await run({}), await run({ isRoutine: true })];
    expect(seen).toEqual(["resumed", "TLSFailed", "TLSFailed"]);
  });

  it("stops offering tickets to a target that declines them", async () => {
    const { run, server } = await resuming();
    for (let turn = 0; turn < 12; turn++) {
      server.setTicketKeys(Buffer.alloc(48, turn));
      await run({ isRoutine: true });
    }
    expect(await run({ isRoutine: true })).toBe("full");
  });

  it("goes through an https proxy to both kinds of target, and closes every layer", async () => {
    const proxy = await scripted(scripts.forward(), { tls: ca.issue() });
    const { run } = testProber({ ca: ca.pem });
    for (const tls of [undefined, ca.issue()]) {
      const { url, origin } = await forThisTest(startTarget({ tls }));
      expect(await run(proxy, { url, expectedBody: "pong" })).toMatchObject(SUCCESS);
      expect(await run(proxy, { url: `${origin}/hang`, timeoutSeconds: 0.4 })).toMatchObject(failed("Timeout"));
    }
    await expect.poll(proxy.open).toBe(0);
  });

  it("counts the bytes that a relay on the way counts, with both layers of TLS", async () => {
    const { url } = await forThisTest(startTarget({ tls: ca.issue() }));
    const proxy = await scripted(scripts.forward(), { tls: ca.issue() });
    let relayed = () => 0;
    const relay = await scripted(
      (socket, first) => {
        const onward = connect(proxy.port, "127.0.0.1").on("error", () => {});
        onward.write(first);
        socket.pipe(onward).pipe(socket);
        relayed = () => socket.bytesRead + socket.bytesWritten;
      },
      { scheme: "https" },
    );
    const { bytes } = await testProber({ ca: ca.pem }).run(relay, { url });
    // A notice of closing may be on its way in either direction.
    expect(Math.abs(relayed() - bytes!)).toBeLessThan(100);
  });

  it("sends no login to an https proxy that it cannot trust", async () => {
    const proxy = await scripted(scripts.forward(), { tls: ca.issue("DNS:other.test") });
    const result = await testProber({ ca: ca.pem }).run({ ...proxy, credentials: { username: "a", password: "b" } });
    expect(result).toMatchObject({ message: "TLS with the proxy failed (ERR_TLS_CERT_ALTNAME_INVALID)" });
    expect(proxy.requests).toEqual([]);
  });

  it.each(["HTTP/1.1 201 Created\r\n\r\n", "HTTP/1.0 200 OK\n\n", "HTTP/1.0 200 OK\r\nContent-Length: 5\r\n\r\n"])(
    "takes %j as a granted tunnel",
    async (reply) => {
      const { url } = await forThisTest(startTarget({ tls: ca.issue() }));
      expect(await testProber({ ca: ca.pem }).run(await scripted(scripts.forward(0, reply)), { url })).toMatchObject(
        SUCCESS,
      );
    },
  );
});
