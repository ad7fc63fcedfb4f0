// KumaMonitors in a real API server, with the stand-in for Kuma.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import pMap from "p-map";
import { stringify } from "yaml";
import { startCluster } from "../../test/support/cluster.ts";
import { startDynalite } from "../../test/support/dynamo.ts";
import { KUMAS, startKuma } from "../../test/support/kuma.ts";
import { tempDir } from "../../test/support/process.ts";
import { condition, updateOf } from "../../test/support/status-fixtures.ts";
import { type Note, timer } from "./timing.ts";

export async function timeObjects(size: number, note: Note) {
  const crds = [join(import.meta.dirname, "../../infra/crds/kumamonitors.yaml")];
  const [cluster, kuma, dynalite] = await Promise.all([
    startCluster({ crds }),
    startKuma(KUMAS.at(-1)),
    startDynalite(),
  ]);
  const cwd = tempDir();
  const objects = Array.from({ length: size }, (_, at) => ({
    apiVersion: "kube-rounds.dev/v1alpha1",
    kind: "KumaMonitor",
    metadata: { namespace: "default", name: `service-${at}` },
    spec: { type: "http", name: `Service ${at}`, url: `http://127.0.0.1:9/${at}` },
  }));
  const updates = objects.map((it) => updateOf(it, { status: { conditions: [condition("example.com/Seen")] } }));
  const config = {
    monitors: { url: kuma.url, token: { env: "KUMA_TOKEN" }, ownerTag: "bench", sync: true, timeout: "5m" },
  };
  const write = (file, documents) => writeFileSync(join(cwd, file), documents.map((it) => stringify(it)).join("---\n"));
  write("rounds.yaml", [config]);
  // A wait takes no more.
  write("release.yaml", objects.slice(0, 500));
  write("updates.yaml", updates);
  const { command, lambda } = timer(note, { cwd, env: { KUBECONFIG: cluster.kubeconfig, KUMA_TOKEN: kuma.token } });
  try {
    await pMap(objects, (object) => cluster.apply(object), { concurrency: 8 });
    await command("sync --json", { once: true });
    for (const words of ["sync", "collect", "restore", "wait -f release.yaml", "waits"]) await command(words);
    const table = { ...dynalite.env, ROUNDS_TABLE: await dynalite.createTable() };
    for (const name of ["sync-monitors", "collect-monitors"]) await lambda(name, {}, config, table);
    await lambda("await-ready", { objects: ["kumamonitor"], selector: "!skip", namespace: "default" }, {}, table);
    await command("set-status updates.yaml", { once: true });
    await lambda("write-status", { updates }, { statusUpdates: { kinds: ["KumaMonitor.kube-rounds.dev"] } }, table);
    for (const { spec } of objects) await kuma.add({ name: `By hand: ${spec.name}` });
    await command("import -n shop");
  } finally {
    await Promise.all([cluster.stop(), kuma.stop(), dynalite.stop()]);
  }
}
