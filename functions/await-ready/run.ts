import { randomUUID } from "node:crypto";
import pMap from "p-map";
import { DAY, MINUTE } from "../../lib/clock.ts";
import { messageOf } from "../../lib/errors.ts";
import type { Runtime } from "../../lib/runtime/job.ts";
import { clusterId, NAMESPACES } from "../../lib/kube/cluster.ts";
import { hasCode, type Kube } from "../../lib/kube/kube.ts";
import { type Target, type Wait, WAIT, WAITS_PARTITION } from "../../lib/state/waits.ts";
import { type Document, listDocuments } from "../../lib/store/documents.ts";
import { count } from "../../lib/text.ts";
import { fitToStore, isSameWait, saveWait } from "./wait-store.ts";
import { giveUp } from "./wait-state.ts";
import { reportOf, type WaitReport } from "./report.ts";
import type { WaitRequest } from "./request.ts";
import { start } from "./start.ts";
import { look } from "./look.ts";
import { CONCURRENT } from "./reader.ts";

/** Past its deadline, a wait that cannot be read gets this long for a last read. */
const UNREADABLE_GRACE_MILLIS = 5 * MINUTE;
/** By then its own cluster's runs would have settled it, so that cluster is gone or rebuilt. */
const ABANDONED_AFTER_MILLIS = DAY;

export interface Context extends Runtime {
  /** Called only if there is something to read. */
  kube(): Promise<Kube>;
  /** Sends an outcome to the webhook, if there is one. */
  readonly post?: (report: WaitReport) => Promise<void>;
  readonly dryRun?: boolean;
}

type Connection = { readonly kube: Kube; readonly cluster: string | undefined } | { readonly error: unknown };

/** Starts a wait and stores it, for `settleWaits` to finish. */
export async function detach(context: Context, request: WaitRequest): Promise<Wait> {
  const { store, clock, signal, post, dryRun } = context;
  const kube = await context.kube();
  const started = await start({ ...context, kube }, { ...request, isStored: true });
  const identity = await identify(kube, started.targets, signal);
  const wait = fitToStore({ ...started, id: randomUUID(), ...identity }, clock.now());
  if (!dryRun && !(await saveWait(store, wait, { version: undefined, toPost: Boolean(post) }))) {
    throw new Error(`the wait ${wait.id} was not stored: its id is taken`);
  }
  return wait;
}

/** A role that is bound in a namespace can read no other, but the UID of its own also tells the cluster. */
async function identify(
  kube: Kube,
  targets: readonly Target[],
  signal: AbortSignal,
): Promise<Pick<Wait, "cluster" | "anchor">> {
  try {
    return { cluster: await clusterId(kube, signal) };
  } catch (error) {
    const anchor = targets.find(({ namespace }) => namespace)?.namespace;
    const namespace = anchor && hasCode(error, 403) ? await kube.get(NAMESPACES, { name: anchor }, signal) : undefined;
    if (!namespace) throw error;
    return { cluster: namespace.metadata.uid, anchor };
  }
}

/**
 * Reads the objects of each open wait, stores what has changed, and then posts each outcome that is not yet posted.
 * There is no lease: a write names the version that it read, so of two runs that end a wait only one does.
 */
export async function settleWaits(context: Context): Promise<Wait[]> {
  const { store, clock, signal, journal, post } = context;
  const isUnposted = (wait: Wait): boolean => Boolean(post) && !isOpen(wait) && wait.postedAt === undefined;

  const { documents, unreadable } = await listDocuments(store, WAIT, WAITS_PARTITION);
  for (const { message } of unreadable) journal.faults.push({ scope: "object", message });
  const unfinished = documents.map(({ value }) => value).filter((wait) => isOpen(wait) || isUnposted(wait));
  const anchors = new Set(unfinished.map(({ anchor }) => anchor));
  const connections = new Map(await pMap(anchors, async (it) => [it, await connect(context, it)] as const, CONCURRENT));
  const connectionOf = ({ anchor }: Wait): Connection => connections.get(anchor) ?? { error: "not connected" };
  function isOurs(wait: Wait): boolean {
    const connection = connectionOf(wait);
    const isAbandoned = clock.now() >= wait.deadline + ABANDONED_AFTER_MILLIS;
    return "error" in connection || wait.cluster === connection.cluster || isAbandoned;
  }

  const advanced = await updateEach(context, documents, {
    only: (wait) => isOpen(wait) && isOurs(wait),
    update: (document) => advanceStored(context, connectionOf(document.value), document),
  });
  // Only a stored outcome is posted, so a repeat always says the same.
  const posted = await updateEach(context, advanced, {
    only: (wait) => isUnposted(wait) && isOurs(wait),
    update: (document) => postOutcome(context, document),
  });

  const waits = posted.map(({ value }) => value);
  const foreign = waits.filter((wait) => isOpen(wait) && !isOurs(wait)).length;
  if (foreign > 0) journal.warnings.push(`left ${count(foreign, "wait")} of another cluster alone`);
  if (signal.aborted) journal.warnings.push(`the rest is left to the next run: ${messageOf(signal.reason)}`);
  return waits;
}

