import { DAY } from "../../lib/clock.ts";
import { groupBy } from "../../lib/group-by.ts";
import { type KubeObject, nameOf } from "../../lib/kube/kube.ts";
import { isHandover, type Move } from "../../lib/kuma/assignment.ts";
import type { Fields, Monitor } from "../../lib/kuma/kuma.ts";
import { descriptionOf, isChanged, markerOf, restorationOf } from "../../lib/kuma/marker.ts";
import { type MonitorIndex, namesakes, ownMonitors } from "../../lib/kuma/monitor-index.ts";
import { requiredFields } from "../../lib/kuma/monitor-types.ts";
import { type OwnerWishes, RETAIN, type Step, stepsForLiving, wishesOf } from "../../lib/kuma/orphan-tags.ts";
import { ownersOf, parseOwner } from "../../lib/kuma/ownership.ts";
import { requireMakeable } from "./checkable.ts";
import { handMadeTwins, IMPORTED, importedMonitor } from "./hand-made.ts";
import { emptySecrets, isBlank, isSpecFault, ObjectFault, secretUnavailable, type SpecFault } from "./spec.ts";
import { type Pages, sectionsOn, withPlacements } from "./status-pages.ts";
import { changesFor, changesNamespace, isReturn, newMonitor, tagSteps, type WantedMonitor } from "./wanted-monitor.ts";

/** Long enough for a prune that waits for a person, and too short for a history that anyone would miss. */
const TWIN_MILLIS = DAY;

export interface SyncDecision {
  readonly owner: string;
  readonly id: number | null;
  readonly action: "create" | "adopt" | "update" | "keep" | "skip" | "fail";
  /** It names fields, never their values. */
  readonly reason: string;
  /** The reason for the condition of an object that failed. Without one, its condition stays. */
  readonly fault?: ObjectFault["reason"];
  readonly isStalled?: boolean;
  readonly paused?: boolean;
  /** It is about a monitor that is left over, and not about an object. */
  readonly isStray?: boolean;
  /** What the spec sets and Kuma had otherwise. */
  readonly differing?: readonly string[];
  /** Its group, once it is synced. */
  readonly parent?: unknown;
  /** The owner that its monitor was taken from. */
  readonly from?: string | undefined;
  /** A beat from before this time, by Kuma's clock, is not of the present spec. */
  readonly editedAt?: number | undefined;
  /** The monitor is synced but for this, which makes the object fail. */
  readonly unmet?: ObjectFault | undefined;
}

export type KumaWrite =
  | { readonly kind: "create"; readonly fields: Fields; readonly wanted: WantedMonitor; readonly steps: Step[] }
  | { readonly kind: "adopt"; readonly id: number }
  | { readonly kind: "wishes"; readonly id: number; readonly wishes: OwnerWishes }
  | {
      readonly kind: "update";
      readonly id: number;
      readonly wanted: WantedMonitor;
      /** How it comes from another owner. */
      readonly move?: Move | undefined;
      /** An `add` that failed halfway has not started its monitor, and an edit does. */
      readonly restart?: boolean;
    };

export interface SyncPlan {
  readonly decision: SyncDecision;
  /** In order. They hold secrets: never print or log them. */
  readonly writes: readonly KumaWrite[];
  readonly warnings: readonly string[];
}

/** What the run has looked up for one object. */
interface Situation {
  readonly index: MonitorIndex;
  readonly move?: Move | undefined;
  /** Those that its spec names, or once named. */
  readonly pages: Pages;
  readonly now: number;
}

/** Decides what brings one object's monitor in line with its spec. */
export function planSync(object: KubeObject, wanted: WantedMonitor | SpecFault, situation: Situation): SyncPlan {
  const { index, move } = situation;
  const owner = nameOf(object.metadata);
  const { own, untagged } = ownMonitors(object, index);
  const subject = { owner, id: own?.id ?? null, paused: own && !own.fields["active"] };

  const shared = index.byOwner.get(owner)?.tagged.find((it) => ownersOf(it, index.ownerTag).length > 1);
  if (shared) {
    const message = `monitor ${shared.id} has a second ${index.ownerTag} tag. Remove one in Kuma`;
    return { decision: failed(subject, new ObjectFault("OwnerConflict", message)), writes: [], warnings: [] };
  }

  // These hold even under a bad spec: collect sees only monitors that have the tag, and an owner's return ends a pause.
  const adoptions = untagged.map(({ id }): KumaWrite => ({ kind: "adopt", id }));
  const wishes = wishesOf(object);
  const wishesFor = (monitor: Monitor | undefined): KumaWrite[] =>
    monitor && stepsForLiving(monitor, wishes).length > 0 ? [{ kind: "wishes", id: monitor.id, wishes }] : [];

  try {
    if (isSpecFault(wanted)) throw wanted;
    const monitor = isHandover(move) ? move.monitor : own;
    const imported = monitor ? undefined : importedMonitor(object, index);
    if (imported)
      throw new ObjectFault("Unclaimed", `it waits for monitor ${imported.id}. Run "rounds import --claim"`);
    checkSecrets(object, wanted, monitor ?? (move?.action === "wait" ? move.monitor : undefined), !monitor);
    requireMakeable(wanted.fields, monitor?.fields);
    const plan = monitor
      ? planUpdate(monitor, wanted, { ...situation, untagged, wishes })
      : planCreation(object, wanted, situation);
    return {
      decision: { ...plan.decision, unmet: wanted.unmet },
      writes: [...adoptions, ...plan.writes, ...wishesFor(monitor)],
      warnings: [...plan.warnings, ...warningsOf(monitor, wanted, situation)].map((warning) => `${owner}: ${warning}`),
    };
  } catch (error) {
    if (!isSpecFault(error)) throw error;
    return { decision: failed(subject, error), writes: [...adoptions, ...wishesFor(own)], warnings: [] };
  }
}

