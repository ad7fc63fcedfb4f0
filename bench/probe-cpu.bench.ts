// CPU for each probe: the whole `rounds probe` beside blackbox_exporter, through one Squid to one nginx.
// CHAIN=1 gives nginx a certificate chain of a public site's size.
// PROXIES and PASSES shorten it, but with a small fleet the fixed cost of a run outweighs the probes.
import { startSquid } from "../test/support/proxies.ts";
import { blackboxCpuMillis } from "./probe/blackbox.ts";
import { publicChain } from "./probe/chain.ts";
import { listedFleet } from "./probe/list.ts";
import { startNginx } from "./probe/nginx.ts";
import { median, printTargets, rounded } from "./probe/usage.ts";

const PROXIES = Number(process.env.PROXIES ?? 5000);
const PASSES = Number(process.env.PASSES ?? 3);
const MAX_RATIO = { http: 0.35, https: 0.8 };

const [nginx, squid] = await Promise.all([startNginx(process.env.CHAIN ? publicChain() : undefined), startSquid()]);
try {
  const proxyUrl = `http://user:secret@127.0.0.1:${squid.port}`;
  const passes = [];
  for (const [target, url] of Object.entries(nginx.urls)) {
    const fleet = listedFleet(squid.port, PROXIES);
    for (let pass = 0; pass < PASSES; pass++) {
      const { cpuMillis, seconds } = await fleet.probe("--url", url, "--ca", nginx.ca.file);
      const [ours, perSecond] = [cpuMillis / PROXIES, PROXIES / seconds];
      // A busy processor has warm caches and wakes less often, so the pace changes what a probe costs.
      const samePace = await blackboxCpuMillis(proxyUrl, url, nginx.ca.file, PROXIES, perSecond);
      const flatOut = await blackboxCpuMillis(proxyUrl, url, nginx.ca.file, PROXIES);
      passes.push({ target, ours, perSecond, samePace, flatOut });
    }
  }
  console.table(
    passes.map(({ target, ours, perSecond, samePace, flatOut }) => ({
      target,
      "our ms": rounded(ours, 2),
      "probes a second": rounded(perSecond),
      "blackbox ms, same pace": rounded(samePace, 2),
      "blackbox ms, flat out": rounded(flatOut, 2),
    })),
  );
  const ratio = (target: string, peer: "samePace" | "flatOut") =>
    median(passes.filter((pass) => pass.target === target).map((pass) => pass.ours / pass[peer]));
  printTargets(
    Object.entries(MAX_RATIO).flatMap(([target, atMost]): [string, number, number][] => [
      [`${target}: CPU over blackbox's at the same pace`, ratio(target, "samePace"), atMost],
      [`${target}: CPU over blackbox's flat out`, ratio(target, "flatOut"), atMost],
    ]),
  );
} finally {
  await Promise.all([nginx.stop(), squid.stop()]);
}
