import type { FailureReason, SkipReason } from "../../../lib/proxies/result.ts";
import type { FleetProxy, SiteCheckView } from "../../../lib/proxies/view.ts";
import { count } from "../../../lib/text.ts";
import type { Page } from "./context.ts";
import { badge, type Content, html, type Markup, message, number, Piece, small, tag } from "./markup.ts";

const STRIP_RESULTS = 30;
const STRIP_STEP = 5;

const MEANINGS = new Map<string, string>(
  Object.entries({
    Unreachable: "no connection to the proxy",
    AuthFailed: "login or account refused",
    TunnelRefused: "would not connect to the target",
    TLSFailed: "bad handshake or certificate",
    Timeout: "no answer in time",
    BadResponse: "answer not understood",
    UnexpectedStatus: "wrong status code",
    UnexpectedBody: "not the expected page",
    UnexpectedExit: "wrong exit address",
    NoHost: "no address yet",
    InvalidSpec: "its spec needs fixing",
    SecretUnavailable: "its Secret cannot be read",
    AddressRefused: "address not allowed",
    OverBudget: "its monthly budget is used up",
    Waiting: "not probed yet",
    Banned: "banned at this site",
    FailsCheck: "fails this site's check",
  } satisfies Record<FailureReason | SkipReason | "Waiting" | "Banned" | "FailsCheck", string>),
);

export function meaningOf(reason: string): string | undefined {
  return MEANINGS.get(reason);
}

/** What one check says, and why. Nothing that is in doubt is green. */
export function checkVerdict(check: Omit<SiteCheckView, "sites">, isOld: boolean): Content {
  const { healthy, reason, lastError, consecutiveFailures: failures, heldFor } = check;
  const say = (state: Piece, why?: string | null): Content => [state, " ", small(message(why))];
  if (heldFor && isOld && healthy !== false)
    return say(badge("none", healthy ? "Was healthy" : "No verdict"), "held when probing stopped");
  if (heldFor && !isOld) {
    const was = healthy === null ? "No verdict" : healthy ? "Healthy" : (reason ?? "");
    return say(badge(healthy === false ? "bad" : "warn", `${was}, held`), lastError);
  }
  if (healthy === null) return say(badge(reason ? "warn" : "none", reason ?? "Waiting"), lastError);
  if (!healthy && failures > 0) return say(badge("bad", reason ?? ""), lastError);
  if (!healthy)
    return say(badge("warn", "Recovering"), `was ${reason}; its last probe passed, and it needs more in a row`);
  if (failures > 0) return say(badge("warn", `Healthy, ${count(failures, "failure")}`), lastError);
  return say(isOld ? badge("none", "Was healthy") : badge("good", "Healthy"));
}

/** The health check's verdict, and whatever else keeps the proxy from crawlers. */
export function proxyVerdict(proxy: FleetProxy, { judge, times, snapshot }: Page): Content {
  const [pausedUntil, bans = []] = [judge.pausedUntil(proxy), snapshot.restrictions.bansOf(proxy.name)];
  const checks = Object.entries(proxy.checks).filter(([, { healthy }]) => healthy === false);
  const sites = bans.map(({ site }) => site);
  const banned = tag(`Banned at ${bans.length > 1 ? count(bans.length, "site") : sites.join()}`);
  const tags = [
    pausedUntil > 0 && tag(["Paused until ", times.clock(pausedUntil)]),
    ...checks.map(([name, { reason }]) => tag(`Fails ${name}: ${reason}`)),
    bans.length > 0 && new Piece([banned, sites], banned.draw),
  ];
  return [checkVerdict(proxy, judge.isStale(proxy)), tags.map((it) => it && [" ", it])];
}

export function latencyText({ healthy, latencyMillis }: Pick<SiteCheckView, "healthy" | "latencyMillis">): string {
  return healthy && latencyMillis !== null ? `${number(latencyMillis)} ms` : "-";
}

/** The newest is on the right. A failure is taller than a success. */
export function strip(recent: string): Piece {
  return new Piece(undefined, () => drawStrip(recent));
}

function drawStrip(recent: string): Markup {
  const results = recent.padStart(STRIP_RESULTS).split("");
  const path = (result: string, stroke: string): string =>
    results.map((it, index) => (it === result ? `M${index * STRIP_STEP + 2} ${stroke}` : "")).join("");
  const label = `${recent.replaceAll("1", "").length} of the last ${count(recent.length, "probe")} failed`;
  return html`<svg class="strip" viewBox="0 0 ${STRIP_RESULTS * STRIP_STEP} 18" role="img">
    <title>${label}</title>
    <path class="none" d="${path(" ", "8v2")}" />
    <path class="good" d="${path("1", "5v8")}" />
    <path class="bad" d="${path("0", "0v18")}" />
  </svg>`;
}