/** Kuma may hold the only copy of a value that a Secret lacks. `monitor` is the object's, or the one that it is to be a twin of. */
function checkSecrets(
  { metadata }: KubeObject,
  wanted: WantedMonitor,
  monitor: Monitor | undefined,
  isNew: boolean,
): void {
  const isInKuma = (field: string): boolean => !isBlank(monitor?.fields[field]);
  const isBack = !isNew && monitor !== undefined && isReturn(monitor, wanted.owner);
  for (const [field, cause] of Object.entries(wanted.unavailable ?? {})) {
    // An import names Secrets that are yet to be made.
    const isUntouched = monitor && isInKuma(field) && !markerOf(monitor)?.applied.fields.includes(field);
    if (!(metadata.annotations?.[IMPORTED] && (isUntouched || isBack))) throw secretUnavailable(field, cause);
  }
  const stubs = emptySecrets(wanted);
  // An owner that returns gets its values from the archive.
  if (!monitor || isBack || stubs.length === 0) return;
  // Another namespace or destination would lose the value, and a twin without it would page.
  const atRisk = isNew || changesNamespace(monitor, wanted) ? stubs : changesFor(monitor, wanted).cleared;
  const empty = stubs.find((field) => atRisk.includes(field) && isInKuma(field));
  if (empty)
    throw secretUnavailable(empty, `${whyEmpty(empty, wanted)}. Supply the value that monitor ${monitor.id} has`);
}

function whyEmpty(field: string, { unavailable }: WantedMonitor): string {
  return unavailable?.[field] ?? "its key in the Secret is empty";
}

function planCreation(object: KubeObject, wanted: WantedMonitor, situation: Situation): SyncPlan {
  const { index, pages, now } = situation;
  const move = situation.move?.action === "wait" ? situation.move : undefined;
  const empty = emptySecrets(wanted).find((field) => requiredFields(wanted.fields).includes(field));
  if (empty) throw secretUnavailable(empty, whyEmpty(empty, wanted));
  // Only one of the two would get the pushes, and the other would page.
  const others = [
    move?.monitor ?? [],
    namesakes(index, wanted.fields).filter((it) => ownersOf(it, index.ownerTag).length > 0),
  ].flat();
  const rival =
    wanted.fields["type"] === "push" && others.find((it) => it.fields["pushToken"] === wanted.fields["pushToken"]);
  if (rival) {
    const fix =
      rival === move?.monitor ? `It is taken over once ${move.from} is gone` : "Use another, or set moved-from";
    throw new ObjectFault("OwnerConflict", `monitor ${rival.id} has this push token. ${fix}`);
  }
  // Throws if a section's name is ambiguous.
  misplacedOn(pages, 0, wanted);

  const fields = newMonitor(wanted, move && now + TWIN_MILLIS);
  const blank = { id: 0, name: "", tags: [], fields, pausedByGroup: false };
  const steps = [...tagSteps(blank, wanted.tags, []), ...stepsForLiving(blank, wishesOf(object))];
  const twin = move ? `. It takes over monitor ${move.monitor.id} in its place, if ${move.from} goes` : "";
  const reason = `it had no monitor${twin}`;
  return {
    decision: {
      owner: wanted.owner,
      id: null,
      action: "create",
      reason,
      paused: !fields["active"],
      parent: fields["parent"],
    },
    writes: [{ kind: "create", fields, wanted, steps }],
    warnings: [],
  };
}

