import { count, truncate } from "../text.ts";
import { failure, type Fault, proxyFailure } from "./blame.ts";
import type { Check } from "../proxies/check.ts";
import { findExitAddress } from "./exit-address.ts";
import { addressMatcher } from "./guard.ts";
import type { Page, Reading } from "./http.ts";
import { redactor } from "./redact.ts";
import { isLongAsToken } from "./target.ts";

const MAX_QUOTED_LENGTH = 40;
const TOO_MANY_PIECES = "the start of the body, which came in too many pieces to read on";
/** Enough to tell one page from another. */
const SAMPLE_BYTES = 4096;

export type Judgement = Fault | { readonly kind: "success"; readonly exitAddress?: string };

export interface Expectations extends Reading {
  readonly judge: (page: Page) => Judgement;
  /** The settings that `judge` applies, for a trace. */
  readonly settings: readonly string[];
  readonly expectsText: boolean;
}

/** A body past the cap is judged by its start: a page that has grown is no fault of the proxy. */
export function expectationsOf(check: Check, maxBodyBytes: number, secrets: readonly string[] = []): Expectations {
  const { expectedStatusCodes, expectedBody, rejectedBody = [], expectedExitAddress } = check;
  const isExpectedExit = expectedExitAddress === undefined ? undefined : addressMatcher([expectedExitAddress]);
  const wantsExit = check.recordExitAddress === true || isExpectedExit !== undefined;
  const wantsStatus = (status: number): boolean => expectedStatusCodes.includes(status);

  // At a target that echoes headers, whoever may set a Proxy's expectedBody could guess a secret a letter at a time.
  const tokens = secrets.flatMap((secret) => [secret, ...secret.split(/\W/)]).filter(isLongAsToken);
  const redact = tokens.length > 0 && redactor(tokens);

  function judge({ head: { status }, body: whole, cut }: Page): Judgement {
    const body = redact ? Buffer.from(redact(whole.toString("latin1")), "latin1") : whole;
    if (!wantsStatus(status)) {
      return failure("UnexpectedStatus", `got status ${status}, expected ${expectedStatusCodes.join(" or ")}`, status);
    }
    const rejected = rejectedBody.find((text) => body.includes(text));
    if (rejected !== undefined) {
      const quoted = JSON.stringify(truncate(rejected, MAX_QUOTED_LENGTH));
      return failure("UnexpectedBody", `the body holds the rejected text ${quoted}`, status);
    }
    if (expectedBody !== undefined && !body.includes(expectedBody)) {
      const start = cut === "cap" ? `the first ${count(maxBodyBytes, "byte")} of the body` : TOO_MANY_PIECES;
      const searched = cut ? start : "the body";
      return failure("UnexpectedBody", `the expected text is not in ${searched}`, status);
    }
    const exitAddress = wantsExit ? findExitAddress(body) : undefined;
    if (exitAddress === undefined) {
      return isExpectedExit ? failure("UnexpectedBody", "the body holds no exit address", status) : { kind: "success" };
    }
    if (isExpectedExit?.(exitAddress) === false) {
      return { ...proxyFailure("UnexpectedExit", "the exit address is not the expected one", status), exitAddress };
    }
    return { kind: "success", exitAddress };
  }

  const expectsText = expectedBody !== undefined;
  const settings = [
    "expectedStatusCodes",
    ...(rejectedBody.length > 0 ? ["rejectedBody"] : []),
    ...(expectsText ? ["expectedBody"] : []),
    ...(isExpectedExit ? ["expectedExitAddress"] : []),
  ];
  const keptBytes = wantsExit || expectsText || rejectedBody.length > 0 ? maxBodyBytes : SAMPLE_BYTES;
  return { wantsStatus, keptBytes, maxBodyBytes, judge, settings, expectsText };
}

/** A control URL only has to show that we are online, which a 429 does too. */
export const CONTROL_EXPECTATIONS: Expectations = {
  wantsStatus: () => false,
  keptBytes: 0,
  maxBodyBytes: 0,
  settings: [],
  expectsText: false,
  judge: ({ head: { status } }) =>
    status < 400 || status === 429 ? { kind: "success" } : failure("UnexpectedStatus", `got status ${status}`),
};
