import * as z from "zod";
import { truncate } from "../text.ts";
import type { Beat, Linkable, Monitor } from "./kuma.ts";

/** Kuma works these out for display, and `add` fails on them or, for `id`, overwrites another monitor. */
const COMPUTED = new Set([
  "id",
  "childrenIDs",
  "forceInactive",
  "includeSensitiveData",
  "maintenance",
  "path",
  "pathName",
  "screenshot",
  "tags",
]);

const text = z
  .string()
  .nullish()
  .transform((value) => value ?? "");

/** Loose on purpose: every release of Kuma brings new types and fields. */
export const monitorSchema = z
  .looseObject({
    id: z.int().positive(),
    name: text,
    tags: z.array(z.object({ tag_id: z.int().optional(), name: z.string(), color: text, value: text })),
  })
  .transform((monitor): Monitor => {
    const stored = Object.entries(monitor).filter(([key]) => !COMPUTED.has(key));
    return {
      id: monitor.id,
      name: monitor.name,
      tags: monitor.tags.map(({ tag_id: id, ...tag }) => ({ id, ...tag })),
      // 1.23 can send 0, and `add` starts any monitor whose `active` is not exactly false.
      fields: { ...Object.fromEntries(stored), active: Boolean(monitor["active"]) },
      pausedByGroup: Boolean(monitor["forceInactive"]),
    };
  });

export const monitorListSchema = z
  .record(z.string(), monitorSchema)
  .transform((byId) => Object.values(byId).sort((a, b) => a.id - b.id));

/** These lists come with each notification's and proxy's secrets, so the rest is dropped at once. */
export const linkablesSchema = z.array(
  z
    .object({ id: z.int(), name: text, isDefault: z.unknown().optional(), default: z.unknown().optional() })
    .transform(({ id, name, ...flags }): Linkable => ({
      id,
      name,
      isDefault: Boolean(flags.isDefault ?? flags.default),
    })),
);

export const pageListSchema = z
  .record(z.string(), z.object({ slug: z.string() }))
  .transform((byId) => Object.values(byId).map(({ slug }) => slug));

export const publicPageSchema = z.object({
  publicGroupList: z.array(
    z.object({
      id: z.int(),
      name: z.string(),
      monitorList: z.array(
        z.object({ id: z.int(), sendUrl: z.union([z.boolean(), z.int()]).optional(), url: z.string().nullish() }),
      ),
    }),
  ),
});

const BEAT_STATUSES = ["down", "up", "pending", "maintenance"] as const;

/** The first that fits counts, so those that go on to quote a reply or a name come first. */
const CHECK_FAILURES: [RegExp, string][] = [
  [/^Request failed with status code (\d{3})$/, "the answer had the status $1"],
  [/^JSON query does not pass/, "the JSON query gave another value"],
  [/^(Child|Pending child) /, "a monitor in the group is not up"],
  [/, but keyword /, "the keyword was missing, or was there and must not be"],
  [/^No heartbeat in the time window/, "no push came in time"],
  [/^Flip UP to DOWN/, "the target answered, and upsideDown is set"],
  [/ENOTFOUND|EAI_AGAIN/, "the host's name was not found"],
  [/ECONNREFUSED|E(HOST|NET)UNREACH|^Connection failed/, "Kuma could not connect"],
  [/ECONNRESET|^socket hang up/, "the connection was closed"],
  [/^timeout |ETIME(D)?OUT/, "no answer came in time"],
  [/certificate/i, "the certificate was not accepted"],
];

function checkFailureOf(message: string): string | undefined {
  const [pattern, words] = CHECK_FAILURES.find(([it]) => it.test(message)) ?? [];
  return words?.replace("$1", pattern?.exec(message)?.[1] ?? "");
}

/** Kuma's own message is dropped, since it can quote a URL or a reply. The time is UTC, and does not say so. */
export const beatSchema = z
  .object({ status: z.int(), time: z.string(), msg: z.string().catch("") })
  .transform(({ status, time, msg }): Beat => ({
    status: BEAT_STATUSES[status] ?? "pending",
    cause: checkFailureOf(msg),
    time: Date.parse(time.replace(" ", "T").replace(/Z?$/, "Z")),
  }))
  .refine(({ time }) => time > 0);

export const answerSchema = z.looseObject({
  ok: z.boolean().optional(),
  msg: z.string().optional(),
  tokenRequired: z.boolean().optional(),
});

export type Answer = z.infer<typeof answerSchema>;

/** Kuma has no code for "not found": it trips over the missing row and sends the TypeError's text. */
export function meansNoSuchMonitor({ ok, msg = "" }: Answer): boolean {
  return ok === false && /^Cannot read propert(ies of null \(reading '(id|toJSON)'\)|y 'toJSON' of null)$/.test(msg);
}

const PLAIN_WORDS: [RegExp, string][] = [
  [/^(authIncorrectCreds|Incorrect username or password)/, "wrong user name or password"],
  [/^(authInvalidToken|Invalid token)/, "the token is not valid. Any change of the password voids it"],
  [/^Too frequently/, "too many logins in the last minute. A token is not limited: see monitors.token"],
  [/FOREIGN KEY constraint fail/i, "it refers to a group, notification, proxy or Docker host that does not exist"],
];

/** Why Kuma said no. Its own text can quote an SQL statement or a header, with the monitor's passwords. */
export function causeOf({ msg = "", tokenRequired }: Answer): string {
  if (tokenRequired) return "the account has two-factor authentication. Set monitors.token in place of the password";
  const known = PLAIN_WORDS.find(([pattern]) => pattern.test(msg));
  if (known) return known[1];
  if (/^\s*(insert|update|delete|select)\s/i.test(msg)) {
    const checked = /CHECK constraint failed: (\w+)$/.exec(msg);
    if (checked) return `it does not allow that value for ${checked[1]}`;
    const column = /(?:no column named (\w+)|Unknown column '(\w+)' in '[\w ]+')$/.exec(msg);
    return column ? `this version has no field ${column[1] ?? column[2]}` : "its database failed. See Kuma's log";
  }
  return truncate(/^[\w ().,]*/.exec(msg)?.[0].replace(/[. ]+$/, "") || "no reason given", 200);
}
