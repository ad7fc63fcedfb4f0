import pRetry from "p-retry";
import { Client, type ClientConfig, DatabaseError, Pool, type PoolClient } from "pg";
import { SECOND } from "../clock.ts";
import { messageOf } from "../errors.ts";
import { childController, untilAborted, withDeadline } from "../signals.ts";
import { type Database, readDatabaseUrl } from "./postgres-url.ts";

/** For a call with all its tries. It outlasts a restart of the database. */
const CALL_MILLIS = 20 * SECOND;
/** A database that has never answered is more likely misnamed than restarting. */
const FIRST_CONTACT_MILLIS = 3 * SECOND;
const CONNECT_MILLIS = 5 * SECOND;
const QUERY_MILLIS = 8 * SECOND;
const MAX_CONNECTIONS = 5;

/** Without this, each statement that we give up while it waits for a lock would keep one of the server's connections. */
const NOTICE_WHEN_WE_LEAVE = "SET client_connection_check_interval = '2s'";

/** By SQLSTATE: a lost connection, a conflict, no free connection, a lock, a restart, and a primary that stepped down. */
const PASSING_STATE = /^(08|40|53300|55P03|57P0[1235]|25006)/;
const PASSING_SYSTEM_ERROR = /^E(?!RR)[A-Z_]+$/;
const PASSING_IN_PG = /^Connection terminated|timeout|not queryable|error establishing an SSL/;
/** PgBouncer gives every error the state of a lost connection. */
const REFUSED_BY_POOLER = /authentication failed|no such (database|user)|SSL required|unsupported startup/;
const NO_TLS = "The server does not support SSL connections";

export interface Connections {
  readonly location: string;
  /** Runs `work` on one connection, and again on another while the fault may pass. So it must be safe to repeat. */
  use<T>(work: (client: PoolClient, isRepeat: boolean) => Promise<T>): Promise<T>;
  close(): void;
}

/** `readUrl` is asked again when a connection is refused, so that a password or a certificate can be rotated. */
export async function openConnections(readUrl: () => Promise<string>): Promise<Connections> {
  const database = readDatabaseUrl(await readUrl());
  const closed = childController();
  let current = poolsOf(database);
  let hasAnswered = false;

  async function connect(): Promise<PoolClient> {
    const tried = current;
    try {
      return await connectAny(tried.pools);
    } catch (error) {
      if (mayPass(error)) throw error;
      const fresh = poolsOf(readDatabaseUrl(await readUrl()));
      if (fresh.settings === tried.settings || closed.signal.aborted) throw error;
      if (current === tried) {
        current = fresh;
        tried.end();
      }
      return connectAny(current.pools);
    }
  }

  return {
    location: database.location,
    async use(work) {
      let lastFault: unknown;
      async function attempt(number: number): ReturnType<typeof work> {
        const client = await connect();
        hasAnswered = true;
        const result = await work(client, number > 1).catch((error: unknown) => {
          client.release(true);
          throw error;
        });
        client.release();
        return result;
      }
      const persist = (signal: AbortSignal): ReturnType<typeof work> =>
        pRetry(attempt, {
          retries: Infinity,
          minTimeout: 50,
          maxTimeout: SECOND / 2,
          randomize: true,
          maxRetryTime: hasAnswered ? Infinity : FIRST_CONTACT_MILLIS,
          signal,
          onFailedAttempt: ({ error }) => void (lastFault = error),
          shouldRetry: ({ error }) => mayPass(error),
        });
      try {
        const deadline = { millis: CALL_MILLIS, signal: closed.signal };
        return await withDeadline(deadline, (limit) => untilAborted(persist(limit), limit));
      } catch (error) {
        const cause = lastFault ?? error;
        throw new Error(`database ${database.location}: ${describe(cause)}`, { cause });
      }
    },
    close() {
      closed.abort("the store is closed");
      current.end();
    },
  };
}

class TidyClient extends Client {
  constructor(config?: ClientConfig) {
    super(config);
    // A fault also reaches the call in progress, or the next. With no listener it would end the process.
    this.on("error", () => undefined);
    // pg leaves the socket open when a login fails on our side.
    this.connection.on("error", () => this.connection.stream.destroy());
  }
}

function poolsOf({ ways }: Database): { settings: string; pools: Pool[]; end(): void } {
  // Taken first, because pg hides the key of a certificate from JSON.
  const settings = JSON.stringify(ways);
  // A pooler in transaction mode allows no named statement, and refuses a timeout among the start-up parameters.
  const pools = ways.map((way) =>
    new Pool({
      ...way,
      Client: TidyClient,
      max: MAX_CONNECTIONS,
      connectionTimeoutMillis: way.connectionTimeoutMillis ?? CONNECT_MILLIS,
      query_timeout: QUERY_MILLIS,
      idleTimeoutMillis: 90 * SECOND,
      allowExitOnIdle: true,
      // Servers before 14, and those on Windows, lack the setting.
      // oxlint-disable-next-line typescript/no-misused-promises -- the pool awaits it, whatever its type says
      onConnect: (client) => client.query(NOTICE_WHEN_WE_LEAVE).catch(ignoreRefusal),
    }).on("error", () => undefined),
  );
  return { settings, pools, end: () => pools.forEach((pool) => void pool.end().catch(() => undefined)) };
}

function ignoreRefusal(error: unknown): void {
  if (!(error instanceof DatabaseError) || mayPass(error)) throw error;
}

/** As libpq does for `prefer` and `allow`: if the server refuses one way, try the other. One that is in use comes first. */
async function connectAny(pools: readonly Pool[]): Promise<PoolClient> {
  const refusals: unknown[] = [];
  for (const pool of pools[1]?.totalCount && !pools[0]?.totalCount ? pools.toReversed() : pools) {
    try {
      return await pool.connect();
    } catch (error) {
      // A wrong password is no better in the clear.
      if (mayPass(error) || /authentication failed/.test(messageOf(error))) throw error;
      refusals.push(error);
    }
  }
  throw refusals.find((error) => messageOf(error) !== NO_TLS) ?? refusals[0];
}

function mayPass(error: unknown): boolean {
  const { code = "", message } = error as NodeJS.ErrnoException;
  if (error instanceof DatabaseError) return PASSING_STATE.test(code) && !REFUSED_BY_POOLER.test(message);
  return code ? PASSING_SYSTEM_ERROR.test(code) : PASSING_IN_PG.test(message);
}

function describe(error: unknown): string {
  const message = messageOf(error);
  if (message === NO_TLS) return `${message}. To do without TLS, write sslmode=disable`;
  return error instanceof DatabaseError || !/timeout/.test(message) ? message : "no answer in time";
}
