import { isDeepStrictEqual } from "node:util";
import type { Json, Kind } from "../../../lib/kube/kube.ts";
import type { MonitorsConfig } from "../../../lib/kuma/config.ts";
import type { Linkable, Monitor } from "../../../lib/kuma/kuma.ts";
import { notificationsOf } from "../../../lib/kuma/links.ts";
import { PAUSED_ORPHAN, RETAIN } from "../../../lib/kuma/orphan-tags.ts";
import { requireCheckable } from "../checkable.ts";
import { FROM_SECRET_FIELDS } from "../fields.ts";
import { type Group, groupsNamed, isOpenTo, pathOf } from "../groups.ts";
import { IMPORTED } from "../hand-made.ts";
import { masked, maskedName, showsSecret } from "../masking.ts";
import { invalid, parseSpec, type Placement } from "../spec.ts";
import type { Pages } from "../status-pages.ts";
import { settingsOf } from "./settings.ts";

/** What names are looked up in. */
export interface Catalogue {
  readonly version: string;
  readonly groups: readonly Group[];
  readonly notifications: readonly Linkable[];
  readonly tagNames: readonly string[];
  readonly pages: Pages;
}

interface Destination {
  readonly resource: Kind;
  readonly namespace: string;
  readonly name: string;
  readonly defaults: MonitorsConfig["defaults"];
}

/** A KumaMonitor whose sync changes nothing but a name with a secret in it. Throws an ObjectFault if no spec can say it. */
export function manifestOf(monitor: Monitor, catalogue: Catalogue, to: Destination): Json & { spec: Json } {
  const { namespace, name } = to;
  const set = Object.entries(settingsOf(monitor, catalogue.version, to.defaults));
  const plain = set.filter(([field]) => !showsSecret(field, monitor.fields));
  // What can come from no Secret is left out, and so stays as it is in Kuma.
  const secrets = set
    .map(([field]) => field)
    .filter((field) => showsSecret(field, monitor.fields) && FROM_SECRET_FIELDS.includes(field));
  const secretName = `${name}-monitor`;
  const spec = {
    ...Object.fromEntries(plain),
    name: maskedName(monitor.fields),
    ...referencesOf(monitor, catalogue, to),
    ...(secrets.length > 0 && {
      secretFields: Object.fromEntries(secrets.map((key) => [key, { name: secretName, key }])),
    }),
  };
  requireCheckable(parseSpec(spec).fields);

  const metadata = { name, namespace, annotations: { [IMPORTED]: String(monitor.id) } };
  return { ...to.resource, metadata, spec };
}

/** By name, or by id where a name is ambiguous or secret. An empty value is spelt out where a default would take its place. */
function referencesOf(monitor: Monitor, catalogue: Catalogue, { namespace, name, defaults }: Destination): Json {
  const owner = `${namespace}/${name}`;
  const references: Json = {};
  const isPlain = (text: string): boolean => masked(text, monitor.fields) === text;

  const parent = catalogue.groups.find(({ id }) => id === monitor.fields["parent"]);
  if (parent && isOpenTo(owner, parent)) {
    const path = pathOf(parent, catalogue.groups).join(" / ");
    const isClear = (it: string): boolean => isDeepStrictEqual(groupsNamed(catalogue.groups, it, owner), [parent]);
    const group = [parent.name, path, `/ ${path}`].filter(isPlain).find(isClear);
    Object.assign(references, group ? { group } : { parent: parent.id });
  } else if ("group" in defaults) {
    // A spec that is silent gets the default, and one that names this group is invalid.
    if (!parent) references["group"] = "";
    else if (monitor.fields["type"] !== "group") {
      throw invalid(
        "group",
        `${parent.name} belongs to another namespace or cluster, and the default group would replace it`,
      );
    }
  }

  const attached = notificationsOf(monitor.fields);
  const names = catalogue.notifications.filter(({ id }) => attached[id]).map((it) => it.name.trim());
  const isUnique = (wanted: string): boolean =>
    wanted !== "" && catalogue.notifications.filter((it) => it.name.trim() === wanted).length === 1;
  // Even an empty list: a monitor that is made from this spec anew must not get the default notifications.
  Object.assign(
    references,
    names.every(isUnique) && names.every(isPlain) ? { notifications: names } : { notificationIDList: attached },
  );

  // A map cannot hold a tag twice. Such a tag, or one with a secret, is left out, and so stays as it is.
  const once = (all: readonly string[], one: string): boolean => all.filter((other) => other === one).length === 1;
  const own = monitor.tags.map((tag) => tag.name);
  const tags = monitor.tags.filter(
    (tag) => once(own, tag.name) && once(catalogue.tagNames, tag.name) && /^\S(.*\S)?$/.test(tag.name),
  );
  const sayable = tags.filter(
    (tag) => tag.name !== RETAIN && tag.name !== PAUSED_ORPHAN && isPlain(`${tag.name} ${tag.value ?? ""}`),
  );
  if (sayable.length > 0 || "tags" in defaults) {
    references["tags"] = Object.fromEntries(sayable.map((tag) => [tag.name, tag.value]));
  }

  const statusPages = [...catalogue.pages].flatMap(([slug, sections]): Placement[] =>
    sections
      .filter(({ monitorList }) => monitorList.some(({ id }) => id === monitor.id))
      .map((section) => ({ slug, section: section.name.trim() }))
      .filter(({ section }) => isPlain(`${slug} ${section}`)),
  );
  if (statusPages.length > 0 || "statusPages" in defaults) references["statusPages"] = statusPages;
  return references;
}

/** An object's name for a monitor. Where that is taken, or the monitor's name has no letter for it, the id is added. */
export function objectNameOf({ id, fields }: Monitor, taken: ReadonlySet<string>): string {
  const slug = maskedName(fields)
    .normalize("NFKD")
    .toLowerCase()
    .replaceAll(/\p{M}/gu, "")
    .replaceAll(/[^a-z0-9]+/g, "-")
    .slice(0, 50)
    .replaceAll(/^-|-$/g, "");
  let free = slug || `monitor-${id}`;
  while (taken.has(free)) free += `-${id}`;
  return free;
}
