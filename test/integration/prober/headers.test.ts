import { beforeAll, expect, it, vi } from "vitest";
import { proxies } from "../../../functions/probe-proxies/config.ts";
import { objectReader } from "../../../lib/sources/proxy-object.ts";
import { scripts } from "../../support/faulty-proxies.ts";
import { forThisTest, scripted, SUCCESS, testProber } from "../../support/prober-rig.ts";
import { describeWith } from "../../support/programs.ts";
import { createCa, type PrivateCa, startTarget } from "../../support/target.ts";

const TOKEN = "Bearer planted-token";
const SECRET = { Authorization: { env: "TOKEN" } };

function decisionFor(configured: object, own: object, flags = {}) {
  const read = objectReader(proxies.parse({ healthCheck: configured }), flags);
  const spec = { endpoint: { host: "127.0.0.1", port: 1 }, healthCheck: own };
  return read({ apiVersion: "v1", kind: "Proxy", metadata: { name: "a", uid: "1" }, spec } as never)!.decision;
}

describeWith(["openssl"], "a check's headers", () => {
  let ca: PrivateCa;
  beforeAll(() => void (ca = createCa()));
  const secureTarget = () => forThisTest(startTarget({ tls: ca.issue() }));

  it("reach the target in place of ours, and not the proxy; a secret is read once", async () => {
    const [target, proxy] = [await secureTarget(), await scripted(scripts.forward())];
    const readSecret = vi.fn(async () => `${TOKEN}\n`);
    const { run } = testProber({ ca: ca.pem, readSecret });
    const check = { url: target.url, headers: { ...SECRET, "user-agent": "Mozilla/5.0" } };
    expect(await Promise.all([run(proxy, check), run(proxy, check)])).toMatchObject([SUCCESS, SUCCESS]);
    expect(target.requests[0]!.headersDistinct).toMatchObject({
      authorization: [TOKEN],
      "user-agent": ["Mozilla/5.0"],
    });
    expect(proxy.requests.join()).not.toContain("planted");
    expect(readSecret).toHaveBeenCalledExactlyOnceWith({ env: "TOKEN" });
  });

  it("cannot be guessed with expectedBody at a target that echoes them", async () => {
    const proxy = await scripted((socket, request) =>
      socket.end(`HTTP/1.1 200 OK\r\n\r\n${request.toString().replaceAll("/", "\\/")}`),
    );
    const { run } = testProber({ readSecret: async () => "Bearer plantedtoken/secondhalf" });
    const passes = async (expectedBody: string) =>
      (await run(proxy, { headers: SECRET, expectedBody })).kind === "success";
    expect(await Promise.all(["Authorization: ", "Bearer p", "secon"].map(passes))).toEqual([true, false, false]);
  });

  it.each([
    [() => Promise.resolve("planted\r\nX-Evil: 1"), "its secret must be one line of at most 8192 ASCII characters"],
    [() => Promise.reject(new Error("TOKEN is not set")), "TOKEN is not set"],
  ])("with a secret that cannot be used give no probe and no verdict (%#)", async (readSecret, cause) => {
    const proxy = await scripted(scripts.billingPage);
    expect(await testProber({ readSecret }).run(proxy, { headers: SECRET })).toMatchObject({
      kind: "inconclusive",
      message: `the header Authorization cannot be sent: ${cause}`,
    });
    expect(proxy.connections).toBe(0);
  });

  it.each(["url", "fallbackUrl"])("from the config go to its URL, and never to an object's own %s", async (key) => {
    const [ours, theirs, proxy] = [await secureTarget(), await secureTarget(), await scripted(scripts.forward())];
    const url = `${ours.origin}/status/503`;
    const headers = { ...SECRET, "X-Key": "as text" };
    const decision = decisionFor({ url, fallbackUrl: url, headers }, { [key]: `${theirs.origin}/status/503` });
    if (decision.action !== "probe") throw new Error("it is not probed");
    // As it travels to a worker.
    const check = JSON.parse(JSON.stringify(decision.check));
    await testProber({ ca: ca.pem, readSecret: async () => TOKEN }).run(proxy, check);
    const seen = ({ requests }: typeof ours) =>
      requests.map(({ headers }) => [headers.authorization, headers["x-key"]]);
    expect([seen(ours), seen(theirs)]).toEqual([[[TOKEN, "as text"]], [[undefined, undefined]]]);
    expect(JSON.stringify(decision)).not.toContain("planted");
  });

  it("from a flag do not go to an object's URL either", () => {
    const decision = decisionFor({}, { url: "https://theirs.test/" }, { headers: { "X-Key": "k" } });
    expect(decision).toMatchObject({ check: { headersOnlyFor: [] } });
  });

  it.each([{ url: "http://ours.test/" }, { url: "https://ours.test/", fallbackUrl: "HTTP://ours.test/" }])(
    "with a secret are not sent in the clear through an object's proxy: %o",
    (urls) => {
      expect(decisionFor({ ...urls, headers: SECRET }, {})).toMatchObject({ action: "skip", reason: "InvalidSpec" });
    },
  );

  it("of an object replace the config's, so that they cannot steer a secret", () => {
    const headers = { "X-Forwarded-Host": "theirs.test" };
    const decision = decisionFor({ url: "https://ours.test/", headers: SECRET }, { headers, headersOnlyFor: [] });
    expect(decision).toHaveProperty("check.headers", headers);
    expect(decision).not.toHaveProperty("check.headersOnlyFor");
  });

  it.each([{ env: "AWS_SECRET_ACCESS_KEY" }, { ssm: "/rounds/token" }, { file: "token" }])(
    "of an object cannot name the secret %o",
    (reference) => {
      expect(decisionFor({}, { url: "https://theirs.test/", headers: { A: reference } })).toMatchObject({
        reason: "InvalidSpec",
        message: "healthCheck.headers.A: write text in quotes. Only the config may name a secret",
      });
    },
  );

  it("in another operator's form are ignored", () => {
    const decision = decisionFor({ url: "https://ours.test/" }, { headers: [{ name: "A", value: "b" }] });
    expect(decision.action).toBe("probe");
  });

  it.each([
    { A: "planted\r\nB: 1" },
    { "A: planted\r\nB": "1" },
    { "Bearer planted": "" },
    { A: "planted é" },
    { host: "planted.test" },
    { "Content-Length": "5" },
    { "Proxy-Authorization": "planted" },
    { A: "1", a: "2" },
  ])("such as %j are refused, and not repeated", (headers) => {
    expect(proxies.safeParse({ healthCheck: { headers } }).success).toBe(false);
    const decision = decisionFor({ url: "https://ours.test/" }, { headers });
    expect(decision).toMatchObject({ reason: "InvalidSpec", message: expect.not.stringContaining("planted") });
  });
});
