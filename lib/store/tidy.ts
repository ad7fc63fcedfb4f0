import { type Clock, DAY, HOUR, MINUTE } from "../clock.ts";

/** Starts the partitions of the gateway's sessions. Clients can make millions a day, and one is cheap to lose. */
export const SESSIONS = "gateway#sessions#";

/** Short enough that no other writer notices the lock. */
export const TIDY_BATCH = 1000;

/** A clock that stays a month fast for several runs destroys nothing. */
const KEPT_PAST_EXPIRY_MILLIS = 35 * DAY;

/** The last expiry times that may be removed. `others` is never the later one. */
interface Cutoffs {
  readonly sessions: number;
  readonly others: number;
}

interface Table {
  /** The time by some other clock than this run's, so that one wrong clock destroys nothing. Asked once an hour. */
  otherTime(now: number): Promise<number>;
  /** Removes up to TIDY_BATCH items, and gives their number. */
  remove(cutoffs: Cutoffs): Promise<number>;
}

/**
 * For a store that has no time to live. Call the result after each new item: it removes a batch a minute, and one for
 * each call while more are left, so it keeps up with any rate. It never fails, since the next batch does the same work.
 */
export function tidier(clock: Clock, table: Table): () => Promise<void> {
  let tidiedAt = -Infinity;
  let agreed = { time: 0, askedAt: -Infinity };

  async function tidy(now: number): Promise<void> {
    if (Math.abs(now - agreed.askedAt) >= HOUR) agreed = { time: await table.otherTime(now), askedAt: now };
    const others = Math.min(now, agreed.time) - KEPT_PAST_EXPIRY_MILLIS;
    if ((await table.remove({ sessions: now - HOUR, others })) === TIDY_BATCH) tidiedAt = -Infinity;
  }

  return async () => {
    const now = clock.now();
    if (Math.abs(now - tidiedAt) < MINUTE) return;
    tidiedAt = now;
    await tidy(now).catch(() => undefined);
  };
}
