import { MINUTE } from "../../lib/clock.ts";
import { shortHash } from "../../lib/hash.ts";
import { type CheckState, NEVER_PROBED } from "../../lib/proxies/check-state.ts";
import { formatEndpoint } from "../../lib/proxies/endpoint.ts";
import { type CheckStates, proxyIdentity, type ProxyRecord } from "../../lib/proxies/proxy.ts";
import { MAX_ERROR_LENGTH, slotMillisOf } from "../../lib/proxies/verdict.ts";
import { HELD_REASON, type PublishedStatus } from "../../lib/sources/proxy-status.ts";
import type { Decision, ListedProxy, ProxyObject } from "../../lib/sources/source.ts";
import type { StoredChecks } from "../../lib/state/bucket-format.ts";
import { truncate } from "../../lib/text.ts";
import { digestsOf, hasChanged, inDoubt, loginDigest, unconfirmed } from "./setup.ts";

const MAX_REASON_LENGTH = 40;
/** A stored time this far ahead came from a wrong clock, and would hold the proxy back until then. */
export const MAX_AHEAD_MILLIS = MINUTE;

export interface RunStart {
  readonly now: number;
  /** An adopted proxy is first due at some point in one interval, and not at once. */
  readonly jitter?: boolean;
  readonly storeId?: string;
}

/** What the bucket has under a proxy's name. */
interface Stored {
  readonly id: string;
  readonly endpoint?: string;
  readonly state?: StoredChecks;
}

/** What a listed proxy starts a run with. */
export function startingRecord(listed: ListedProxy, stored: Stored, { now, jitter, storeId }: RunStart): ProxyRecord {
  const { decision, name, object, line = 0, labels = {} } = listed;
  const lostHost = decision.action === "skip" && decision.reason === "NoHost";
  // A spec too broken to have an endpoint has not changed it either.
  const endpoint = decision.endpoint ? formatEndpoint(decision.endpoint) : lostHost ? "" : (stored.endpoint ?? "");
  const identity = proxyIdentity(object ? shortHash(object.uid, 12) : "", endpoint);
  const checks = stored.state?.identity === identity ? stored.state.checks : { default: NEVER_PROBED };

  const before = stored.state?.checks.default;
  // An object that has taken the name of one that is gone is as new to the store as any other.
  const isNew = !before || (before.skip === "Unlisted" && stored.state?.identity !== identity);
  const mayAdopt = !lostHost && (isNew || isOvertaken(before, object?.published, storeId));
  const adopted = mayAdopt ? adopt(object?.published, endpoint) : undefined;
  // A UID is random, so its hash spreads first probes evenly, and every run agrees on the point.
  const delay = adopted && jitter ? Number.parseInt(identity, 16) / 16 ** identity.length : 0;
  const known = adopted ? { ...checks.default, ...adopted } : checks.default;
  const state = underDecision(known, decision, now, delay);
  const proxy = { name, id: stored.id, identity, endpoint, line, labels, unlistedAt: 0 };
  const next = { ...checks, default: state };
  // Of a verdict that was adopted, or stored without digests, only the object can say which spec it was for.
  const isUnvouched = (adopted || !known.setup) && object && !vouchesFor(object, known.healthy);
  if (hasChanged(known.login, state.login) || (isUnvouched && adopted)) {
    return { proxy, checks: mapStates(next, (it) => inDoubt(it, now)) };
  }
  // An upgrade makes no proxy due, so such a verdict waits for its slot.
  return { proxy, checks: isUnvouched && known.healthy !== null ? mapStates(next, unconfirmed) : next };
}

function vouchesFor({ generation = 1, published }: ProxyObject, healthy: boolean | null): boolean {
  if (published?.status !== (healthy ? "True" : "False") || published.reason === HELD_REASON) return false;
  return (published.observedGeneration ?? 1) === generation;
}

function mapStates({ default: own, ...sites }: CheckStates, change: (state: CheckState) => CheckState): CheckStates {
  const others = Object.entries(sites).map(([name, state]) => [name, change(state)] as const);
  return { default: change(own), ...Object.fromEntries(others) };
}

/** `delay` is the share of an interval after which a proxy with no slot is due. */
function underDecision(state: CheckState, decision: Decision, now: number, delay: number): CheckState {
  if (decision.action === "hold") return state.skip === "Unlisted" ? { ...state, skip: null } : state;
  if (decision.action === "skip") {
    return { ...state, skip: decision.reason, error: truncate(decision.message, MAX_ERROR_LENGTH), heldFor: "" };
  }
  const slotMillis = slotMillisOf(state.healthy, decision.check);
  const { target, setup } = digestsOf(decision.check);
  const hasSlot = state.target === target && state.slot <= now + MAX_AHEAD_MILLIS;
  const login = loginDigest(decision);
  // Most states are as they were, and a large fleet has no memory for a copy of each.
  if (hasSlot && !state.skip && state.slotMillis === slotMillis && state.setup === setup && state.login === login)
    return state;
  const next = {
    ...state,
    // Only a probe can clear a refused address.
    ...(state.skip && state.skip !== "AddressRefused" && { skip: null, error: "" }),
    ...(state.target !== target && { target, failures: 0, successes: 0 }),
    slot: hasSlot ? state.slot : now + Math.floor(slotMillis * delay) - slotMillis,
    slotMillis,
    setup,
    login,
  };
  return hasChanged(state.target, target) || hasChanged(state.setup, setup) ? inDoubt(next, now) : next;
}

/** Another store has flipped the verdict since this one last probed. Taking over must not bring the old one back. */
function isOvertaken(stored: CheckState, published: PublishedStatus | undefined, storeId: string | undefined): boolean {
  if (!storeId || (published?.probedBy ?? storeId) === storeId) return false;
  return (published?.transitionAt ?? 0) > stored.probedAt && (published?.status === "True") !== stored.healthy;
}

/** A verdict that is already on the object stands, so that a new or lost store flips nothing. */
function adopt(published: PublishedStatus | undefined, endpoint: string): Partial<CheckState> | undefined {
  if (published?.status !== "True" && published?.status !== "False") return undefined;
  if ((published.probedEndpoint ?? endpoint) !== endpoint) return undefined;
  const healthy = published.status === "True";
  const reason = published.reason === HELD_REASON ? undefined : published.reason;
  return {
    healthy,
    unconfirmed: false,
    since: published.transitionAt ?? 0,
    failures: 0,
    successes: 0,
    error: "",
    reason: healthy ? "" : (reason ?? "Unreachable").slice(0, MAX_REASON_LENGTH),
    latencyMillis: published.latencyMillis ?? null,
  };
}
