import { type Contents, type Context, type Entry, notAList, type Reading, SCHEME_WORD } from "./entry.ts";
import { NAME_THE_COLUMNS } from "./fields.ts";
import { missingLabelColumns } from "./labels.ts";
import { checkCount } from "./limits.ts";
import { isQualified, isUsualPort, MARKS, parseLine } from "./line.ts";
import { hasContent } from "./lines.ts";
import { readNote } from "./note.ts";
import { missingColumns, type OwnFields } from "./own-fields.ts";

const COLUMNS = /^([^\s,;|@:]+|\[[\da-fA-F:]+\])(?:\s*[,;|]\s*|\s+)(\d+)(?:[\s,;|]+(.*))?$/;
const SCHEME_COLUMN = new RegExp(String.raw`^(${SCHEME_WORD})[\s,;|]+(?=\[|localhost|[\w-]+\.\w)`, "i");
/** An address, a dotted name, a URL, or a first word with a colon in it. */
const PROXY_MARKS = /\d\.\d+\.\d+\.\d|:\/\/|^[^\s:]*[:.@]\S/;
const LEGEND = /^[a-z:@]*(?:host|ip):port[a-z:@]*$/i;
export const HEADING = new RegExp(
  String.raw`^\W*(${SCHEME_WORD})(?:[ _-](?:proxy|proxies|list))*(?: \(\d+\))?\W*$`,
  "i",
);
const RULE = /^\s*[-=_*]{3,}\s*$/;

/** Lines of config files, and of servers' errors, that would otherwise read as a host and a port. */
const SETTINGS = [
  /^(?:port|listen|timeout|retries|workers|nbthread|maxconn|maxclients|version)\s+\d/i,
  /^\w+_(?:port|size|mem|timeout|out|ttl|limit|rotate|connections|processes)\s+\d/i,
  /^(?:error|status|code|forbidden|unauthorized)[\s:]+\d+$/i,
  /^(?:export )?\w+=["']?\w+:\/\//,
];
const A_SETTING = { cause: "this looks like a setting or an error, not a proxy. Write a proxy as http://host:port." };
/** From here up, a system hands out ports at random, so hardly any proxy is set to listen there. */
const FIRST_EPHEMERAL_PORT = 32_768;

/** One proxy a line. A heading such as `SOCKS5:` sets the scheme of the lines below it. */
export function readPlain(
  lines: readonly string[],
  name: string,
  labels: readonly string[],
  own: OwnFields,
  endsMidLine: boolean,
): Contents {
  const isFilled = (line: string): boolean => hasContent(line) && !HEADING.test(line) && !RULE.test(line);
  const start = lines.findIndex((line) => isFilled(line) && !isTitle(line));
  const isEntry = lines.map((line, index) => index >= start && isFilled(line));
  checkCount(isEntry.filter(Boolean).length, name);

  const entries: Entry[] = [];
  let schemeWord: string | undefined;
  for (const [index, line] of lines.entries()) {
    if (isEntry[index]) entries.push({ line: index + 1, reading: readLine(line, { schemeWord, own }) });
    else if (hasContent(line)) schemeWord = HEADING.exec(line)?.[1] ?? schemeWord;
  }
  if (isSomethingElse(entries, lines)) return notAList("a config file or a message");
  const warnings = [...missingLabelColumns([], labels), ...missingColumns(own, () => false)];
  return { entries: withoutCutLogins(entries, lines, endsMidLine), warnings };
}

export function readLine(line: string, context: Context = { own: {} }): Reading {
  const text = bareLine(line);
  if (SETTINGS.some((setting) => setting.test(text))) return A_SETTING;
  const [prefix = "", word = context.schemeWord] = SCHEME_COLUMN.exec(text) ?? [];
  const [, host, port, more = ""] = COLUMNS.exec(text.slice(prefix.length)) ?? [];
  if (host === undefined) return parseLine(text, context);
  const note = readNote(more, 0);
  // The third and fourth could be a login, or as well a country and a city.
  if ("cause" in note || (more && !isQualified({ host }))) {
    return {
      cause: `these columns have no known names. Put a header above them, as in host,port,user,password. ${NAME_THE_COLUMNS}`,
    };
  }
  return parseLine(`${host}:${port}`, { ...context, schemeWord: note.schemeWord ?? word });
}

function bareLine(line: string): string {
  const [uncommented = ""] = line.trim().split(/\s#/, 1);
  return uncommented.trimEnd().replace(/^"([^"]*)"$/, "$1");
}

/** A line that may be a mistyped proxy is no title: it gets its problem. */
function isTitle(line: string): boolean {
  const text = line.trim().replace(MARKS, "");
  if (LEGEND.test(text)) return true;
  return !PROXY_MARKS.test(text) && /\s|^[^\d-]+$|^\W+$/.test(text) && !COLUMNS.test(text);
}

/** Any word and number make a proxy, as in `squid 3128`, so those count only where the lines round them agree. */
function isSomethingElse(entries: readonly Entry[], lines: readonly string[]): boolean {
  let againstAList = 0;
  for (const { line, reading } of entries) {
    const looksLikeAProxy = /^[^\s:.@,;|]*(?:[:.@,;|]\S|[,;|]\s*\d)/.test(bareLine(lines[line - 1] ?? ""));
    if ("endpoint" in reading && (looksLikeAProxy || isQualified(reading.endpoint))) return false;
    if (reading === A_SETTING) againstAList += 2;
    else againstAList += "cause" in reading && !looksLikeAProxy ? 1 : -1;
  }
  return againstAList > 0;
}

/** `user:password@host:port`, cut inside a password of digits, reads as `host:port` and would be printed. */
function withoutCutLogins(entries: readonly Entry[], lines: readonly string[], endsMidLine: boolean): readonly Entry[] {
  const textOf = (entry: Entry | undefined): string => lines[(entry?.line ?? 0) - 1]?.trim() ?? "";
  const users = new Set(entries.map(({ reading }) => ("cause" in reading ? undefined : reading.credentials?.username)));
  const bareWords = entries.filter(({ reading }) => "endpoint" in reading && !isQualified(reading.endpoint)).length;

  return entries.map((entry, index) => {
    const [, prefix = "", word, port = ""] = /^(\w+:\/\/)?([^\s:@]+):(\d+)$/.exec(textOf(entry)) ?? [];
    if (word === undefined || "cause" in entry.reading || isUsualPort(port)) return entry;
    const above =
      endsMidLine && entry.line === lines.length
        ? /^(\w+:\/\/)?\S+@\S+:\d+\/?$/.exec(textOf(entries[index - 1]))
        : null;
    const endsLogins = above !== null && (above[1] ?? "") === prefix;
    const hasOddPort = prefix === "" && Number(port) >= FIRST_EPHEMERAL_PORT;
    const isOddOneOut = bareWords === 1 && !isQualified({ host: word }) && (endsLogins || hasOddPort);
    if (!users.has(word) && !isOddOneOut) return entry;
    const cause =
      "this may be a user and a password, from a line that was cut. If it is a proxy, write http://host:port/.";
    return { ...entry, reading: { cause } };
  });
}
