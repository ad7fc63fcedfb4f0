import { STATUS_CODES } from "node:http";
import type { Field, Reply } from "../http-message.ts";
import type { Credentials } from "../proxies/endpoint.ts";
import { truncate } from "../text.ts";

export const HIDDEN = "***";
/** Shorter text turns up inside other words by chance. */
const MIN_TELLING_LENGTH = 4;
/** User names are made of words such as "country", but a longer part may be of an API key. */
const MIN_USER_NAME_PART = 9;
const MAX_PHRASE_LENGTH = 60;
const MAX_CAUSE_LENGTH = 120;
const MAX_STATEMENTS = 8;
/** Only this much of a status line or a header is looked at. */
const MAX_READ_LENGTH = 256;

/** A word, or a code such as ERR_CONNECT_FAIL. Longer chains of hyphens are host names and logins. */
const WORD = /^([a-z]+(?:[-'][a-z]+|(?:_[a-z]+)+)?)([.,:;!]?)$/i;
/** Such as client_10000. Outside a header that is named for codes, this could be a session. */
const NUMBERED_CODE = /^([a-z]+_\d{1,5})$/i;
/** "err" must begin a word, or Referrer-Policy would count. */
const NAMES_CAUSE = /error|reason|message|(?:^|[-_])err/i;
const NAMES_ID = /(?:id|ref|reference|token)$/i;
/** RFC 9209. The other parameters, and the names of the hops, tell where and not why. */
const PROXY_STATUS_CAUSE = /;\s*(?:error|details)=(?:"((?:[^"\\]|\\.)*)"|([^;,\s]*))/g;

/** A login, in the forms that a peer may repeat it in. */
export function formsOf(login: Credentials | undefined): string[] {
  if (!login) return [];
  const encoded = Buffer.from(`${login.username}:${login.password}`).toString("base64").replace(/=+$/, "");
  return [login.username, login.password, encoded];
}

/** Hides each secret, also where it is percent-encoded, or its UTF-8 was read as Latin-1 as headers are. */
export function redactor(secrets: readonly string[]): (text: string) => string {
  const forms = secrets.filter(Boolean).flatMap((secret) => {
    const bytes = Buffer.from(secret);
    return [secret, encodeURIComponent(bytes.toString()), bytes.toString("latin1")];
  });
  if (forms.length === 0) return (text) => text;
  const patterns = [...new Set(forms)]
    .toSorted((a, b) => b.length - a.length)
    .map((form) => {
      const literal = form.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
      return form.length < MIN_TELLING_LENGTH ? `(?<![a-z\\d])${literal}(?![a-z\\d])` : literal;
    });
  const any = new RegExp(patterns.join("|"), "gi");
  return (text) => text.replace(any, HIDDEN);
}

/**
 * Why a proxy says it refuses, such as "Quota exceeded", from its status line and its headers, or nothing.
 * Only plain words and codes are kept. That drops addresses and request ids, so proxies with one cause share one message.
 */
export function statedCause(
  { status, phrase, fields }: Pick<Reply, "status" | "phrase" | "fields">,
  login: Credentials | undefined,
  secrets: readonly string[],
): string {
  const statements = [{ text: phrase, shape: WORD }, ...fields.flatMap(statementsIn)]
    .filter(({ text }) => text.toLowerCase() !== STATUS_CODES[status]?.toLowerCase())
    .slice(0, MAX_STATEMENTS);
  const phrases = new Set(statements.map((statement) => plainWords(statement, login, secrets)));
  return truncate([...phrases].filter(Boolean).join("; "), MAX_CAUSE_LENGTH);
}

/** A peer's text, and the shape that a word of it must have to be kept. */
interface Statement {
  readonly text: string;
  readonly shape: RegExp;
}

function statementsIn({ key: name, value }: Field): Statement[] {
  if (name === "proxy-status") {
    return Array.from(value.matchAll(PROXY_STATUS_CAUSE), ([, quoted, token]) => ({
      text: quoted ?? token ?? "",
      shape: WORD,
    }));
  }
  if (!NAMES_CAUSE.test(name) || NAMES_ID.test(name)) return [];
  if (/code$/i.test(name) && NUMBERED_CODE.test(value)) return [{ text: value, shape: NUMBERED_CODE }];
  // Squid follows its code with an errno.
  return [{ text: value.replace(/^([A-Z_]+) \d+$/, "$1"), shape: WORD }];
}

function plainWords({ text, shape }: Statement, login: Credentials | undefined, secrets: readonly string[]): string {
  const [username = "", ...whole] = [...(login ? formsOf(login) : [""]), ...secrets].map((it) => it.toLowerCase());
  const isEcho = (word: string): boolean =>
    wordsOf(username).includes(word) ||
    (username.length >= MIN_TELLING_LENGTH && word.includes(username)) ||
    (word.length >= MIN_USER_NAME_PART && username.includes(word)) ||
    whole.some((secret) => overlap(word, secret));
  const words = (text.slice(0, MAX_READ_LENGTH).match(/[^ \t]+/g) ?? []).map((token) => {
    const [, word, mark = ""] = shape.exec(token) ?? [];
    if (word === undefined) return "…";
    const lower = word.toLowerCase();
    return isEcho(lower) || lower.split(/[-'_]/).some(isEcho) ? "…" : word + mark;
  });
  if (words.every((word) => word === "…")) return "";
  return truncate(words.join(" ").replace(/…( …)+/g, "…"), MAX_PHRASE_LENGTH);
}

function overlap(word: string, secret: string): boolean {
  if (word.length >= MIN_TELLING_LENGTH && secret.includes(word)) return true;
  return (secret.length >= MIN_TELLING_LENGTH && word.includes(secret)) || wordsOf(secret).includes(word);
}

function wordsOf(secret: string): string[] {
  return secret.split(/[\s.,:;!]/);
}
