// One check of one proxy: its requests, and the tries that it takes to learn whose a failure is.
import { SECOND } from "../../../lib/clock.ts";
import type { Failure } from "../../../lib/prober/blame.ts";
import type { CheckState } from "../../../lib/proxies/check-state.ts";
import type { HealthCheck } from "../../../lib/proxies/check.ts";
import type { Credentials } from "../../../lib/proxies/endpoint.ts";
import type { ProbeResult } from "../../../lib/proxies/result.ts";
import { untilAborted, withDeadline } from "../../../lib/signals.ts";
import type { Decision } from "../../../lib/sources/source.ts";
import type { NewLogins } from "../new-logins.ts";
import { blame, type Circumstances, type Evidence, failsAlike, OFFLINE } from "./blame.ts";
import type { Engine } from "./engine.ts";
import type { Host } from "./hosts.ts";
import { type Refusal, refusalChance } from "./limit.ts";
import type { Lane } from "./queue.ts";
import type { SiteGate } from "./rates.ts";
import type { Candidate, Target } from "./target.ts";
import { needsFullProbe, type Priority, type Window } from "./when.ts";
import type { Span } from "./witness.ts";

/** A try that takes longer cannot be repeated within a run. Nor can one whose witnesses would, at a site's rate. */
const MAX_REPEATABLE_MILLIS = 20 * SECOND;
/** A proxy that passed so lately has hardly died since. */
const JUST_PASSED_MILLIS = 10 * SECOND;
/** Witnesses that start at one moment would meet a rate limit. */
const WITNESS_JITTER_MILLIS = 200;

export type Probed = Extract<Decision, { action: "probe" }>;
export type Purpose = Priority | "repeat" | "witness";

/** One check of one range, as its tasks see it. */
export interface Round {
  readonly engine: Engine;
  /** Aborts when the range's lease is lost. */
  readonly signal: AbortSignal;
  readonly window: Window;
  readonly mayHold: boolean;
  /** For a site check. */
  readonly rate?: SiteGate;
  /** For a list at a URL. */
  readonly newLogins?: NewLogins;
  /** Gives nothing while the proxy is not to be probed for this check. */
  stateOf(name: string): CheckState | undefined;
  noteTraffic(name: string, url: string, result: ProbeResult): void;
}

/** What the tasks with one check and one way to its target share. */
export interface Route {
  readonly round: Round;
  readonly check: HealthCheck;
  readonly target: Target;
  /** The target's, and the proxy's if that is shared. */
  readonly hosts: readonly Host[];
  laneFor(purpose: Purpose): Lane;
}

interface Try<Result = ProbeResult> extends Span {
  readonly result: Result;
  /** The hosts at which our own load may have made it fail. */
  readonly refusals: readonly { readonly host: Host; readonly refusal: Refusal }[];
}

export type Finding =
  | { readonly action: "count"; readonly result: ProbeResult; readonly startedAt: number }
  /** It may be the target's failure, and nothing else can fetch the target. */
  | { readonly action: "hold"; readonly failure: Failure }
  /** It was tried, to no end. */
  | { readonly action: "giveUp"; readonly failure: Failure }
  /** The run had no time to find out. */
  | { readonly action: "drop" };

export class Task implements Candidate {
  readonly name: string;
  readonly route: Route;
  readonly #decision: Probed;
  /** While a probe is under way. Any pass ends it, one as a witness too. */
  #trial: { pass?: Try } | undefined;
  #passedAt = -Infinity;

  constructor(name: string, decision: Probed, route: Route) {
    this.name = name;
    this.route = route;
    this.#decision = decision;
  }

