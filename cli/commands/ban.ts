import { timestamp } from "../../lib/clock.ts";
import { UsageError } from "../../lib/errors.ts";
import { NO_EXIT, targetsOfProxy, targetsOfSession } from "../../lib/pool/ban-targets.ts";
import { findOneProxy, readPoolAround, requireNames } from "../../lib/pool/find.ts";
import { readPool } from "../../lib/pool/reader.ts";
import { type Ban, banView } from "../../lib/proxies/restrictions.ts";
import { site, sitesOver } from "../../lib/proxies/site.ts";
import type { Host } from "../../lib/runtime/job.ts";
import { newJournal } from "../../lib/runtime/journal.ts";
import { addBan, DEFAULT_BAN_MILLIS, MAX_BAN_MILLIS, removeBans } from "../../lib/state/bans.ts";
import { listBindings, sessionName } from "../../lib/state/sessions.ts";
import { count } from "../../lib/text.ts";
import { type CommonFlags, lengthUpTo, newCommand, parsedBy } from "../flags.ts";
import { printReport } from "../output.ts";
import { searchOf } from "../proxy-search.ts";
import { withSession } from "../session.ts";
import { table } from "../table.ts";

const PROXY = "a name from `rounds proxies`, or the proxy's URL";

interface BanFlags extends CommonFlags {
  session?: string;
  client?: string;
  site: string;
  for?: number;
}

export const ban = newCommand("ban", "Take a proxy out of the pool for one site")
  .argument("[proxy]", PROXY)
  .option("--session <name>", "in place of a proxy: the one that this session of the gateway has")
  .option("--client <name>", "whose session it is, if it came with a client's token")
  .requiredOption("--site <host>", "the site, with its subdomains", parsedBy(site))
  .option("--for <duration>", "how long (default: 30m)", lengthUpTo(MAX_BAN_MILLIS))
  .action((given: string | undefined, flags: BanFlags) => {
    if (!given === !flags.session) throw new UsageError("give either a proxy or --session.");
    return withSession(flags, async (host) => {
      const bans: Ban[] = [];
      for (const proxy of await targetsOf(host, given, flags)) {
        bans.push(await addBan(host, { proxy, site: flags.site, millis: flags.for ?? DEFAULT_BAN_MILLIS }));
      }
      const summary = bans.map((it) => `${it.proxy} is banned for ${it.site} until ${timestamp(it.until)}.`).join(" ");
      printReport({ ...newJournal(), result: resultOf(bans), summary }, flags, () => "");
    });
  });

export const unban = newCommand("unban", "Lift the bans of a proxy, of a site, or of both")
  .argument("[proxy]", PROXY)
  .option("--site <host>", "only the bans for this site and its subdomains", parsedBy(site))
  .option("--all", "lift every ban")
  .action((given: string | undefined, flags: CommonFlags & { site?: string; all?: boolean }) => {
    const { site: wanted, all = false } = flags;
    if (all === (given !== undefined || wanted !== undefined)) {
      throw new UsageError("give a proxy, --site or both, or else --all.");
    }
    return withSession(flags, async (host) => {
      const { restrictions, restrictionProblems: problems } = await readPool(host, () => []);
      // A proxy that has left its list may still have a ban.
      const names = given === undefined ? undefined : restrictions.bansOf(given) ? [given] : await namesOf(host, given);
      const own = restrictions.bans.filter(({ proxy }) => names?.includes(proxy) ?? true);
      const lifted = own.filter((it) => wanted === undefined || sitesOver(it.site).includes(wanted));
      await removeBans(host, lifted);

      const wider = sitesOver(wanted ?? "").filter((it) => it !== wanted && own.some((left) => left.site === it));
      const warnings = [...problems, ...wider.map((it) => `a ban for ${it} still covers ${wanted}.`)];
      const summary = `Lifted ${count(lifted.length, "ban")}.`;
      const rows = lifted.map((it) => [it.proxy, it.site]);
      printReport({ ...newJournal(), warnings, result: resultOf(lifted), summary }, flags, () =>
        table(["PROXY", "SITE"], rows),
      );
    });
  });

async function namesOf(host: Host, given: string): Promise<string[]> {
  const { fleets } = await readPoolAround(host, given);
  return requireNames(await findOneProxy(given, searchOf(host, fleets)));
}

async function targetsOf(
  host: Host,
  given: string | undefined,
  { session = "", ...flags }: BanFlags,
): Promise<string[]> {
  if (!given) {
    const { restrictions } = await readPool(host, () => []);
    const bindings = await listBindings(host.store, sessionName(session.trim(), flags.client));
    return targetsOfSession(bindings.values(), flags.site, restrictions);
  }
  const { fleets } = await readPoolAround(host, given);
  const names = await targetsOfProxy(given, searchOf(host, fleets));
  if (names.length > 0) return names;
  throw new UsageError(`${NO_EXIT} Ban a --session, or use \`rounds pause\`.`);
}

function resultOf(bans: readonly Ban[]): { bans: object[] } {
  return { bans: bans.map((it) => ({ proxy: it.proxy, ...banView(it) })) };
}
