import { setMaxListeners } from "node:events";
import { isIP, isIPv4 } from "node:net";
import { SECOND, systemClock } from "../clock.ts";
import { messageOf } from "../errors.ts";
import { type Attempt, attempt, type Route } from "./attempt.ts";
import { blame, inconclusive, isRetried, isShortage, proxyFailure, RUN_ENDED, STAGES } from "./blame.ts";
import { withExit } from "../proxies/backconnect.ts";
import type { Check } from "../proxies/check.ts";
import type { ProbeResult } from "../proxies/result.ts";
import type { Prober, ProbeRequest, ProberSettings } from "./contract.ts";
import { decoyOf, gistOf, MAY_BE_OWN_PAGE, OWN_PAGE } from "./decoy.ts";
import { CONTROL_EXPECTATIONS, expectationsOf } from "./expectations.ts";
import { addressMatcher } from "./guard.ts";
import { Pacer } from "./pacer.ts";
import { type Plan, planner } from "./plan.ts";
import { formsOf } from "./redact.ts";
import { NameResolver, type Resolution } from "./resolver.ts";
import { StallMeter } from "./stalls.ts";
import { parseTarget } from "./target.ts";
import type { Tracer } from "./tracer.ts";
import { trustStore } from "./trust.ts";

/** The deadline is shared between a name's addresses, so only so many are tried. */
const MAX_ADDRESSES = 3;
const RETRY_DELAYS_MILLIS = [20, 100, 400, 1000];

interface Tally {
  bytes: number;
}

/** What to connect to and, with expectations, to fetch. */
type Errand = Partial<Plan> & Pick<Plan, "target">;

