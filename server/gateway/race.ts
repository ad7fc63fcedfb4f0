import { type Clock, SECOND } from "../../lib/clock.ts";
import {
  blame,
  dependsOnTarget,
  type Failure,
  type Fault,
  type Inconclusive,
  inconclusive,
  ProbeEnded,
  type Stage,
} from "../../lib/prober/blame.ts";
import { Connection } from "../../lib/prober/connection.ts";
import { exitName, isBackconnect, newExit, withExit } from "../../lib/proxies/backconnect.ts";
import { count } from "../../lib/text.ts";
import { connectReusing } from "./blocks.ts";
import type { Attempt, Call, Use } from "./call.ts";
import type { Dialer } from "./dialer.ts";
import type { Evidence, Turn } from "./evidence.ts";
import type { Itinerary } from "./itinerary.ts";
import type { Limit } from "./limits.ts";
import type { Members } from "./members.ts";
import type { Meter } from "./meter.ts";
import type { Metrics } from "./metrics.ts";
import type { Limited } from "./picker.ts";
import { Refusal } from "./refusal.ts";

/** After so many failed tries. A refusal is quick, and a pause lets other connections show which upstreams live. */
const RETRY_PAUSES_MILLIS = [0, 0, 0, 25, 100, 250];
/** A tunnel through a cheaper upstream gets this much longer before its silence can cost money. */
const GRACE_MILLIS = 3 * SECOND;
const LIMIT_WAITS = { times: 3, millis: SECOND };
/** What an upstream answers for a site that it does not serve. */
const FORBIDDEN = new Set([403, 451]);

const OUTRUN = new ProbeEnded(inconclusive("another upstream took the request"));

export interface RaceParts {
  readonly pool: Members;
  readonly evidence: Evidence;
  readonly dialer: Dialer;
  readonly metrics: Metrics;
  readonly meter: Meter;
  readonly clock: Clock;
}

interface Entry {
  readonly call: Call;
  readonly use: Use;
  readonly itinerary: Itinerary;
  readonly limit: Limit | undefined;
  /** For when there is no upstream to try. */
  readonly none: () => Refusal;
}

interface Try {
  readonly turn: Turn;
  /** With the exit, at a backconnect vendor. */
  readonly name: string;
  readonly connection: Connection;
  readonly isRetry: boolean;
  /** When it was counted against the site's limit. */
  countedAt: number;
  /** Since when it has waited for the upstream, by the monotonic clock. Zero while it does not. */
  waitsSince: number;
  longestWait: number;
  timer?: NodeJS.Timeout;
  /** Another may begin beside one that is slow. One that is overdue has also counted as failed, though it may still win. */
  pace: "usual" | "slow" | "overdue";
  unpin?: (hasAnswered: boolean) => void;
}

/** The tries of one call. Another begins when all that are under way have failed or are slow. */
export class Race {
  readonly result: Promise<Fault | undefined>;
  readonly #parts: RaceParts;
  readonly #entry: Entry;
  readonly #running = new Set<Try>();
  #committed: Try | undefined;
  #promised: Turn | undefined;
  #last: { result: Failure | Inconclusive; name: string } | undefined;
  #isWaiting = false;
  #limitWaits = 0;
  #resolve!: (doubt: Fault | undefined) => void;
  #reject!: (error: unknown) => void;

