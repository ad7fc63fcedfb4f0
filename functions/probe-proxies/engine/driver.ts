// Probes what is due in one range, for the health check and for each site check, and hands on what it finds.
import { SECOND } from "../../../lib/clock.ts";
import { messageOf } from "../../../lib/errors.ts";
import type { CheckState } from "../../../lib/proxies/check-state.ts";
import type { SiteCheck } from "../../../lib/proxies/site-check.ts";
import { isInStreak } from "../../../lib/proxies/verdict.ts";
import type { ProbeResult } from "../../../lib/proxies/result.ts";
import { untilAborted } from "../../../lib/signals.ts";
import type { ListedProxy } from "../../../lib/sources/source.ts";
import type { Range } from "../../../lib/state/buckets.ts";
import type { Context, Options } from "../context.ts";
import type { NewLogins } from "../new-logins.ts";
import type { RangeState } from "../range-state.ts";
import { type Engine, kept } from "./engine.ts";
import type { Request } from "./queue.ts";
import type { SiteGate } from "./rates.ts";
import { Notes, type ProbeCounts } from "./report.ts";
import { router } from "./routes.ts";
import { type Finding, type Probed, type Round, Task } from "./task.ts";
import { firstTurn, isLate, nextTurn, slotOf, type Turn, type Window, windowOf } from "./when.ts";

/** A probe that was held is made again when the target returns, so often in a run. */
const MAX_RETURNS = 3;
/** Of each fleet, besides those that are due. */
const SITE_WITNESSES = 8;

interface Settings extends Options {
  readonly fleet: { readonly name: string; readonly bucketCount: number };
  readonly range: Range;
  readonly proxies: readonly ListedProxy[];
  readonly beganAt: number;
  readonly engine: Engine;
}

/** What the checks of one range share. */
interface Work {
  readonly context: Context;
  readonly range: RangeState;
  readonly settings: Settings;
  readonly decisions: ReadonlyMap<string, Probed>;
  readonly tally: Tally;
}

export async function probeDue(context: Context, range: RangeState, settings: Settings): Promise<ProbeCounts> {
  const listed = new Map(settings.proxies.map(({ name, decision }) => [name, decision]));
  const decisions = new Map<string, Probed>();
  // The order of the buckets mixes a list's vendors, so that none gets all of our load at once.
  for (const name of range.names()) {
    const decision = listed.get(name);
    if (decision?.action === "probe") decisions.set(name, decision);
  }
  const tally = new Tally((done, total) => context.observer?.progress?.(settings.fleet.name, done, total));
  const work = { context, range, settings, decisions, tally };
  const sites = Object.values(context.settings.checks ?? {}).map((site) => new CheckRound(work, site));
  const health = new CheckRound(work, undefined, (name) => sites.forEach((site) => site.consider(name)));
  const rounds = [health, ...sites];

  const [due = 0] = rounds.map((round) => round.begin());
  // The queue is shared, so the turns of a range that has lost its lease are left in it.
  await untilAborted(tally.settled(), context.signal).catch(() => undefined);
  const counts = rounds.map((round) => round.report());
  return {
    probed: counts.reduce((total, { probed }) => total + probed, 0),
    bytes: counts.reduce((total, { bytes }) => total + bytes, 0),
    traffic: counts.flatMap((notes) => notes.traffic),
    isStuck: due > 0 && counts[0]?.results === 0,
  };
}

/** Counts the probes that are waiting or under way. */
class Tally {
  isSettled = false;
  readonly #onProgress: (done: number, total: number) => void;
  #open = 0;
  #progress = { done: 0, total: 0 };
  #resolve: (() => void) | undefined;

  constructor(onProgress: (done: number, total: number) => void) {
    this.#onProgress = onProgress;
  }

  open({ isFirst }: Turn): void {
    this.#open += 1;
    if (isFirst) this.#progress.total += 1;
  }

