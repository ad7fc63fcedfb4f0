import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it, onTestFinished } from "vitest";
import { rounds } from "../../support/build.ts";
import { freePort, startProcess, tempDir } from "../../support/process.ts";
import { describeWith, program } from "../../support/programs.ts";
import { startTinyproxy } from "../../support/proxies.ts";
import { startTarget } from "../../support/target.ts";

const SIZE = 1000;

/** An nginx that passes requests on to `origin`, within these limits. */
async function limited(origin: string, limit: string) {
  const [folder, port] = [tempDir(), await freePort()];
  const temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map((it) => `${it}_temp_path ${folder};`);
  writeFileSync(
    join(folder, "nginx.conf"),
    `daemon off; master_process off; pid nginx.pid; error_log /dev/null;
    events { worker_connections 4096; }
    http {
      access_log off; ${temporary.join(" ")}
      limit_req_zone $server_port zone=rate:1m rate=50r/s; limit_req_status 429;
      limit_conn_zone $server_port zone=open:1m;
      server {
        listen 127.0.0.1:${port} backlog=4096;
        location / { ${limit} proxy_pass ${origin}; proxy_set_header Host $http_host; add_header Via "1.1 nginx"; }
      }
    }`,
  );
  const server = await startProcess(program("nginx"), ["-p", folder, "-e", "stderr", "-c", "nginx.conf"], { port });
  onTestFinished(() => server.stop());
  return port;
}

async function started<T extends { stop(): unknown }>(starting: Promise<T>) {
  const server = await starting;
  onTestFinished(async () => {
    await server.stop();
  });
  return server;
}

async function probeLogins(port: number, url: string) {
  const cwd = tempDir();
  writeFileSync(join(cwd, "list.txt"), Array.from({ length: SIZE }, (_, n) => `u${n}:pw@127.0.0.1:${port}`).join("\n"));
  const { json } = await rounds(["probe", "list.txt", "--url", url, "--json"], { cwd });
  expect(json.errors).toEqual([]);
  return json.proxies.filter(({ healthy }) => healthy).length;
}

const slowTarget = () => startTarget({ respond: (_, response) => void setTimeout(() => response.end("pong"), 300) });

describeWith(["nginx", "tinyproxy"], "with default settings, 1,000 good proxies are all healthy", () => {
  it("at a target that allows 50 requests a second", async () => {
    const [target, proxy] = await Promise.all([started(startTarget()), started(startTinyproxy())]);
    const port = await limited(target.origin, "limit_req zone=rate burst=10 nodelay;");
    expect(await probeLogins(proxy.port, `http://127.0.0.1:${port}/`)).toBe(SIZE);
  });

  it("at a gateway that turns away its 51st connection", async () => {
    const target = await started(slowTarget());
    expect(await probeLogins(await limited(target.origin, "limit_conn open 50;"), target.url)).toBe(SIZE);
  });

  it("at a tinyproxy that leaves its 51st connection waiting", async () => {
    const [target, proxy] = await Promise.all([started(slowTarget()), started(startTinyproxy({ maxClients: 50 }))]);
    expect(await probeLogins(proxy.port, target.url)).toBe(SIZE);
  });
});