  /** A witness's pass is not recorded, so it could not end a streak of failures. A probe under way does take it. */
  canWitness(): boolean {
    const state = this.route.round.stateOf(this.name);
    return !!state && (!!this.#trial || (state.failures === 0 && (state.healthy === true || state.successes > 0)));
  }

  async witness(isWanted: () => boolean): Promise<boolean> {
    const now = this.route.round.engine.context.clock.now();
    return (await this.#send("witness", now + Math.random() * WITNESS_JITTER_MILLIS, isWanted)) !== undefined;
  }

  /** Call as its turn starts. Tries a failure again until it can be pinned on the proxy, or cannot. */
  async probe(isFirst: boolean): Promise<Finding> {
    const trial: { pass?: Try } = (this.#trial = {});
    try {
      const credentials = this.#credentials();
      let first = await this.#fetch(isFirst ? "first" : "working");
      if (first && isFailure(first) && first.result.reason === "AuthFailed")
        first = await this.#withNewLogin(first, credentials);
      if (!first || !isFailure(first)) return findingOf(first);
      const finding = await this.#judge(first, trial);
      if (trial.pass && first.result.reason === "Timeout") this.route.round.engine.noteRepeat(true);
      return trial.pass ? findingOf(trial.pass) : finding;
    } finally {
      this.#trial = undefined;
      for (const host of this.route.hosts) host.forget(this);
    }
  }

  #credentials(): Credentials | undefined {
    return this.route.round.newLogins?.of(this.name) ?? this.#decision.credentials;
  }

  /** The vendor may have changed the password, and then the refusal says nothing of the proxy. Gives the try that does. */
  async #withNewLogin(refused: Try, used: Credentials | undefined): Promise<Try | undefined> {
    const { round } = this.route;
    const { clock } = round.engine.context;
    const state = round.stateOf(this.name);
    if (!round.newLogins || !used || !state) return refused;
    const looking = round.newLogins.look(state);
    const deadline = { millis: round.window.closesAt - clock.now(), signal: round.signal, clock };
    const hasLooked = await withDeadline(deadline, (limit) => untilAborted(looking, limit)).then(
      () => true,
      () => false,
    );
    if (!hasLooked) return undefined;
    if (this.#credentials()?.password === used.password) return refused;
    return this.#send("repeat", clock.now(), () => !round.signal.aborted && !!round.stateOf(this.name));
  }

  async #judge(first: Try<Failure>, trial: { readonly pass?: Try }): Promise<Finding> {
    const { round, target } = this.route;
    const { clock } = round.engine.context;
    const isOpen = (): boolean => !trial.pass && !round.signal.aborted && !!round.stateOf(this.name);
    const earlier: Try<Failure>[] = [];
    /** `fetched` is the latest try that asked for more than a tunnel. */
    let [latest, fetched, hasAsked, connectOnly] = [first, first, false, false];
    for (let state; isOpen() && (state = round.stateOf(this.name));) {
      const circumstances = this.#circumstances(state, latest, hasAsked);
      const evidenceOf = (it: Try<Failure>): Evidence => this.#evidence(it, circumstances);
      const next = blame(earlier.map(evidenceOf), evidenceOf(latest), circumstances);
      if (next.action === "count") {
        const offline = evidenceOf(latest).testimony ? undefined : await round.engine.whyOffline();
        const result = offline
          ? ({ kind: "inconclusive", message: `${OFFLINE} (${offline})` } as const)
          : fetched.result;
        return { action: "count", result, startedAt: first.startedAt };
      }
      if (next.action === "ask") {
        if (!(await target.ask(latest, latest.result, round.window))) break;
        hasAsked = true;
        continue;
      }
      if (next.action !== "repeat") return { action: next.action, failure: fetched.result };

      if (latest.result.reason === "Timeout") round.engine.noteRepeat(false);
      connectOnly ||= next.connectOnly === true;
      // Repeats that start in step would take each other's places, and lose to every first try.
      const startAt = (index: number): number => clock.now() + (index + 0.5 + Math.random()) * next.gapMillis;
      const sending = Array.from({ length: next.times }, (_, at) =>
        this.#send("repeat", startAt(at), isOpen, connectOnly),
      );
      const made = (await Promise.all(sending)).flatMap((it) => it ?? []);
      if (connectOnly && !made.every(({ result }) => failsAlike(fetched.result, result))) {
        return { action: "hold", failure: fetched.result };
      }
      const failures = made.filter(isFailure);
      const last = failures.pop();
      if (!last) return findingOf(made[0]);
      earlier.push(latest, ...failures);
      [latest, fetched, hasAsked] = [last, connectOnly ? fetched : last, false];
    }
    return { action: "drop" };
  }

  #circumstances({ healthy, failures, successes }: CheckState, latest: Try<Failure>, hasAsked: boolean): Circumstances {
    const { round, check, target } = this.route;
    const isSlowSite = !!round.rate && (3 * SECOND) / round.rate.perSecond > MAX_REPEATABLE_MILLIS;
    const isCrowded = latest.result.reason === "Timeout" && round.engine.mostlyHangs;
    const ofHealthy = failures + 1 >= check.failureThreshold ? "flip" : "streak";
    return {
      isSite: !!round.rate,
      cost: isLong(latest) || isSlowSite ? "slow" : round.rate ? "site" : isCrowded ? "crowded" : "usual",
      stakes: healthy === null ? "firstVerdict" : healthy ? ofHealthy : successes > 0 ? "streak" : "nothing",
      hasAsked,
      isReachable: target.isReachable,
    };
  }