  constructor(parts: RaceParts, entry: Entry) {
    this.#parts = parts;
    this.#entry = entry;
    this.result = new Promise((resolve, reject) => ([this.#resolve, this.#reject] = [resolve, reject]));
    this.#advance();
  }

  #advance(): void {
    const { call, itinerary } = this.#entry;
    if (this.#committed || this.#isWaiting) return;
    const paces = Array.from(this.#running, ({ pace }) => pace);
    if (paces.includes("usual")) return;
    const last = this.#last?.result.kind === "failure" ? this.#last.result : undefined;
    const isOver = call.isAbandoned || call.mayBeApplied;
    const next = isOver
      ? undefined
      : (this.#promised ?? itinerary.next(last, this.#parts.clock.now(), paces.includes("slow")));
    this.#promised = undefined;
    if (next && "member" in next) return void this.#run(next).catch(this.#reject);
    if (this.#running.size > 0) return;
    if (!next || this.#limitWaits++ >= LIMIT_WAITS.times) return this.#reject(this.#refusal(next));
    this.#advanceAfter(this.#parts.clock.sleep(Math.min(next.waitMillis, LIMIT_WAITS.millis)));
  }

  #advanceAfter(wait: Promise<unknown>): void {
    this.#isWaiting = true;
    wait
      .then(() => {
        this.#isWaiting = false;
        this.#advance();
      })
      .catch(this.#reject);
  }

  async #run(picked: Turn): Promise<void> {
    const { pool, dialer, meter, clock } = this.#parts;
    const { call, use, itinerary, limit } = this.#entry;
    const isRetry = itinerary.tried.length > 0;
    const turn = itinerary.begin(picked);
    const { member } = turn;
    const isFresh = turn.exit === undefined && isBackconnect(member.proxy);
    const exit = isFresh ? newExit() : turn.exit;
    const name = exitName(member.proxy.name, exit);
    const way = { member, name, credentials: withExit(pool.credentialsOf(member), exit) };
    const idle = call.isPlain && !isFresh ? dialer.idle(way, call) : undefined;
    const connection = idle?.connection ?? new Connection(undefined, connectReusing);
    const own: Try = {
      turn,
      name,
      connection,
      isRetry,
      countedAt: clock.now(),
      waitsSince: 0,
      longestWait: 0,
      pace: "usual",
    };
    limit?.take(name, own.countedAt);
    meter.follow(connection, call, member.proxy.fleet);
    call.tries++;
    call.last = { fleet: member.proxy.fleet, name };
    call.connections.add(connection);
    this.#running.add(own);
    let doubt: Fault | undefined;
    try {
      if (!idle) this.#expectAnswer(own);
      const link = idle ?? (await dialer.open(connection, way, call));
      stopWaiting(own);
      doubt = await use(link, this.#attemptOf(own));
    } catch (error) {
      return this.#failed(own, error);
    }
    this.#answered(own, doubt);
  }

  #attemptOf(own: Try): Attempt {
    const { call, itinerary, limit } = this.#entry;
    const { member, exit } = own.turn;
    const bind = async (isFinal: boolean): Promise<void> => {
      const { placement } = itinerary;
      if (placement) await placement.bind(member, exit);
      if (placement?.admits(member, exit) === false || call.isAbandoned || (this.#committed ?? own) !== own)
        throw OUTRUN;
      if (isFinal) own.unpin = placement?.pin();
    };
    return {
      bind: () => bind(false),
      commit: () => {
        if (this.#committed) return Promise.reject(OUTRUN);
        this.#committed = own;
        call.member = member;
        call.last = { fleet: member.proxy.fleet, name: own.name };
        stopWaiting(own);
        for (const other of this.#running) if (other !== own) other.connection.end(OUTRUN);
        limit?.giveBack(own.name, own.countedAt);
        limit?.take(own.name, (own.countedAt = this.#parts.clock.now()));
        return bind(true);
      },
      expectAnswer: () => this.#running.has(own) && this.#expectAnswer(own),
      hasNext: (fault) => {
        const next = this.#promised ?? itinerary.next(fault, this.#parts.clock.now());
        this.#promised = next && "member" in next ? next : undefined;
        return this.#promised !== undefined;
      },
    };
  }

  #expectAnswer(own: Try): void {
    own.waitsSince = performance.now();
    if (own.pace === "overdue") return;
    const { evidence, pool } = this.#parts;
    const { member, site, isTrial } = own.turn;
    const millis = evidence.patienceOf(site);
    const hasGrace =
      !this.#entry.call.isPlain && !isTrial && pool.roster.priceOf(member) < (pool.roster.prices.at(-1) ?? 0);
    const slower = (): void => {
      const isOverdue = own.pace === "slow" || !hasGrace;
      if (isOverdue) this.#blame(own, `no answer within ${Math.round(performance.now() - own.waitsSince)} ms`, false);
      else own.timer = setTimeout(slower, GRACE_MILLIS);
      own.pace = isOverdue ? "overdue" : "slow";
      this.#entry.call.hasHadTrouble = true;
      this.#advance();
    };
    own.timer = setTimeout(slower, own.pace === "slow" ? millis + GRACE_MILLIS : millis);
  }

  #answered(own: Try, doubt: Fault | undefined): void {
    const { evidence, clock } = this.#parts;
    const { turn } = own;
    stopWaiting(own);
    this.#running.delete(own);
    // An error page may be the site's, with a cookie that is tied to the address.
    own.unpin?.(true);
    if (doubt) this.#blame(own, doubt.message, false);
    else {
      evidence.took(turn.site, own.longestWait);
      if (own.pace !== "overdue" || own.longestWait <= evidence.patienceOf(turn.site))
        evidence.worked(turn, clock.now());
    }
    this.#resolve(doubt);
  }

  #failed(own: Try, error: unknown): void {
    const { metrics, clock } = this.#parts;
    const { call, itinerary, limit } = this.#entry;
    const { connection } = own;
    const result = blame(error, connection.stage);
    stopWaiting(own);
    connection.close();
    call.connections.delete(connection);
    this.#parts.meter.settle(connection);
    this.#running.delete(own);
    own.unpin?.(false);
    if (this.#committed !== own || !call.mayBeApplied) limit?.giveBack(own.name, own.countedAt);
    if (this.#committed === own) this.#committed = call.member = undefined;
    if (error !== OUTRUN || !this.#last) this.#last = { result, name: own.name };
    if (result.kind === "failure") this.#blame(own, result.message, isUpstreamsOwn(result, connection.stage));
    else if (own.pace === "slow" && error === OUTRUN) this.#blame(own, "another upstream was quicker", false);
    if (result.kind === "failure" || own.pace !== "usual") {
      metrics.upstreamFailed(result.kind === "failure" ? result.reason : "Timeout");
    }

    const isForbidden = result.kind === "failure" && FORBIDDEN.has(result.status ?? 0);
    const standIn = isForbidden && !itinerary.placement?.isNew && itinerary.placement?.standIn();
    const pause = call.isAbandoned || call.mayBeApplied ? 0 : (RETRY_PAUSES_MILLIS[itinerary.tried.length] ?? 0);
    if (standIn) this.#advanceAfter(standIn.then((placement) => (itinerary.placement = placement)));
    else if (pause > 0 && this.#running.size === 0) this.#advanceAfter(clock.sleep(pause));
    else this.#advance();
  }

  #blame({ turn, pace, isRetry }: Try, cause: string, isOwn: boolean): void {
    this.#entry.call.hasHadTrouble = true;
    if (pace !== "overdue") this.#parts.evidence.failed(turn, { cause, isOwn, isRetry }, this.#parts.clock.now());
  }

  #refusal(limited: Limited | undefined): Refusal {
    const { call, itinerary, limit, none } = this.#entry;
    const isHeld = itinerary.placement?.own !== undefined && !itinerary.placement.isNew;
    if (limited && limit) {
      const who = isHeld ? "the session's proxy" : "every proxy that works";
      const retrySeconds = Math.ceil(limited.waitMillis / SECOND);
      return new Refusal(429, `${who} has had its ${limit.most} a minute for ${limit.site}`, { retrySeconds });
    }
    if (!this.#last) return none();
    const { result, name } = this.#last;
    const { size } = new Set(itinerary.tried);
    const who = size > 1 ? `${count(size, "upstream")} failed, the last being ${name}` : `${name} failed`;
    const why = call.mayBeApplied
      ? ". The request may have reached the target, so it was not repeated"
      : isHeld && ". The session keeps it while it is in the pool; a new session gets another";
    const status = result.kind === "failure" && result.reason === "Timeout" ? 504 : 502;
    return new Refusal(status, `${who}: ${result.message}${why || ""}`, { upstream: name });
  }
}

function stopWaiting(own: Try): void {
  clearTimeout(own.timer);
  if (own.waitsSince > 0) own.longestWait = Math.max(own.longestWait, performance.now() - own.waitsSince);
  own.waitsSince = 0;
}

/** A vendor may limit connections to one site, so its 429 is not taken to hold for all. */
function isUpstreamsOwn(failure: Failure, stage: Stage): boolean {
  return !dependsOnTarget(failure, stage) && failure.status !== 429;
}