function isOpen(wait: Wait): boolean {
  return wait.outcome === "waiting";
}

/** A cluster that is away does not end the run: outcomes can still be posted, and overdue waits ended. */
async function connect(context: Context, anchor: string | undefined): Promise<Connection> {
  try {
    const kube = await context.kube();
    if (!anchor) return { kube, cluster: await clusterId(kube, context.signal) };
    return { kube, cluster: (await kube.get(NAMESPACES, { name: anchor }, context.signal))?.metadata.uid };
  } catch (error) {
    // Pipelines that share a store may each read only their own namespace.
    if (anchor && hasCode(error, 403)) return { kube: await context.kube(), cluster: undefined };
    context.journal.faults.push({ scope: "job", message: messageOf(error) });
    return { error };
  }
}

/** All the waits, some of them updated. The earliest deadline goes first, and one wait's fault stops no other. */
async function updateEach(
  { signal, journal }: Context,
  documents: readonly Document<Wait>[],
  { only, update }: { only: (wait: Wait) => boolean; update: (document: Document<Wait>) => Promise<Document<Wait>> },
): Promise<Document<Wait>[]> {
  async function attempt(document: Document<Wait>): Promise<Document<Wait>> {
    if (signal.aborted) return document;
    return update(document).catch((error: unknown) => {
      journal.faults.push({ scope: "job", message: `wait ${document.value.id}: ${messageOf(error)}` });
      return document;
    });
  }
  const due = documents.filter(({ value }) => only(value)).sort((a, b) => a.value.deadline - b.value.deadline);
  const updated = new Map((await pMap(due, attempt, CONCURRENT)).map((it) => [it.value.id, it]));
  return documents.map((document) => updated.get(document.value.id) ?? document);
}

async function advanceStored(
  context: Context,
  connection: Connection,
  document: Document<Wait>,
): Promise<Document<Wait>> {
  const next = fitToStore(await readAndAdvance(context, connection, document.value), context.clock.now());
  if (isSameWait(next, document.value)) return document;
  const saved = await save(context, document, next);
  if (saved && !isOpen(next)) {
    context.journal.changes.push({ kind: "outcome", subject: next.id, message: `${next.outcome}: ${next.message}` });
  }
  return saved ?? document;
}

async function readAndAdvance({ clock, signal, journal }: Context, connection: Connection, wait: Wait): Promise<Wait> {
  const from = clock.now();
  function afterFailedRead(error: unknown): Wait {
    const isOver = from >= wait.deadline + UNREADABLE_GRACE_MILLIS && !signal.aborted;
    return isOver ? giveUp(wait, messageOf(error), clock.now()) : wait;
  }
  if ("error" in connection) return afterFailedRead(connection.error);
  if (connection.cluster !== wait.cluster) return giveUp(wait, "it belongs to another cluster", from);
  try {
    return await look({ ...wait, readError: undefined }, { kube: connection.kube, clock, signal });
  } catch (error) {
    const scope = hasCode(error, 400, 403, 404) ? "object" : "job";
    journal.faults.push({ scope, message: `wait ${wait.id}: ${messageOf(error)}` });
    // A refusal lasts until someone acts, and fails no run, so the wait itself has to tell of it.
    return { ...afterFailedRead(error), ...(scope === "object" && { readError: messageOf(error) }) };
  }
}

async function postOutcome(context: Context, document: Document<Wait>): Promise<Document<Wait>> {
  if (context.dryRun) return document;
  await context.post?.(reportOf(document.value));
  return (await save(context, document, { ...document.value, postedAt: context.clock.now() })) ?? document;
}

/** Gives nothing if another run wrote first. */
async function save(
  { store, post, dryRun }: Context,
  document: Document<Wait>,
  value: Wait,
): Promise<Document<Wait> | undefined> {
  return dryRun ? { ...document, value } : saveWait(store, value, { version: document.version, toPost: Boolean(post) });
}
