import { UsageError } from "../../../lib/errors.ts";
import { isJson, type Json } from "../../../lib/kube/kube.ts";
import { READABLE_LABEL } from "../../../lib/kube/secrets.ts";
import type { MonitorsContext } from "../../../lib/kuma/context.ts";
import { type ConnectKuma, type Kuma, type Monitor, type Section, withKuma } from "../../../lib/kuma/kuma.ts";
import { markerOf } from "../../../lib/kuma/marker.ts";
import { indexMonitors, type MonitorIndex } from "../../../lib/kuma/monitor-index.ts";
import { namespaceOf, ownersOf } from "../../../lib/kuma/ownership.ts";
import type { Outcome } from "../../../lib/runtime/job.ts";
import { count } from "../../../lib/text.ts";
import { groupsOf } from "../groups.ts";
import { isHandMade } from "../hand-made.ts";
import { masked, maskedName } from "../masking.ts";
import { ObjectFault } from "../spec.ts";
import { type Catalogue, manifestOf, objectNameOf } from "./manifests.ts";

/** The monitors with these ids, or all. */
export function chosen(all: readonly Monitor[], ids: readonly number[]): readonly Monitor[] {
  const missing = ids.filter((id) => !all.some((monitor) => monitor.id === id));
  if (missing.length > 0) throw new UsageError(`Kuma has no monitor ${missing.join(", ")}.`);
  return ids.length > 0 ? all.filter(({ id }) => ids.includes(id)) : all;
}

/** Manifests for the monitors that have no owner. It changes nothing, and needs no cluster. */
export async function printMonitors(
  context: MonitorsContext & { readonly connectKuma: ConnectKuma },
  { ids, namespace }: { ids: readonly number[]; namespace: string },
): Promise<Outcome<{ manifests: Json[] }>> {
  const { ownerTag, resource, defaults } = context.settings;
  const { index, ...catalogue } = await withKuma(context, (kuma) => readCatalogue(kuma, ownerTag));
  const printed = new Set(chosen(index.all, ids));
  const leaveOut = ({ id, fields }: Monitor, cause: string): void =>
    void context.journal.faults.push({
      scope: "object",
      message: `monitor ${id} (${maskedName(fields)}) is left out: ${masked(cause, fields)}`,
    });

  const owners = [...index.byOwner].filter(
    ([owner, { tagged }]) => namespaceOf(owner) === namespace && tagged.length > 0,
  );
  const taken = new Set(owners.map(([owner]) => owner.slice(namespace.length + 1)));
  const manifests: ReturnType<typeof manifestOf>[] = [];
  // Every monitor takes its name in turn, so that printing a few gives the names that printing all would.
  for (const monitor of index.all) {
    const name = isHandMade(monitor, ownerTag) ? objectNameOf(monitor, taken) : undefined;
    if (name) taken.add(name);
    if (!printed.has(monitor)) continue;
    try {
      if (name) {
        manifests.push(manifestOf(monitor, catalogue, { resource, namespace, name, defaults }));
        const shown = maskedName(monitor.fields);
        if (shown !== monitor.name) {
          context.journal.warnings.push(
            `monitor ${monitor.id} has a secret in its name, so sync will rename it to "${shown}"`,
          );
        }
      } else if (ids.length > 0)
        leaveOut(monitor, `it belongs to ${ownersOf(monitor, ownerTag)[0] ?? markerOf(monitor)?.owner}`);
    } catch (error) {
      if (!(error instanceof ObjectFault)) throw error;
      leaveOut(monitor, error.message);
    }
  }
  const secrets = manifests.filter(({ spec }) => isJson(spec["secretFields"])).length;
  const advice = `. Make the ${count(secrets, "Secret")} under secretFields, with the label ${READABLE_LABEL}=true. Until then the values stay in Kuma`;
  const summary = `${count(manifests.length, "monitor")} printed${secrets > 0 ? advice : ""}`;
  return { result: { manifests }, summary };
}

async function readCatalogue(kuma: Kuma, ownerTag: string): Promise<Catalogue & { index: MonitorIndex }> {
  const index = indexMonitors(await kuma.list(), ownerTag);
  const pages = new Map<string, Section[]>();
  for (const slug of await kuma.pages()) pages.set(slug, await kuma.sections(slug));
  const [notifications, tagNames] = [await kuma.linkables("notification"), await kuma.tagNames()];
  return { index, version: kuma.version, groups: groupsOf(index), notifications, tagNames, pages };
}