export function createProber(settings: ProberSettings, names = new NameResolver()): Prober {
  const isRefused = addressMatcher(settings.refusedAddresses);
  const trust = trustStore(settings.ca);
  const pacer = new Pacer(settings.maxOpen);
  const stalls = new StallMeter();
  const planOf = planner(settings);

  async function fetch(route: Route, tally: Tally, signal: AbortSignal): Promise<Attempt> {
    // The first call is slow, and must not count as the proxy's time.
    if (route.target.secure || route.endpoint?.scheme === "https") trust();
    const start = (): Promise<Attempt> => attempt(route, stalls, signal);
    // A direct fetch takes no place among the probes: when we are offline, they are all waiting for their deadlines.
    const made = await (route.endpoint ? pacer.withSocket(start) : start());
    pacer.noteHandshakes(made.handshakes);
    tally.bytes += made.bytes;
    return made;
  }

  /** For a probe, which must not keep others from their turn while DNS is silent. */
  async function lookUp(
    host: string,
    timeoutMillis: number,
    signal: AbortSignal,
    tracer?: Tracer,
  ): Promise<Resolution> {
    tracer?.begin("name lookup");
    const answer = names.resolve(host, timeoutMillis, signal);
    const resolution = answer instanceof Promise ? await pacer.whileIdle(answer) : answer;
    tracer?.note(resolution.kind === "found" && !isIP(host) ? `${host} is ${resolution.addresses.join(", ")}` : host);
    tracer?.end(resolution.kind === "found" ? undefined : resolution.message);
    return resolution;
  }

  /** Every SOCKS4a proxy takes an address too, so the name is sent only when we have no address for it. */
  async function fetchBySocks4(route: Route, tally: Tally, signal: AbortSignal): Promise<Attempt> {
    const resolution = await lookUp(route.target.host, route.timeoutMillis, signal, route.tracer);
    const targetAddress = resolution.kind === "found" ? resolution.addresses.find(isIPv4) : undefined;
    const made = await fetch({ ...route, targetAddress }, tally, signal);
    return resolution.kind === "inconclusive" && made.mayFallBack
      ? { ...made, result: resolution, mayFallBack: false }
      : made;
  }

  async function fetchChecked(route: Route, tally: Tally, signal: AbortSignal): Promise<Attempt> {
    const made = await fetch(route, tally, signal);
    const { result, doubted } = made;
    if (!doubted || route.isRoutine || result.kind !== "success") return made;
    const target = decoyOf(route.target);
    route.tracer?.begin("decoy", "a host that does not exist");
    // A page of its own would come as quickly as the first.
    const timeoutMillis = Math.min(route.timeoutMillis, 2 * result.latencyMillis + SECOND);
    const other = await fetch({ ...route, target, timeoutMillis, tracer: undefined }, tally, signal);
    const isOwn = other.doubted && gistOf(other.doubted, target) === gistOf(doubted, route.target);
    route.tracer?.end(isOwn ? OWN_PAGE : undefined);
    if (isOwn) return { ...made, result: proxyFailure("UnexpectedBody", OWN_PAGE, doubted.head.status) };
    return other.doubted ? { ...made, result: { ...result, warning: MAY_BE_OWN_PAGE } } : made;
  }

  function allowed(addresses: readonly string[], isGuarded = true): string[] {
    return addresses.filter((address) => !(isGuarded && isRefused(address))).slice(0, MAX_ADDRESSES);
  }

  async function probe(request: ProbeRequest, tally: Tally, signal: AbortSignal): Promise<ProbeResult> {
    const { endpoint, check, isRoutine, tracer } = request;
    // One bad exit must not speak for a whole vendor, so each probe takes another.
    const credentials = withExit(request.credentials);
    const plan: Errand = request.connectOnly ? { target: parseTarget(check.url) } : await planOf(check);
    const { target, fallback, expectations, ticket } = plan;
    tracer?.hide([...formsOf(credentials), ...target.secrets, ...(fallback?.secrets ?? [])]);
    const timeoutMillis = check.timeoutSeconds * SECOND;
    const resolution = await lookUp(endpoint.host, timeoutMillis, signal, tracer);
    if (resolution.kind !== "found") return resolution;
    const addresses = allowed(resolution.addresses);
    if (addresses.length === 0) return { kind: "refused", message: "the proxy's address is in a refused range" };

    const route = {
      endpoint,
      credentials,
      addresses,
      target,
      expectations,
      timeoutMillis,
      trust,
      tracer,
      ticket,
      isRoutine,
    };
    const fetchBy = endpoint.scheme === "socks4" ? fetchBySocks4 : fetchChecked;
    const first = await fetchBy(route, tally, signal);
    if (!fallback || !first.mayFallBack) return first.result;
    const isTimeout = first.result.kind === "failure" && first.result.reason === "Timeout";
    if (isTimeout && request.mayFallBackAfterTimeout?.() === false) return first.result;
    tracer?.begin("fallback", fallback.origin);
    const second = await fetchBy({ ...route, target: fallback, ticket: undefined }, tally, signal);
    if (second.result.kind === "success") return { ...second.result, viaFallback: true };
    return second.mayFallBack ? first.result : second.result;
  }

  /** Never rejects, not even if `prepare` does. */
  async function withoutProxy(
    prepare: () => Errand | Promise<Errand>,
    { timeoutSeconds, isGuarded = true }: { timeoutSeconds: number; isGuarded?: boolean },
    signal: AbortSignal,
  ): Promise<ProbeResult> {
    const timeoutMillis = timeoutSeconds * SECOND;
    const result = await counted(async (tally) => {
      const { target, expectations } = await prepare();
      const resolution = await names.resolve(target.host, timeoutMillis, signal);
      if (resolution.kind !== "found") return resolution;
      const addresses = allowed(resolution.addresses, isGuarded);
      if (addresses.length === 0) return { kind: "refused", message: "the target's address is in a refused range" };
      return (await fetch({ addresses, target, expectations, timeoutMillis, trust }, tally, signal)).result;
    }, signal);
    // Here the first hop is the target.
    return result.kind === "failure" && result.place === "proxy" ? { ...result, place: "tunnel" } : result;
  }

  async function directErrand(check: Check): Promise<Errand> {
    const { target } = await planOf(check);
    const withoutExit = { ...check, recordExitAddress: false, expectedExitAddress: undefined };
    return { target, expectations: expectationsOf(withoutExit, settings.maxBodyBytes) };
  }

  async function counted(task: (tally: Tally) => Promise<ProbeResult>, signal: AbortSignal): Promise<ProbeResult> {
    const tally = { bytes: 0 };
    const result = await despiteShortages(() => task(tally), signal);
    // A spread that is followed by a new key makes a new shape each time, which is slow.
    return Object.assign({ bytes: tally.bytes }, result);
  }

  /** Backs off and tries again while this machine is short of something. Never rejects. */
  async function despiteShortages(task: () => Promise<ProbeResult>, signal: AbortSignal): Promise<ProbeResult> {
    // Every probe that waits for a name listens to the run's one signal.
    setMaxListeners(0, signal);
    for (let tries = 0; !signal.aborted; tries++) {
      try {
        return await task();
      } catch (error) {
        if (!isRetried(error)) return inconclusive(messageOf(error));
        if (isShortage(error)) pacer.noteShortage();
        const delay = RETRY_DELAYS_MILLIS[tries];
        if (delay === undefined) return blame(error, STAGES.connect);
        await systemClock.sleep(delay, signal);
      }
    }
    return RUN_ENDED;
  }

  return {
    turn: (signal) => pacer.turn(signal),
    probe(request, signal) {
      pacer.enter(Number(request.endpoint.scheme === "https") + Number(/^https:/i.test(request.check.url)));
      return counted((tally) => probe(request, tally, signal), signal).finally(() => pacer.leave());
    },
    async control(url, timeoutSeconds, signal) {
      const prepare = (): Errand => ({ target: parseTarget(url), expectations: CONTROL_EXPECTATIONS });
      const result = await withoutProxy(prepare, { timeoutSeconds, isGuarded: false }, signal);
      return result.kind === "success" ? undefined : result.message;
    },
    direct: (check, signal) =>
      withoutProxy(() => directErrand(check), { timeoutSeconds: check.timeoutSeconds }, signal),
    reach: ({ url, timeoutSeconds }, signal) =>
      withoutProxy(() => ({ target: parseTarget(url) }), { timeoutSeconds }, signal),
    close: () => names.close(),
  };
}