  #evidence(tried: Try<Failure>, { stakes }: Circumstances): Evidence {
    const { result: failure, refusals } = tried;
    const needsWitness = failure.place !== "proxy" && stakes !== "nothing" && this.route.round.mayHold;
    const testimony = needsWitness ? this.route.target.testimony(tried, failure) : undefined;
    const loadChance = Math.max(0, ...refusals.map(({ host, refusal }) => refusalChance(host.limit, refusal)));
    // A long try cannot be made again, so a pass after it must do.
    return { failure, loadChance, testimony: testimony === "upSince" && isLong(tried) ? "up" : testimony };
  }

  /** Gives nothing if the request was not made, or was cut off. */
  #send(purpose: Purpose, at: number, isWanted: () => boolean, connectOnly = false): Promise<Try | undefined> {
    return new Promise((resolve) => {
      const start = (mayStart: boolean): void => resolve(mayStart ? this.#fetch(purpose, connectOnly) : undefined);
      this.route.laneFor(purpose).add({ at, isWanted, start });
    });
  }

  async #fetch(purpose: Purpose | "first", connectOnly = false): Promise<Try | undefined> {
    const { round, check, target, hosts } = this.route;
    const { engine, rate } = round;
    const startedAt = engine.context.clock.now();
    const isKnownToWork = purpose === "witness" && !this.#trial && startedAt - this.#passedAt < JUST_PASSED_MILLIS;
    const visit = { task: this, startedAt, isKnownToWork };
    for (const host of hosts) host.enter?.(visit);
    const result = await this.#request(purpose, connectOnly, startedAt);
    const endedAt = engine.context.clock.now();

    // A tunnel alone is no pass.
    const shown = connectOnly && result?.kind === "success" ? undefined : result;
    const refusals = [];
    for (const host of hosts) {
      const refusal = host.leave(visit, shown, endedAt);
      if (refusal) refusals.push({ host, refusal });
      engine.queue.reopen(host);
    }
    // The fallback was fetched without a turn.
    if (check.fallbackUrl && (result?.kind !== "success" || result.viaFallback)) rate?.noteStart(endedAt);
    const tried = result && { result, startedAt, endedAt, refusals };
    this.#passedAt = shown?.kind === "success" ? endedAt : -Infinity;
    if (this.#trial && shown?.kind === "success") this.#trial.pass ??= tried;
    if (shown) target.note(this, startedAt, shown);
    return tried;
  }

  /** The next run can probe nobody until this one ends. What is cut off for that stays due, and then has its full time. */
  #request(purpose: Purpose | "first", connectOnly: boolean, now: number): Promise<ProbeResult | undefined> {
    const { round, check, target } = this.route;
    const { engine, window } = round;
    const [{ endpoint }, credentials] = [this.#decision, this.#credentials()];
    // Thousands of hanging proxies would take twice as long. If the fallback can save them, their repeats show it.
    const mayFallBackAfterTimeout = (): boolean => purpose === "repeat" || !engine.isCrowded || !target.isServing;
    // A site must see each exit as a crawler's first visit, and `--all` asks for a fresh look.
    const isRoutine =
      (purpose === "first" || purpose === "working") &&
      !round.rate &&
      window.allBefore === undefined &&
      !needsFullProbe(this.name, round.stateOf(this.name), now);
    const request = {
      proxyId: this.name,
      endpoint,
      credentials,
      check,
      connectOnly,
      isRoutine,
      mayFallBackAfterTimeout,
    };
    const probe = async (limit: AbortSignal): Promise<ProbeResult | undefined> => {
      const result = await engine.probe(request, limit);
      round.noteTraffic(this.name, check.url, result);
      return limit.aborted && result.kind !== "success" ? undefined : result;
    };
    const signal = purpose === "witness" ? engine.context.signal : round.signal;
    const millis = Math.max(window.endsAt - now, 0) + window.overrunMillis;
    const fits = check.timeoutSeconds * SECOND * (check.fallbackUrl ? 2 : 1) <= millis;
    if (fits || (purpose === "first" && !round.rate)) return probe(signal);
    return withDeadline({ millis, signal, clock: engine.context.clock }, probe);
  }
}

function isFailure(tried: Try): tried is Try<Failure> {
  return tried.result.kind === "failure";
}

function isLong({ startedAt, endedAt }: Span): boolean {
  return endedAt - startedAt > MAX_REPEATABLE_MILLIS;
}

function findingOf(tried: Try | undefined): Finding {
  return tried ? { action: "count", result: tried.result, startedAt: tried.startedAt } : { action: "drop" };
}
