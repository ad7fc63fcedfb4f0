import fc from "fast-check";
import { expect, it } from "vitest";
import { systemClock } from "../../../lib/clock.ts";
import { findOneProxy, findProxies, readPoolAround } from "../../../lib/pool/find.ts";
import { readPool } from "../../../lib/pool/reader.ts";
import { listedName } from "../../../lib/sources/identity.ts";
import { updateFleet } from "../../../lib/state/fleets.ts";
import { newStore, proxyState, seedFleet } from "../../support/seed.ts";

const listed = (port, username?, scheme = "http") => ({
  name: listedName({ scheme, host: "192.0.2.1", port }, username && { username, password: "" }),
  endpoint: `${scheme}://192.0.2.1:${port}`,
});
const proxies = {
  ann: listed(1, "ann"),
  bob: listed(1, "bob"),
  alone: listed(2, "ann"),
  bare: listed(3),
  beside: listed(3, "ann"),
  web: listed(4),
  socks: listed(4, undefined, "socks5"),
  object: { name: "team/one", endpoint: "http://192.0.2.1:5", user: "ann" },
  other: { name: "team/two", endpoint: "http://192.0.2.1:5", user: "bob" },
};
const search = { lists: [Object.values(proxies)], userNames: async () => (object) => object.user };
const keysOf = (found) => Object.keys(proxies).filter((key) => found.includes(proxies[key]));

it.each([
  [proxies.bob.name, ["bob"], ["bob"]],
  [" team/two ", ["other"], ["other"]],
  ["http://ann:secret@192.0.2.1:1", ["ann"], ["ann"]],
  ["192.0.2.1:1:bob:secret", ["bob"], ["bob"]],
  ["bob:secret@192.0.2.1:5", ["other"], ["other"]],
  ["192.0.2.1:2", ["alone"], ["alone"]],
  ["192.0.2.1:3", ["bare", "beside"], ["bare"]],
  ["192.0.2.1:4", ["web", "socks"], ["web"]],
  ["socks5://192.0.2.1:4", ["socks"], ["socks"]],
  ["192.0.2.1:1", ["ann", "bob"], "2 proxies have that address"],
  ["http://192.0.2.1:5/", ["object", "other"], "2 proxies have that address"],
  ["http://eve:secret@192.0.2.1:1", [], []],
  ["192.0.2.1:2#000000000000", [], []],
])("%s stands for %j, and as one proxy for %j", async (text, all, one) => {
  expect(keysOf(await findProxies(text, search))).toEqual(all);
  const found = await findOneProxy(text, search).then(keysOf, ({ message }) => message);
  expect(found).toEqual(typeof one === "string" ? expect.stringContaining(one) : one);
});

it("finds the same proxy in the buckets around a text as in the whole pool", async () => {
  const context = { store: newStore(), clock: systemClock };
  const { object, other, ...lines } = proxies;
  const objects = [object, other, { name: "team/three", endpoint: "http://192.0.2.1:1" }];
  const more = [listed(1, "ann", "socks5"), listed(2, "bob", "socks5"), listed(5, "ann"), listed(5)];
  for (const [kind, all] of Object.entries({ list: Object.values(lines), url: more, cluster: objects })) {
    await seedFleet(
      context.store,
      kind,
      all.map(({ name, endpoint }) => proxyState(name, { endpoint })),
    );
    await updateFleet(context.store, kind, () => ({ origin: { config: "", kind } }));
  }
  const lookUp = (text, { fleets }) =>
    findOneProxy(text, { lists: fleets.map((fleet) => fleet.proxies), userNames: async () => () => "ann" }).then(
      (found) => found.map(({ name }) => name),
      ({ message }) => message,
    );
  const whole = await readPool(context);
  const line = fc
    .tuple(
      fc.constantFrom("", "http://", "socks5://"),
      fc.constantFrom("", "ann:x@", "bob:x@"),
      fc.constant("192.0.2.1:"),
      fc.constantFrom(1, 2, 3, 4, 5, "04"),
    )
    .map((parts) => parts.join(""));
  const text = fc.oneof(line, fc.constantFrom(...[...Object.values(proxies), ...more].map(({ name }) => name)));
  await fc.assert(
    fc.asyncProperty(text, async (given) => {
      expect(await lookUp(given, await readPoolAround(context, given))).toEqual(await lookUp(given, whole));
    }),
    { seed: 1, numRuns: 200 },
  );
  const { fleets } = await readPoolAround(context, proxies.bob.name);
  expect(fleets.flatMap((fleet) => fleet.proxies).length).toBeLessThan(3);
});