  close({ isFirst }: Turn): void {
    if (isFirst) this.#onProgress(++this.#progress.done, this.#progress.total);
    if (--this.#open === 0) this.#resolve?.();
  }

  async settled(): Promise<void> {
    if (this.#open > 0) await new Promise<void>((resolve) => (this.#resolve = resolve));
    this.isSettled = true;
  }
}

/** A class, since a whole fleet waits at once, and closures would take three times the memory. */
class PlannedProbe implements Request {
  readonly task: Task;
  readonly turn: Turn;
  readonly plannedAt: number;
  /** How often it has been held and made again. */
  readonly returns: number;
  readonly #round: CheckRound;

  constructor(round: CheckRound, task: Task, turn: Turn, plannedAt: number, returns: number) {
    [this.#round, this.task, this.turn, this.plannedAt, this.returns] = [round, task, turn, plannedAt, returns];
  }

  get at(): number {
    return this.turn.at;
  }

  isWanted(): boolean {
    return !this.#round.signal.aborted && !!this.#round.stateOf(this.task.name);
  }

  start(mayStart: boolean): void {
    this.#round.start(this, mayStart);
  }
}

/** One check's probes of one range. */
class CheckRound implements Round {
  readonly engine: Engine;
  readonly signal: AbortSignal;
  readonly window: Window;
  readonly mayHold: boolean;
  readonly rate: SiteGate | undefined;
  readonly newLogins: NewLogins | undefined;
  readonly #work: Work;
  readonly #site: SiteCheck | undefined;
  readonly #onCounted: ((name: string) => void) | undefined;
  readonly #notes: Notes;
  readonly #routeOf: ReturnType<typeof router>;
  readonly #tasks = new Map<string, Task>();
  readonly #queued = new Set<Task>();
  /** How many more proxies the rate leaves time for. */
  #room = Infinity;

  constructor(work: Work, site: SiteCheck | undefined, onCounted?: (name: string) => void) {
    const { context, settings, decisions, range } = work;
    const { engine, fleet, until, sentAt, beganAt } = settings;
    const now = context.clock.now();
    [this.#work, this.#site, this.#onCounted] = [work, site, onCounted];
    [this.engine, this.signal] = [engine, context.signal];
    this.newLogins = context.newLogins?.get(fleet.name);
    const slots = [...decisions.keys()].map((name) => range.stateOf(name)?.slotMillis || Infinity);
    this.window = windowOf(settings, now, site ? "site" : slots.reduce((a, b) => Math.min(a, b), Infinity));
    this.mayHold = site?.holdWithoutWitness ?? context.settings.holdWithoutWitness;
    this.rate = site && engine.siteRate(site, { range: settings.range, ...fleet, isScheduled: until !== undefined });
    if (this.rate) this.#room = Math.ceil(((this.window.closesAt - now) * this.rate.perSecond) / SECOND);
    this.#routeOf = router(this, decisions, site ? undefined : until && until - (sentAt ?? beganAt));
    this.#notes = new Notes({ fleet: fleet.name, size: settings.proxies.length, site, wasHeld: this.#isHeld() });
  }

  /** A site's rate is spent only on proxies whose last health check passed. */
  stateOf(name: string): CheckState | undefined {
    const own = this.#work.range.stateOf(name);
    if (!this.#site) return own;
    const state = this.#work.range.stateOf(name, this.#site.name);
    return own?.healthy && !own.skip && own.failures === 0 && !state?.skip ? state : undefined;
  }

  noteTraffic(name: string, url: string, { kind, bytes = 0 }: ProbeResult): void {
    this.#notes.addTraffic(url, bytes, kind === "failure");
    this.#work.range.addBytes(name, bytes);
  }

  /** Plans the longest due, as far as there is room. Gives how many were due. */
  begin(): number {
    const turns = this.#turns();
    if (turns.length > this.#room) turns.sort(([, a], [, b]) => urgencyOf(a) - urgencyOf(b));
    for (const [name, turn] of turns.slice(0, this.#room)) this.#plan(this.#taskOf(name), turn);
    this.#room -= turns.length;
    const working = [...this.#work.decisions.keys()].filter((name) => this.stateOf(name)?.healthy);
    for (const name of this.#site ? working.slice(-SITE_WITNESSES) : working) this.#taskOf(name);
    return turns.filter(([, { isFirst }]) => isFirst).length;
  }

  /** Call when a proxy's health check has counted, since it may now be worth a probe. */
  consider(name: string): void {
    const turn = this.#room > 0 && this.#turnOf(name);
    if (!turn || this.#queued.has(this.#taskOf(name))) return;
    this.#room -= 1;
    this.#plan(this.#taskOf(name), turn);
  }

  report(): Notes {
    const { context, decisions, range } = this.#work;
    const site = this.#site;
    if (site && this.rate) {
      const names = [...decisions.keys()];
      this.rate.addDemand(
        names.reduce((total, name) => total + SECOND / (this.stateOf(name)?.slotMillis ?? Infinity), 0),
      );
      const skipped = names.map((name) => range.stateOf(name, site.name)).find((state) => state?.skip);
      const left = this.window.until === undefined && !this.signal.aborted ? this.#turns().length : 0;
      this.#notes.reportSite(context.journal, { left, perSecond: this.rate.perSecond, refusal: skipped?.error });
    }
    this.#notes.report(context.journal);
    return this.#notes;
  }

  #isHeld(): boolean {
    return !!this.#site && [...this.#work.decisions.keys()].some((name) => this.stateOf(name)?.heldFor);
  }

  #turns(): [string, Turn][] {
    const turns: [string, Turn][] = [];
    for (const name of this.#work.decisions.keys()) {
      const turn = this.#turnOf(name);
      if (turn) turns.push([name, turn]);
    }
    return turns;
  }

  #turnOf(name: string): Turn | undefined {
    const [state, check] = [this.stateOf(name), this.#site ?? this.#work.decisions.get(name)?.check];
    return state && check && firstTurn(state, check, this.window, this.#work.context.clock.now());
  }

  #taskOf(name: string): Task {
    return kept(this.#tasks, name, () => {
      const decision = this.#work.decisions.get(name) as Probed;
      const task = new Task(name, decision, this.#routeOf(this.#site ?? decision.check, decision.endpoint.host));
      if (this.stateOf(name)?.healthy !== false) task.route.target.addCandidate(this.#work.settings.fleet.name, task);
      return task;
    });
  }

  #plan(task: Task, turn: Turn, returns = 0): void {
    const { context, range, tally } = this.#work;
    const state = this.stateOf(task.name);
    if (!state || tally.isSettled || this.#queued.has(task)) return;
    const planned = new PlannedProbe(this, task, turn, context.clock.now(), returns);
    const add = (): void => task.route.laneFor(turn.priority).add(planned);
    tally.open(turn);
    this.#queued.add(task);
    if (isInStreak(state)) range.markUnsaved().then(add, (error: unknown) => this.#end(planned, error));
    else add();
  }

  start(planned: PlannedProbe, mayStart: boolean): void {
    const { task, turn } = planned;
    const probing = mayStart ? task.probe(turn.isFirst === true) : Promise.resolve({ action: "drop" } as const);
    const startedAt = this.#work.context.clock.now();
    const end = (error?: unknown): void => this.#end(planned, error);
    probing.then((finding) => this.#settle(planned, finding, startedAt)).then(end, end);
  }

  #end({ task, turn }: PlannedProbe, error: unknown): void {
    if (error) this.#notes.uncount(task.name, messageOf(error));
    this.#work.tally.close(turn);
  }

  /** The target is back, so the hold is over, even if this run has no time left for the proxy. */
  #resume(task: Task, turn: Turn, returns: number): void {
    const { range, tally } = this.#work;
    if (tally.isSettled || !this.stateOf(task.name)?.heldFor) return;
    this.#notes.endHold(task.name);
    range.noteUncounted(task.name, { heldFor: "", triedAt: 0 }, this.#site?.name);
    this.#plan(task, turn, returns);
  }

  #settle({ task, turn, plannedAt, returns }: PlannedProbe, finding: Finding, turnStartedAt: number): void {
    const { context, range } = this.#work;
    const { name, route } = task;
    const [checkName, now] = [this.#site?.name, context.clock.now()];
    const before = range.stateOf(name, checkName);
    this.#queued.delete(task);
    if (!before || this.#work.tally.isSettled) return;
    const waited =
      finding.action === "drop" && turn.isFirst ? now - turn.at : turnStartedAt - Math.max(turn.at, plannedAt);
    if (!this.#site && !this.signal.aborted && isLate(before, this.window, waited)) this.#notes.late(name);
    if (finding.action === "drop") return;

    const result = finding.action === "count" ? finding.result : finding.failure;
    const isCounted = finding.action === "count" && result.kind !== "inconclusive";
    if (isCounted) {
      const { startedAt } = finding;
      // A site's interval runs from the probe, so that one that came late is not followed by another at once.
      const slot = this.#site ? { slot: startedAt } : slotOf(before, this.window, turn, turnStartedAt);
      range.record(name, { result, check: route.check, startedAt, ...slot }, checkName);
      this.#notes.count(name, result);
      this.#onCounted?.(name);
    } else if (finding.action === "hold") {
      const { origin } = new URL(route.check.url);
      const { message } = finding.failure;
      this.#notes.hold(name, origin, message);
      range.noteUncounted(name, { heldFor: origin, error: message, ...(this.#site && { triedAt: now }) }, checkName);
      if (returns < MAX_RETURNS) route.target.onReturn(() => this.#resume(task, turn, returns + 1));
    } else {
      if (result.kind === "inconclusive") this.#notes.uncount(name, result.message);
      else if (!this.#site) this.#notes.uncount(name, "a host kept turning us away, and proxies that work too");
      range.noteUncounted(name, { triedAt: turnStartedAt, ...(this.#site && { heldFor: "" }) }, checkName);
    }
    const state = this.stateOf(name);
    const next = state && nextTurn(state, route.check, this.window, now, isCounted ? undefined : turnStartedAt);
    if (next) this.#plan(task, next);
  }
}

function urgencyOf({ at, priority }: Turn): number {
  return priority === "confirmation" ? 0 : at;
}
