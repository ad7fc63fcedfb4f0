import { messageOf } from "../errors.ts";
import { HEADER_VALUE_RULE, type Headers, isHeaderValue } from "../headers.ts";
import type { Check } from "../proxies/check.ts";
import type { Secret } from "../secret.ts";
import type { ProberSettings } from "./contract.ts";
import { type Expectations, expectationsOf } from "./expectations.ts";
import { parseTarget, type Target } from "./target.ts";
import { Ticket } from "./ticket.ts";

/** A check, made ready once for all its probes. Only here are its secrets more than references. */
export interface Plan {
  readonly target: Target;
  readonly fallback?: Target;
  readonly expectations: Expectations;
  /** For the target, and not its fallback. */
  readonly ticket: Ticket;
}

/** A plan is kept for as long as the prober, and so is the failure to make one. */
export function planner({ maxBodyBytes, readSecret }: ProberSettings): (check: Check) => Promise<Plan> {
  const plans = new WeakMap<Check, Promise<Plan>>();
  const secrets = new Map<string, Promise<string>>();

  async function valueOf(name: string, reference: Secret): Promise<string> {
    try {
      if (!readSecret) throw new Error("no secret can be read here");
      const key = JSON.stringify(reference);
      const reading = secrets.get(key) ?? readSecret(reference);
      secrets.set(key, reading);
      const value = (await reading).trim();
      if (!isHeaderValue(value)) throw new Error(`its secret must be ${HEADER_VALUE_RULE}`);
      return value;
    } catch (error) {
      throw new Error(`the header ${name} cannot be sent: ${messageOf(error)}`, { cause: error });
    }
  }

  async function targetOf(url: string, check: Check): Promise<Target> {
    const headers: Headers = (check.headersOnlyFor?.includes(url) !== false && check.headers) || {};
    const given: [string, string][] = [];
    const hidden: string[] = [];
    for (const [name, value] of Object.entries(headers)) {
      const text = typeof value === "string" ? value : await valueOf(name, value);
      given.push([name, text]);
      if (typeof value !== "string") hidden.push(text);
    }
    return parseTarget(url, given, hidden);
  }

  async function plan(check: Check): Promise<Plan> {
    const target = await targetOf(check.url, check);
    const fallback = check.fallbackUrl === undefined ? undefined : await targetOf(check.fallbackUrl, check);
    return {
      target,
      fallback,
      expectations: expectationsOf(check, maxBodyBytes, [...target.hidden, ...(fallback?.hidden ?? [])]),
      ticket: new Ticket(),
    };
  }

  return (check) => {
    const known = plans.get(check) ?? plan(check);
    plans.set(check, known);
    return known;
  };
}
