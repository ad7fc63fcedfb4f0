import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, it } from "vitest";
import { rounds } from "../../support/build.ts";
import { KUBERNETES, startCluster } from "../../support/cluster.ts";
import { scripts } from "../../support/faulty-proxies.ts";
import { forThisTest, HTTP_URL, scripted } from "../../support/prober-rig.ts";
import { tempDir } from "../../support/process.ts";
import { describeWith } from "../../support/programs.ts";
import { type RealProxy, startMicrosocks, startSquid } from "../../support/proxies.ts";
import { createCa, type PrivateCa, startTarget, type Target } from "../../support/target.ts";

const credentials = { username: "planted-user", password: "planted-p@ss" };
const NOTHING_PLANTED = new RegExp(`planted|${btoa("planted-user")}`, "i");
const namesOf = (steps) => steps.map(({ step }) => step);

describeWith(["squid", "microsocks", "openssl"], "rounds trace", () => {
  let ca: PrivateCa, target: Target, squid: RealProxy, socks: RealProxy;
  beforeAll(async () => {
    ca = createCa();
    [target, squid, socks] = await Promise.all([
      startTarget({ tls: ca.issue() }),
      startSquid({ credentials }),
      startMicrosocks({ credentials }),
    ]);
  });
  afterAll(() => Promise.all([target.stop(), squid.stop(), socks.stop()]));

  it("shows each step of a line's probe, and their bytes add up", async () => {
    const flags = ["--url", target.url, "--ca", ca.file, "--json"];
    const { code, json, stdout } = await rounds(["trace", "-", ...flags], { stdin: `${socks.url}\n` });
    expect([code, json.result.kind, json.fleet, json.errors]).toEqual([0, "success", null, []]);
    const steps = ["name lookup", "connect", "login", "tunnel", "target TLS", "request", "expectations"];
    expect(namesOf(json.steps)).toEqual(steps);
    // The greeting and its answer, then the login and its answer.
    expect(json.steps[2]).toMatchObject({ bytesSent: 4 + 27, bytesReceived: 2 + 2 });
    expect(json.steps.reduce((sum, step) => sum + step.bytesSent + step.bytesReceived, 0)).toBe(json.result.bytes);
    expect(stdout).not.toMatch(NOTHING_PLANTED);
  });

  it("shows both status lines, and the expectation that failed", async () => {
    const flags = ["--url", target.url, "--ca", ca.file, "--reject-body", "pong", "--reject-body", "captcha"];
    const { code, stdout, stderr } = await rounds([
      "trace",
      squid.url,
      ...flags,
      "--header",
      "Accept: a/b",
      "--header",
      "X-Key:k",
    ]);
    expect(code).toBe(1);
    expect(stdout).toMatch(/^tunnel .*> CONNECT[^]*< HTTP\/1.1 200 Connection established[^]*< HTTP\/1.1 200 OK/m);
    expect(stdout).toMatch(/^expectations .*rejectedBody\n +failed: the body holds the rejected text "pong"/m);
    expect(stderr).toContain("error: UnexpectedBody: ");
    expect(stdout).not.toMatch(NOTHING_PLANTED);
    expect(target.requests.at(-1)!.headers).toMatchObject({ accept: "a/b", "x-key": "k" });
  });

  it("shows a certificate that it refuses, and then the fallback", async () => {
    const plain = await forThisTest(startTarget());
    const { code, json } = await rounds([
      "trace",
      squid.url,
      "--url",
      target.url,
      "--fallback-url",
      plain.url,
      "--json",
    ]);
    expect([code, json.result.viaFallback]).toEqual([0, true]);
    expect(namesOf(json.steps).slice(3)).toEqual(["target TLS", "fallback", "connect", "request", "expectations"]);
    expect(json.steps[3]).toMatchObject({
      error: "TLS with the target failed (UNABLE_TO_VERIFY_LEAF_SIGNATURE)",
      details: expect.arrayContaining([expect.stringContaining("names: DNS:localhost")]),
    });
  });

  it("takes a name's login and check from its source, and a run stores no secret", async () => {
    const cwd = tempDir();
    const healthCheck = { url: target.url, headers: { Authorization: { env: "TOKEN" } } };
    const sources = [
      { name: "broken", file: "missing.txt", healthCheck },
      { name: "acme", file: "list.txt", healthCheck },
    ];
    writeFileSync(join(cwd, "list.txt"), `${squid.url}\n`);
    writeFileSync(join(cwd, "rounds.yaml"), JSON.stringify({ proxies: { ca: ca.file, sources } }));
    const options = { cwd, env: { TOKEN: "planted-token" } };
    const [{ name, healthy }] = (await rounds(["probe", "--json"], options)).json.proxies;
    const { json, stdout, stderr } = await rounds(["trace", name, "--json"], options);
    expect([healthy, json.fleet, json.result.kind]).toEqual([true, "acme", "success"]);
    expect(target.requests.at(-1)!.headers.authorization).toBe("planted-token");
    expect(stdout + stderr + readFileSync(join(cwd, ".rounds/state.db"), "latin1")).not.toMatch(NOTHING_PLANTED);
  });

  it("makes a site check, with nothing of the health check's", async () => {
    const [cwd, shop] = [tempDir(), await forThisTest(startTarget())];
    const proxies = {
      healthCheck: { url: target.url, headers: { "X-Key": "health" } },
      checks: { shop: { url: shop.url, headers: { Accept: "a/b" }, rejectedBody: ["pong"] } },
    };
    writeFileSync(join(cwd, "rounds.yaml"), JSON.stringify({ proxies }));
    const trace = (...flags) => rounds(["trace", squid.url, "--json", "--check", ...flags], { cwd });
    const [banned, passed, unknown] = await Promise.all([
      trace("shop"),
      trace("shop", "--reject-body", "captcha"),
      trace("shpo"),
    ]);
    expect([banned.json.result.reason, passed.json.result.kind]).toEqual(["UnexpectedBody", "success"]);
    expect(shop.requests.map(({ headers }) => [headers.accept, headers["x-key"]])).toEqual([
      ["a/b", undefined],
      ["a/b", undefined],
    ]);
    expect([unknown.code, unknown.json.errors]).toEqual([2, [expect.stringContaining("no check shpo. It has shop.")]]);
  });

  it("finds a name in a list that was probed by hand, and takes no unknown name for a line", async () => {
    const [cwd, flags] = [tempDir(), ["--url", target.url, "--ca", ca.file, "--json"]];
    writeFileSync(join(cwd, "list.txt"), `${socks.url}\n`);
    const [{ name }] = (await rounds(["probe", "list.txt", ...flags], { cwd })).json.proxies;
    expect((await rounds(["trace", name, ...flags], { cwd })).json.result.kind).toBe("success");
    const { code, json } = await rounds(["trace", name.replace(/#.*/, "#000000000000"), ...flags], { cwd });
    expect([code, json.errors]).toEqual([2, [expect.stringContaining("no source lists this proxy")]]);
  });

  it("takes a name's login from the list as it is now, whatever has changed since the last run", async () => {
    const [cwd, flags] = [tempDir(), ["--url", target.url, "--ca", ca.file, "--json"]];
    const { host } = new URL(squid.url);
    const [wanted, other] = [`${host}:${credentials.username}`, `${host}:planted-other:planted`];
    const list = (...lines) => writeFileSync(join(cwd, "list.txt"), lines.join("\n"));
    list(`${wanted}:planted-old`, other, `${other}-second`);
    const { proxies } = (await rounds(["probe", "list.txt", ...flags], { cwd })).json;
    const trace = async (line) => {
      const { name } = proxies.find((it) => it.line === line);
      const { json } = await rounds(["trace", name, ...flags], { cwd });
      return json.name === name ? json.result.kind : json.errors[0];
    };
    expect([await trace(1), await trace(3)]).toEqual(["failure", "failure"]);
    list(`${wanted}:${credentials.password}`, other);
    expect(await trace(1)).toBe("success");
    list(other, `${wanted}:${credentials.password}`);
    expect(await trace(1)).toBe("success");
    list(other);
    expect(await trace(1)).toContain("no source lists this proxy");
  });

  it("takes a bare address for the listed proxy there, and asks which if there are several", async () => {
    const [cwd, flags] = [tempDir(), ["--url", target.url, "--ca", ca.file, "--json"]];
    const [http, socks5] = [squid, socks].map(({ url }) => new URL(url).host);
    const trace = async (given) => (await rounds(["trace", given, ...flags], { cwd })).json;
    const list = (...lines) => writeFileSync(join(cwd, "list.txt"), lines.join("\n"));
    list(squid.url, socks.url);
    await rounds(["probe", "list.txt", ...flags], { cwd });
    expect([(await trace(http)).errors, (await trace(socks5)).errors]).toEqual([[], []]);
    for (const given of [`socks5://${socks5}`, `${socks5} SOCKS5`]) expect((await trace(given)).errors).toEqual([]);
    list(squid.url, `${http}:planted-other:planted`);
    const { errors } = await trace(http);
    expect(errors).toEqual([expect.stringMatching(/2 proxies have that address.*#[\da-f]{12}/)]);
    expect(errors[0]).not.toMatch(NOTHING_PLANTED);
    list(squid.url, http);
    expect((await trace(http)).name).toBe(http);
  });

  it("takes a fleet's name as `rounds proxies` does, and asks for a missing URL without denying the proxy", async () => {
    const [cwd, flags] = [tempDir(), ["--url", target.url, "--ca", ca.file, "--json", "--scheme", "SOCKS5"]];
    writeFileSync(join(cwd, "list.txt"), `${socks.url}\n`);
    const [{ name }] = (await rounds(["probe", "list.txt", ...flags], { cwd })).json.proxies;
    const codeIn = async (fleet) => (await rounds(["trace", name, "--fleet", fleet, ...flags], { cwd })).code;
    expect([await codeIn("list.txt"), await codeIn("./list.txt"), await codeIn("st.txt")]).toEqual([0, 0, 2]);
    const { json } = await rounds(["trace", name, "--json"], { cwd });
    expect(json.errors).toEqual([expect.stringContaining("no URL to probe")]);
  });

  it("hides every secret that a proxy repeats, and its control characters", async () => {
    const proxy = await scripted((socket, request) => {
      const echo = request.toString().trim().replaceAll("\r\n", " ");
      const lines = ["HTTP/1.1 407 No planted-p@ss \x1b[2J", `X-Echo: ${echo}`, "Set-Cookie: planted-cookie"];
      scripts.answer(`${lines.join("\r\n")}\r\n\r\n`)(socket, request);
    });
    const line = `127.0.0.1:${proxy.port}:planted-user:planted-p@ss`;
    const flags = [
      "--url",
      `${HTTP_URL}/planted-in-path?key=planted-query`,
      "--header",
      "X-Key: Bearer planted-header",
    ];
    const { stdout, stderr } = await rounds(["trace", line, ...flags]);
    expect(stdout).toContain("< X-Echo: GET");
    expect(stdout + stderr).not.toMatch(NOTHING_PLANTED);
    expect(stdout).not.toContain("\x1b");
  });

  it.each([
    [["planted-user:planted@nowhere"], "port"],
    [["127.0.0.1"], "has no port"],
    [["127.0.0.1:1"], "no URL to probe"],
    [["127.0.0.1:1", "--header", "Bearer planted"], "a name, a colon and a value"],
    [["127.0.0.1:1", "--header", "A: planted\r\nB: 1"], "one line"],
  ])("refuses %j without repeating it", async (args, cause) => {
    const { code, stderr } = await rounds(["trace", ...args]);
    expect([code, stderr]).toEqual([2, expect.stringContaining(cause)]);
    expect(stderr).not.toMatch(NOTHING_PLANTED);
  });
});

describeWith(KUBERNETES, "rounds trace, in a cluster", () => {
  it("takes a Proxy's login from its Secret, and its headers and rejected texts from its spec", async () => {
    const [cluster, proxy] = [
      await forThisTest(startCluster({ crds: ["infra/crds/proxies.yaml"] })),
      await scripted(scripts.billingPage),
    ];
    const namespace = await cluster.namespace();
    await cluster.apply({
      apiVersion: "v1",
      kind: "Secret",
      type: "kubernetes.io/basic-auth",
      metadata: { namespace, name: "login", labels: { "kube-rounds.dev/readable": "true" } },
      stringData: credentials,
    });
    const create = (headers) =>
      cluster.apply({
        apiVersion: "kube-rounds.dev/v1alpha1",
        kind: "Proxy",
        metadata: { namespace, name: "eu-1" },
        spec: {
          endpoint: { ...proxy.endpoint, credentialsSecretRef: { name: "login" } },
          healthCheck: { url: HTTP_URL, headers, rejectedBody: ["expired"] },
        },
      });
    await expect(create({ A: { env: "HOME" } })).rejects.toThrow("headers.A");
    await expect(create({ A: "1\r\nB: 2" })).rejects.toThrow("headers.A");
    await create({ "X-Team": "crawl" });

    const { json, stdout } = await rounds(["trace", `${namespace}/eu-1`, "--kubeconfig", cluster.kubeconfig, "--json"]);
    expect(json.errors).toEqual(['UnexpectedBody: the body holds the rejected text "expired"']);
    expect(proxy.requests[0]).toContain(`X-Team: crawl\r\nProxy-Authorization: Basic ${btoa("planted-user")}`);
    expect(stdout).not.toMatch(NOTHING_PLANTED);

    const cwd = tempDir();
    const checks = { shop: { url: HTTP_URL, headers: { Cookie: { env: "COOKIE" } } } };
    writeFileSync(join(cwd, "rounds.yaml"), JSON.stringify({ proxies: { checks } }));
    const args = ["trace", `${namespace}/eu-1`, "--kubeconfig", cluster.kubeconfig, "--check", "shop"];
    const { stderr } = await rounds(args, { cwd, env: { COOKIE: "planted" } });
    expect([stderr, proxy.requests.length]).toEqual([expect.stringContaining("an https:// URL"), 1]);

    const byAddress = ["trace", `127.0.0.1:${proxy.port}`, "--kubeconfig", cluster.kubeconfig, "--json"];
    expect((await rounds(byAddress, { cwd, env: { COOKIE: "planted" } })).json.name).toBe(`${namespace}/eu-1`);
  });
});
