import { afterEach, expect, it, vi } from "vitest";
import { readDatabaseUrl } from "../../../lib/store/postgres-url.ts";

afterEach(() => void vi.unstubAllEnvs());

it.each([
  ["postgres://me:s3cret@db:6432/a", "postgres://me@db:6432/a", { host: "db", port: 6432, password: "s3cret" }],
  [
    "postgresql://me:s3@c:r%2Fet@[::1]/a%20b",
    "postgresql://me@[::1]/a%20b",
    { host: "::1", password: "s3@c:r/et", database: "a b" },
  ],
  ["postgres://db/a?password=s3+cret=@&user=me", "postgres://db/a?user=me", { user: "me", password: "s3+cret=@" }],
  ["postgres://db/a?pass%77ord=s3cret&sslpassword=s3cret", "postgres://db/a", { password: "s3cret" }],
  ["postgres://me:s3cret@/a?host=/run/pg", "postgres://me@/a?host=/run/pg", { host: "/run/pg", ssl: false }],
  ["postgres://%2Frun%2Fpg/a", "postgres://%2Frun%2Fpg/a", { host: "/run/pg", ssl: false }],
])("reads %s, and names it with no password", (url, location, way) => {
  expect(readDatabaseUrl(url).location).toBe(location);
  expect(readDatabaseUrl(url).ways[0]).toMatchObject(way);
});

it.each([
  ["postgres://me:s3cret", "is malformed"],
  ["postgres://me:12/s3cret@db/a", "is malformed"],
  ["postgres://me:12#s3cret@db/a", "is malformed"],
  ["postgres://me:a@s3cret/b@db/a", "is malformed"],
  ["postgres://me:s3cret%@db/a", "is malformed"],
  ["postgres://db/a&password=s3cret", "is malformed"],
  ["postgres://db/a?user=me;password=s3cret", "is malformed"],
  ["postgres://me:s3cret@one,two/a", "with one host"],
  ["postgres://me:12?s3cret@db/a", "unknown parameter"],
  ["postgres://db/a?password=a&s3cret", "unknown parameter"],
  ["postgres://db/a?sslmod=verify-full", "unknown parameter"],
  ["postgres://db/a?sslmode=s3cret", "unknown sslmode"],
  ["postgres://db/a?sslmode=verify_full&channel_binding=require", "unknown sslmode"],
  ["postgres://db/a?port=s3cret", "has a port"],
  ["postgres://db/a?sslmode=verify-ca", "needs sslrootcert"],
  ["postgres://db/a?sslmode=require&sslrootcert=system", "needs sslmode=verify-full"],
  ["postgres://db/a?sslkey=/no/s3cret", "sslkey that cannot be read (ENOENT)"],
])("refuses %s, and quotes none of it", (url, cause) => {
  expect(() => readDatabaseUrl(url)).toThrow(cause);
  expect(() => readDatabaseUrl(url)).not.toThrow("s3cret");
});

it.each(["db.example", "10.0.0.5", "[2001:db8::1]", "127.0.0.1.example"])(
  "by default, speaks to %s only over TLS, and checks its certificate and name",
  (host) => {
    const { ways } = readDatabaseUrl(`postgres://me:s3cret@${host}/a`);
    expect(ways).toMatchObject([{ ssl: { rejectUnauthorized: true } }]);
    expect(ways[0].ssl).not.toHaveProperty("checkServerIdentity");
  },
);

it.each(["localhost/a", "127.0.0.1/a", "[::1]/a", "/a", "db.example/a?sslmode=prefer"])(
  "needs no certificate for %s",
  (place) => {
    const { ways } = readDatabaseUrl(`postgres://me@${place}`);
    expect(ways).toMatchObject([{ ssl: { rejectUnauthorized: false } }, { ssl: false }]);
  },
);

it("takes from libpq's variables only what the URL leaves out", () => {
  vi.stubEnv("PGSSLMODE", "verify-full");
  vi.stubEnv("PGPASSWORD", "s3cret");
  expect(readDatabaseUrl("postgres://localhost/a").ways).toMatchObject([
    { password: "s3cret", ssl: { rejectUnauthorized: true } },
  ]);
  expect(readDatabaseUrl("postgres://me:own@db/a?sslmode=disable").ways).toMatchObject([
    { password: "own", ssl: false },
  ]);
});
