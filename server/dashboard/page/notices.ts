import { describeHold, holdsOf } from "../../../lib/proxies/hold.ts";
import type { CheckView } from "../../../lib/proxies/view.ts";
import { count } from "../../../lib/text.ts";
import type { JobState } from "../job-states.ts";
import { linkWithin } from "../selection.ts";
import type { Page } from "./context.ts";
import { nextTry } from "./jobs.ts";
import { type Content, html, message, notice, number, small, type Tone } from "./markup.ts";
import { span } from "./times.ts";

const MAX_LINES = 3;

function lines(tone: Tone, heading: Content, texts: readonly string[], total = texts.length): Content {
  const more = total - Math.min(texts.length, MAX_LINES);
  return (
    total > 0 &&
    notice(tone, heading, ...texts.slice(0, MAX_LINES).map(message), more > 0 && `And ${number(more)} more.`)
  );
}

export function problemNotice(problems: readonly string[]): Content {
  return lines("bad", "Part of the state cannot be read.", [...new Set(problems)]);
}

export function refusalNotice({ configRefusal }: Page): Content {
  return lines(
    "bad",
    "The config file is refused, and the old config stays in force.",
    configRefusal?.split("\n") ?? [],
  );
}

/** What casts doubt on the verdicts. */
export function verdictNotices({ scope, chosen, judge, times, snapshot, census }: Page): Content {
  const checks: CheckView[] = [];
  for (const proxy of scope.proxies) {
    if (judge.isHeld(proxy)) checks.push(proxy);
    for (const check of Object.values(proxy.checks)) {
      if (judge.isHeld({ heldFor: check.heldFor, fleet: proxy.fleet })) checks.push(check);
    }
  }
  const holds = holdsOf(checks, ({ lastError }) => lastError).map(
    ({ target, words, verdicts }) => `${count(verdicts, "verdict")}: ${describeHold(target, words)}`,
  );
  const { stale, freshness, lastProbe } = census;
  const staleOnes = html`<a href="${linkWithin(chosen, { show: "stale" })}#proxies"
    >${count(stale, "verdict is", "verdicts are")} stale.</a
  >`;
  const stopped = lastProbe && html`Nothing has been probed since ${times.clock(lastProbe)}, ${times.ago(lastProbe)}.`;
  return [
    lines("bad", "This may be out of date.", snapshot.storeProblems),
    lines("bad", "Verdicts are held.", holds),
    stale > 0 &&
      notice("warn", staleOnes, freshness === "Stale" ? stopped : "Probing has stopped for them, or is behind."),
  ];
}

/** The worst first. */
export function jobNotices(page: Page): Content {
  const { jobs, times } = page;
  const having = (...states: JobState["state"][]): JobState[] => jobs.filter(({ state }) => states.includes(state));
  const link = (text: string): Content => html`<a href="?view=jobs">${text}</a>`;
  const failures = having("failed", "overdue").flatMap((job) =>
    job.lastRun?.error ? [[message(`${job.name}: ${job.lastRun.error}`), " ", small(nextTry(job, page))]] : [],
  );
  const overdue = having("overdue").map(
    ({ name, everyMillis = 0, lastRun }) =>
      lastRun && html`${name} should run every ${span(everyMillis)}, and last ended ${times.ago(lastRun.finishedAt)}.`,
  );
  const runs = having("failed", "faults").flatMap(({ name, lastRun }) => (lastRun ? { name, ...lastRun.faults } : []));
  const faults = runs.flatMap(({ name, first }) => first.map((text) => `${name}: ${text}`));
  const total = runs.reduce((sum, run) => sum + run.total, 0);
  return [
    failures.length > 0 && notice("bad", link(`${count(failures.length, "job")} failed on the last run.`), ...failures),
    overdue.length > 0 && notice("warn", link(`${count(overdue.length, "job is", "jobs are")} overdue.`), ...overdue),
    lines("warn", link(`The last runs left ${count(total, "fault")}.`), faults, total),
  ];
}
