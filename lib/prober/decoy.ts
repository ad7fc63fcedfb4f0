// A web server in the list, or an unpaid proxy, answers a plain request with a page of its own. A check that expects no
// text cannot tell that from the target's, but such a peer gives the same page for a host that cannot exist.
import type { Page } from "./http.ts";
import { parseTarget, type Target } from "./target.ts";

/** Its first label is too long for DNS, so no resolver is asked, and none can answer with advertising. */
const NO_SUCH_HOST = `${"x".repeat(64)}.invalid`;

export const OWN_PAGE = "it gives the same page for a host that does not exist, so it relays nothing";
export const MAY_BE_OWN_PAGE =
  "it answers 200 even for a host that does not exist, so its pages may be its own. Use an https URL, or set expectedBody.";

export function decoyOf({ path }: Target): Target {
  return parseTarget(`http://${NO_SUCH_HOST}${path}`);
}

/** Squid marks its own pages with Via too. */
export function showsRelay({ head: { headers } }: Page): boolean {
  return headers.via !== undefined && headers["x-squid-error"] === undefined;
}

/** What stays the same from one request to the next: a page may show the host that was asked for, a time or an id. */
export function gistOf({ body }: Page, { host }: Target): string {
  const words = body
    .toString("latin1")
    .replaceAll(host, "")
    .split(/[^\w-]+/);
  return words.filter((word) => /^\D+$/.test(word)).join(" ");
}
