import type { Fields } from "../../lib/kuma/kuma.ts";
import { hasUrlWithSecret, isSecret, SECRET_KEY } from "./fields.ts";

const MASK = "…";

/** A shorter text turns up by chance. */
const MIN_LENGTH = 6;

/** The parts of a URL, header or body that are secret by themselves: a password, a key's value, and a word with a digit. */
const SECRET_PARTS = [
  /\/\/[^/:@]*:([^/]+)@/g,
  new RegExp(String.raw`(?:${SECRET_KEY})[\w-]{0,30}"?\s?[=:]\s?"?(?:bearer |basic )?([^&#;\s"]+)`, "gi"),
  /(?<![\w.-]|\/\/|@)(?=[a-z_-]*\d)([\w-]{8,})/gi,
];

/** Masks whatever repeats a secret of this monitor, and any URL that may hold one. */
export function masked(text: string, fields: Fields): string {
  const secrets = Object.entries(fields)
    .filter(([field, value]) => value && isSecret(field, value))
    .map(([, value]) => (typeof value === "string" ? value : JSON.stringify(value)))
    .flatMap((value) => [value, ...SECRET_PARTS.flatMap((part) => [...value.matchAll(part)].map(([, it = ""]) => it))])
    .filter((secret) => secret.length >= MIN_LENGTH && text.toLowerCase().includes(secret.toLowerCase()))
    .sort((a, b) => b.length - a.length);
  const rest = secrets.reduce(
    (done, secret) => done.replaceAll(new RegExp(secret.replaceAll(/[^\w]/g, "\\$&"), "gi"), MASK),
    text.replaceAll(/\S+/g, (word) => (hasUrlWithSecret(word) ? maskedUrl(word) : word)),
  );
  return hasUrlWithSecret(rest) ? MASK : rest;
}

/** The host stays, so that the monitor can still be told from others. */
function maskedUrl(url: string): string {
  const [, scheme, host] = /^(\w+:\/\/)(?:[^/]*@)?([\w.:[\]-]+)(?:[/?#]|$)/.exec(url) ?? [];
  return host ? `${scheme}${host}/${MASK}` : MASK;
}

export function maskedName(fields: Fields): string {
  return masked(String(fields["name"]), fields);
}

/** Whether a field is secret, or repeats a secret. A type or a list of hosts can equal a weak password only by chance. */
export function showsSecret(field: string, fields: Fields): boolean {
  const value = fields[field];
  if (isSecret(field, value)) return true;
  const text = field === "conditions" ? JSON.stringify(value) : value;
  return field !== "type" && field !== "name" && typeof text === "string" && masked(text, fields) !== text;
}
