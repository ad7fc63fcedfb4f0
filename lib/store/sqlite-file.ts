import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { setImmediate } from "node:timers/promises";
import Database from "libsql";
import ThreadedDatabase from "libsql/promise";
import pLimit from "p-limit";
import pRetry from "p-retry";
import { SECOND } from "../clock.ts";
import { messageOf } from "../errors.ts";
import { OWNER_ONLY } from "../text.ts";
import { childController } from "../signals.ts";
import { describeExposure, makePrivate } from "./file-mode.ts";

export interface FileOptions {
  /** Writes on another thread, and lets the event loop turn before each read. A test on fake timers leaves it off. */
  readonly yields?: boolean;
  readonly warn?: (message: string) => void;
}

interface SqliteFile {
  /** Gives no rows, and makes no file, if there is none yet. */
  read<Row>(sql: string, ...values: (string | number)[]): Promise<Row[]>;
  /** Takes a whole statement: see `sql`. Gives the number of rows that it changed. */
  write(statement: string): Promise<number>;
  close(): void;
}

/** What libsql's two APIs share. Of the threaded one, only `exec` really runs a statement on another thread. */
interface Writer {
  exec(sql: string): unknown;
  prepare(sql: string): Counter | Promise<Counter>;
  close(): unknown;
}

interface Counter {
  all(): unknown;
}

interface Connections {
  readonly reader: Database.Database;
  readonly writer: Writer;
  readonly changes: Counter;
  /** Native memory behind a statement is invisible to the collector, so each is prepared once. */
  readonly statements: Map<string, Database.Statement>;
}

/** SQLite's own wait for a lock would sleep on the calling thread, so it is off, and a timer waits instead. */
const WHILE_LOCKED = {
  retries: Infinity,
  minTimeout: 2,
  maxTimeout: 50,
  randomize: true,
  maxRetryTime: 10 * SECOND,
  shouldRetry: ({ error }: { error: Error }) => error.message.includes("database is locked"),
};

/** State can hold passwords, and the default folder is often in a repository, so a new folder tells Git to leave it out. */
function makeFolderFor(path: string): void {
  const folder = dirname(path);
  const made = mkdirSync(folder, { recursive: true, mode: 0o700 });
  if (made) writeFileSync(join(folder, ".gitignore"), `/.gitignore\n/${basename(path)}*\n`, { mode: OWNER_ONLY });
}

/**
 * One file in WAL mode, where a read waits for no writer. All that waits for the disk to sync is a write: the set-up,
 * each commit, and the checkpoints that commits start.
 */
export function openFile(path: string, setUp: string, { yields, warn }: FileOptions): SqliteFile {
  const inTurn = pLimit(1);
  let opened: Promise<Connections> | undefined;
  let waits = childController();
  let isProtected = false;
  let close = (): void => undefined;

  async function connect(): Promise<Connections> {
    if (!existsSync(path)) {
      makeFolderFor(path);
      // Closing a descriptor drops the process's locks on its file, so an existing one is never opened here.
      writeFileSync(path, "", { flag: "a", mode: OWNER_ONLY });
    }
    const writer: Writer = yields ? new ThreadedDatabase(path, {}) : new Database(path);
    try {
      await writer.exec(`PRAGMA journal_mode = WAL; ${setUp}`);
      const changes = await writer.prepare("SELECT changes() AS count");
      const reader = new Database(path);
      close = () => [reader, writer].forEach((it) => it.close());
      return { reader, writer, changes, statements: new Map() };
    } catch (error) {
      writer.close();
      throw error;
    }
  }

  async function use<T>(action: (connections: Connections) => T | Promise<T>): Promise<T> {
    async function attempt(): Promise<T> {
      opened ??= connect().catch((error: unknown) => {
        opened = undefined;
        throw error;
      });
      return action(await opened);
    }
    try {
      return await pRetry(attempt, { ...WHILE_LOCKED, signal: waits.signal });
    } catch (error) {
      throw new Error(`state file ${path}: ${messageOf(error)}`, { cause: error });
    }
  }

  /** Call it once the file is known to be a database, and not some other file that was named by mistake. */
  function protect(): void {
    if (isProtected) return;
    const exposed = makePrivate(path);
    if (exposed.length > 0) warn?.(describeExposure(exposed));
    isProtected = true;
  }

  return {
    async read<Row>(sql: string, ...values: (string | number)[]) {
      if (yields) await setImmediate();
      if (!opened && !existsSync(path)) return [];
      return use(({ reader, statements }) => {
        const statement = statements.get(sql) ?? reader.prepare(sql);
        // One that has failed is not used again.
        statements.delete(sql);
        const rows = statement.all(values) as Row[];
        statements.set(sql, statement);
        return rows;
      });
    },
    write: (statement) =>
      use(({ writer, changes }) =>
        inTurn(async () => {
          protect();
          await writer.exec(statement);
          const [changed] = (await changes.all()) as { count: number }[];
          return changed?.count ?? 0;
        }),
      ),
    close() {
      waits.abort("the store is closed");
      close();
      // A later call opens the file again.
      waits = childController();
      opened = undefined;
    },
  };
}

/** `exec` takes no parameters. Text and bytes go in as hex, so nothing needs quoting. */
export function sql(parts: TemplateStringsArray, ...values: (string | number | Uint8Array | undefined)[]): string {
  const literals = values.map((value) => {
    if (value === undefined || typeof value === "number") return Number.isFinite(value) ? String(value) : "NULL";
    const bytes = `x'${Buffer.from(value).toString("hex")}'`;
    return typeof value === "string" ? `CAST(${bytes} AS TEXT)` : bytes;
  });
  return String.raw(parts, ...literals);
}