function planUpdate(
  monitor: Monitor,
  wanted: WantedMonitor,
  { move, pages, untagged, wishes }: Situation & { untagged: readonly Monitor[]; wishes: OwnerWishes },
): SyncPlan {
  const { id } = monitor;
  const changes = changesFor(monitor, wanted);
  const differing = [
    ...changes.differing,
    ...(changes.tagSteps.length > 0 ? ["tags"] : []),
    ...(misplacedOn(pages, id, wanted) ? ["statusPages"] : []),
  ];
  const steps = stepsForLiving(monitor, wishes);
  const isResumed = steps.some(({ kind }) => kind === "resume");
  const handover = isHandover(move) ? move : undefined;
  const from = handover?.from;
  const restart = untagged.includes(monitor);

  const listed = (verb: string, fields: readonly string[]): string[] =>
    fields.length > 0 ? [`${verb} ${fields.join(", ")}`] : [];
  const cleared = listed("cleared", changes.cleared).map(
    (text) => `${text}, which the spec does not supply for the new destination or namespace`,
  );
  const edits = [...listed("differed in", differing), ...listed("reset", changes.reset), ...cleared];
  const needsUpdate = edits.length > 0 || changes.fields["description"] !== descriptionOf(monitor);
  const taken = move?.action === "take" ? `taken over from ${from}, which is gone` : `taken back from ${from}`;
  const origins = from ? [taken] : untagged.map(whyAdopted);
  const others =
    steps.length === 0 ? [] : [isResumed ? "resumed, as it has an owner again" : "its tags were out of date"];
  const reasons = [...origins, ...edits, ...others];

  const action = origins.length > 0 ? "adopt" : needsUpdate || others.length > 0 ? "update" : "keep";
  const reason = reasons.join("; ") || (needsUpdate ? "its marker was out of date" : "it matches the spec");
  const drifted = changes.reset.filter((field) => wanted.implied?.includes(field));
  const editedAt = markerOf(monitor)?.applied.editedAt;
  const paused = monitor.pausedByGroup || !(isResumed || changes.fields["active"]);
  return {
    decision: {
      owner: wanted.owner,
      id,
      action,
      reason,
      paused,
      differing: [...differing, ...drifted],
      parent: changes.fields["parent"],
      from,
      editedAt,
    },
    writes: needsUpdate || restart || from ? [{ kind: "update", id, wanted, move: handover, restart }] : [],
    warnings: cleared.map((text) => `monitor ${id}: ${text}. To undo: rounds restore ${id}`),
  };
}

function whyAdopted(monitor: Monitor): string {
  return `monitor ${monitor.id} ${markerOf(monitor) ? "had its marker but no tag" : "was restored"}`;
}

/** Looks at every page, so that an ambiguous section on any of them throws before a write. */
function misplacedOn(pages: Pages, id: number, { statusPages }: WantedMonitor): boolean {
  return (
    [...pages].filter(([slug, sections]) => withPlacements(sections, id, sectionsOn(slug, statusPages))).length > 0
  );
}

function warningsOf(monitor: Monitor | undefined, wanted: WantedMonitor, { index, move }: Situation): string[] {
  const twin = handMadeTwins(wanted.fields, index).find(
    (it) => it.id < (monitor?.id ?? Infinity) && !restorationOf(it),
  );
  const byCause = groupBy(emptySecrets(wanted), (field) => whyEmpty(field, wanted));
  return [
    twin &&
      `monitor ${twin.id}, which was made by hand, has the same type, name and target. ` +
        `To keep that one and its history in place of a twin, run "rounds import --claim ${twin.id}"`,
    move?.action === "refuse" &&
      `monitor ${move.monitor.id} is retained, so it stays in the namespace of ${move.from}. To let it move, remove ${RETAIN} from it`,
    ...[...byCause].map(([cause, fields]) => `the spec sets no value for ${fields.join(", ")}: ${cause}`),
  ].filter((warning) => typeof warning === "string");
}

export function failed(
  subject: Pick<SyncDecision, "owner" | "id" | "paused" | "isStray">,
  fault: SpecFault,
): SyncDecision {
  const { owner, id, paused, isStray } = subject;
  const condition = fault instanceof ObjectFault && { fault: fault.reason, isStalled: fault.isStalled };
  return { owner, id, action: "fail", reason: fault.message, paused, isStray, ...condition };
}

/**
 * For the marked monitors that no object adopts. They do not get the tag, since it would lead to their deletion, unless they
 * never had it: `unfinished` are the creations that were cut short.
 */
export function planStrays(
  index: MonitorIndex,
  objects: readonly KubeObject[],
  namespaces: readonly string[] | undefined,
  unfinished: readonly { owner: string }[],
): SyncPlan[] {
  const living = new Map(objects.map((object) => [nameOf(object.metadata), object]));
  return [...index.byOwner].flatMap(([owner, { marked }]) => {
    const namespace = parseOwner(owner)?.namespace;
    if (!namespace || namespaces?.includes(namespace) === false) return [];
    const object = living.get(owner);
    const strays = object ? ownMonitors(object, index).clones : marked;
    return strays.map((monitor): SyncPlan => {
      const { id } = monitor;
      const plan = (action: "adopt" | "skip", reason: string): SyncPlan => ({
        decision: { owner, id, action, reason, isStray: true },
        writes: action === "adopt" ? [{ kind: "adopt", id }] : [],
        warnings: [],
      });
      if (object) {
        return plan(
          "skip",
          "it is a copy whose name or target a person changed. Remove the marker from its description in Kuma",
        );
      }
      return unfinished.some((it) => it.owner === owner) && !isChanged(monitor)
        ? plan("adopt", "its KumaMonitor went before it got the owner tag. It is now an orphan")
        : plan("skip", "it has our marker, but no tag and no KumaMonitor. Delete it, or remove the marker, in Kuma");
    });
  });
}
