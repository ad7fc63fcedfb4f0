import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { parseUpdates } from "../../../functions/write-status/update-file.ts";
import { mapInOrderByKey } from "../../../functions/write-status/in-order.ts";
import { merge } from "../../../functions/write-status/merge.ts";
import { isSameStatus } from "../../../lib/kube/status-writer.ts";
import { condition, route, updateOf, widget } from "../../support/status-fixtures.ts";

const NOW = Date.parse("2027-01-05T10:00:00Z");
const [THEN, STAMP] = ["2026-01-01T00:00:00Z", "2027-01-05T10:00:00Z"];
const WIDGET = widget("shop", "one");
const old = (type: string, status = "True", more = {}) =>
  condition(type, status, { lastTransitionTime: THEN, ...more });
const entry = (name: string, controllerName: string, conditions = [old("Accepted")]) => ({
  parentRef: { name },
  controllerName,
  conditions,
});
const merged = (object, status, update, now = NOW) => merge({ ...object, status }, updateOf(object, update), now);

describe("merging", () => {
  it("sets conditions by type and leaves others' in their order", () => {
    const { status } = merged(
      WIDGET,
      { conditions: [old("Z"), old("Mine"), old("A")] },
      { status: { conditions: [condition("New"), condition("Mine", "False")] } },
    );
    expect(status.conditions.map((it) => [it.type, it.status, it.lastTransitionTime])).toEqual([
      ["Z", "True", THEN],
      ["Mine", "False", STAMP],
      ["A", "True", THEN],
      ["New", "True", STAMP],
    ]);
  });

  it("keeps lastTransitionTime while the status stays, whatever the sender says", () => {
    const sent = condition("Ready", "True", { reason: "Other", lastTransitionTime: STAMP });
    const { status } = merged(WIDGET, { conditions: [old("Ready")] }, { status: { conditions: [sent] } });
    expect(status.conditions).toEqual([{ ...sent, lastTransitionTime: THEN }]);
  });

  it("moves lastTransitionTime when a sender flips the status and sends the old time back", () => {
    const { status } = merged(
      WIDGET,
      { conditions: [old("Ready")] },
      { status: { conditions: [old("Ready", "False")] } },
    );
    expect(status.conditions).toEqual([old("Ready", "False", { lastTransitionTime: STAMP })]);
  });

  it("leaves a condition without a status for the server to judge", () => {
    const { status } = merged(WIDGET, {}, { status: { conditions: [{ type: "Ready" }] } });
    expect(status.conditions).toEqual([{ type: "Ready", lastTransitionTime: STAMP }]);
  });

  it("takes an unquoted True and a null time as Go and YAML senders mean them", () => {
    const { status } = merged(
      WIDGET,
      {},
      { status: { conditions: [{ type: "Ready", status: true, lastTransitionTime: null }] } },
    );
    expect(status.conditions).toEqual([{ type: "Ready", status: "True", lastTransitionTime: STAMP }]);
  });

  it("replaces other fields whole, and removes one that is null", () => {
    const stored = { kept: 1, gone: 2, nested: { a: 1, b: 2 }, parents: ["x"] };
    const { status } = merged(WIDGET, stored, { status: { gone: null, nested: { a: 3, c: null }, parents: ["y"] } });
    expect(status).toEqual({ kept: 1, nested: { a: 3 }, parents: ["y"] });
  });

  it.each([[null], [[{ status: "True" }]], ["Ready"]])(
    "refuses conditions: %j, which would erase others'",
    (conditions) => {
      expect(() => merged(WIDGET, { conditions: [old("A")] }, { status: { conditions } })).toThrow(
        "status.conditions must be a list",
      );
    },
  );

  it("merges listeners by name, and their conditions by type", () => {
    const stored = {
      listeners: [{ name: "a", attachedRoutes: 1, conditions: [old("X"), old("Y")] }, { name: "b" }, { name: "c" }],
    };
    const remove = { listeners: ["b"], conditions: [{ type: "X", listener: "a" }] };
    const { status } = merged(WIDGET, stored, {
      status: { listeners: [{ name: "a", attachedRoutes: 2, conditions: [old("Z")] }] },
      remove,
    });
    expect(status.listeners).toEqual([
      { name: "a", attachedRoutes: 2, conditions: [old("Y"), old("Z")] },
      { name: "c" },
    ]);
  });

  it("tells parents apart by section, port, namespace and controller, but not by spelt-out defaults", () => {
    const references = [
      { name: "a" },
      { name: "a", sectionName: "s" },
      { name: "a", port: 80 },
      { name: "a", namespace: "x" },
    ];
    const object = route("shop", [], "HTTPRoute", { parentRefs: references });
    const stored = [entry("a", "other/c"), ...references.map((parentRef) => ({ ...entry("", "me/c"), parentRef }))];
    const parentRef = { name: "a", namespace: "shop", kind: "Gateway", group: "gateway.networking.k8s.io" };
    const sent = { parentRef, conditions: [old("Accepted", "False")] };
    const { status } = merged(object, { parents: stored }, { controllerName: "me/c", status: { parents: [sent] } });
    expect(status.parents.map((it) => it.conditions[0].status)).toEqual(["True", "False", "True", "True", "True"]);
  });

  it("folds the sender's doubled entry into one", () => {
    const { status } = merged(
      route("shop", ["a"]),
      { parents: [entry("a", "me/c"), entry("a", "me/c")] },
      { status: { parents: [entry("a", "me/c")] } },
    );
    expect(status.parents).toHaveLength(1);
  });

  it("does not let a late update bring back a parent that has left the spec", () => {
    const object = { ...route("shop", ["a"]), metadata: { namespace: "shop", name: "web", generation: 2 } };
    const send = (observedGeneration) =>
      merged(
        object,
        {},
        { status: { parents: [entry("b", "me/c", [old("Accepted", "True", { observedGeneration })])] } },
      );
    expect(send(1)).toMatchObject({
      status: { parents: [] },
      warnings: [expect.stringContaining("Gateway shop/b is not in spec")],
    });
    expect(send(2).status.parents).toHaveLength(1);
  });

  it("removes conditions and ancestors from the sender's entries alone", () => {
    const ancestor = (name, controllerName, conditions) => ({ ancestorRef: { name }, controllerName, conditions });
    const both = [old("Accepted"), old("Warning")];
    const stored = [
      ancestor("a", "other/c", both),
      ancestor("a", "me/c", both),
      ancestor("b", "me/c", both),
      ancestor("c", "me/c", [old("Warning")]),
    ];
    const remove = { conditions: ["Warning"], ancestors: [{ name: "b" }] };
    expect(merged(WIDGET, { ancestors: stored }, { controllerName: "me/c", remove }).status.ancestors).toEqual([
      stored[0],
      ancestor("a", "me/c", [old("Accepted")]),
    ]);
    expect(() => merged(WIDGET, { ancestors: stored }, { remove })).toThrow("needs the sender's controllerName");
  });

  it("refuses an entry in another controller's name, or in none", () => {
    const object = route("shop", ["a"]);
    expect(() => merged(object, {}, { controllerName: "me/c", status: { parents: [entry("a", "other/c")] } })).toThrow(
      "another controllerName",
    );
    expect(() => merged(object, {}, { status: { parents: [{ parentRef: { name: "a" } }] } })).toThrow(
      "status.parents[0] has no controllerName",
    );
  });

  const at = (observedGeneration: number) => [old("Ready", "True", { observedGeneration })];
  it.each([
    ["status", (observedGeneration) => ({ observedGeneration })],
    ["a condition", (generation) => ({ conditions: at(generation) })],
    ["a listener", (generation) => ({ listeners: [{ name: "a", conditions: at(generation) }] })],
    ["a parent", (generation) => ({ parents: [entry("a", "me/c", at(generation))] })],
  ])("calls an older observedGeneration on %s stale, unless it is the object's own", (_, statusAt) => {
    const object = route("shop", ["a"]);
    object.metadata.generation = 3;
    const actionsOver = (stored: number) =>
      [1, 2, 3].map((sent) => merged(object, statusAt(stored), { status: statusAt(sent) }).action);
    expect(actionsOver(2)).toEqual(["stale", "write", "write"]);
    // As after a restore from a backup, which starts the generations again.
    expect(actionsOver(7)).toEqual(["stale", "stale", "write"]);
  });

  it("never touches another controller's entry, and changes nothing the second time", () => {
    const conditions = fc.array(
      fc.record({ type: fc.constantFrom("A", "B"), status: fc.constantFrom("True", "False") }),
      { minLength: 1, maxLength: 3 },
    );
    const names = fc.constantFrom("a", "b", "c");
    const entries = (...owners: string[]) =>
      fc.array(
        fc.tuple(names, fc.constantFrom(...owners), conditions).map((it) => entry(...it)),
        { maxLength: 5 },
      );
    const property = fc.property(
      fc.uniqueArray(names),
      entries("me/c", "x/c", "y/c"),
      entries("me/c"),
      (inSpec, stored, parents) => {
        const [object, update] = [route("shop", inSpec), { controllerName: "me/c", status: { parents } }];
        const foreign = (list) => list.filter((it) => it.controllerName !== "me/c");
        const first = merged(object, { parents: stored }, update).status;
        expect(foreign(first.parents)).toEqual(foreign(stored));
        expect(isSameStatus(merged(object, first, update, NOW + 5000).status, first)).toBe(true);
      },
    );
    fc.assert(property, { seed: 4, numRuns: 300 });
  });
});

describe("items that share a key", () => {
  it("keep their order under any timing, and block only what follows a failure", async () => {
    const item = fc.record({
      keys: fc.uniqueArray(fc.constantFrom("a", "b", "c"), { maxLength: 2 }),
      fails: fc.boolean(),
    });
    const property = fc.asyncProperty(fc.scheduler(), fc.array(item, { maxLength: 8 }), async (scheduler, drawn) => {
      const items = drawn.map((it, index) => ({ ...it, index }));
      const done = new Map();
      const work = async ({ index, keys, fails }, blocked) => {
        const ahead = items.slice(0, index).filter((other) => other.keys.some((key) => keys.includes(key)));
        expect(ahead.every((other) => done.has(other.index))).toBe(true);
        expect(blocked).toBe(ahead.some((other) => done.get(other.index)));
        await scheduler.schedule(Promise.resolve());
        done.set(index, fails || blocked);
        return fails || blocked;
      };
      const results = await scheduler.waitFor(
        mapInOrderByKey(items, { concurrency: 3, keysOf: (it) => it.keys, work, hasFailed: (it) => it }),
      );
      expect(results).toEqual(items.map(({ index }) => done.get(index)));
    });
    await fc.assert(property, { seed: 4, numRuns: 100 });
  });
});

describe("a file of updates", () => {
  const update = widget("shop", "one", { status: { phase: "Up" } });
  const json = JSON.stringify(update);
  const faultOf = (value) => parseUpdates(JSON.stringify(value), "u.json")[0].fault;

  it.each([
    ["documents", `---\n${json}\n---\n# nothing\n---\n${json}\n`],
    ["an array", `[${json},\r\n\t${json}]`],
    ["a List", `{"kind": "List", "items": [${json}, ${json}]}`],
    ["lines that end in CR", `# two\r${json}\r---\r${json}\r`],
    ["JSON Lines", `${json}\n\n${json}\r\n`],
  ])("can hold %s", (_, text) => {
    expect(parseUpdates(text, "u").map((it) => it.update)).toEqual([update, update]);
  });

  it("names the line of a misspelt key, and keeps the other updates", () => {
    const text = `apiVersion: v1\nkind: Pod\nmetadata:\n  name: a\n  namspace: b\nstatus: {}\n---\n${json}`;
    expect(parseUpdates(text, "u.yaml")).toMatchObject([
      { fault: "u.yaml:5: metadata.namspace: unknown key" },
      { update },
    ]);
  });

  it("names the item of a JSON array that is at fault", () => {
    expect(parseUpdates(`[${json}, 7]`, "u.json")[1].fault).toMatch(/^u\.json\[1\]: /);
  });

  it("is refused when it is empty, as a failed export leaves it, but may be an empty array", () => {
    expect(() => parseUpdates("# nothing\n", "u")).toThrow("u: is empty");
    expect(parseUpdates("[]", "u")).toEqual([]);
  });

  it("refuses a name that no object can have, which would pass as gone", () => {
    expect(faultOf({ ...update, metadata: { name: "One " } })).toContain("metadata.name: not an object's name");
  });

  it("refuses what is past a limit", () => {
    const deep = Array.from({ length: 40 }).reduce((inner) => ({ inner }), {});
    expect(faultOf({ ...update, status: deep })).toContain("limit of 32 levels");
    expect(faultOf({ ...update, status: { phase: "x".repeat(1_100_000) } })).toContain("limit of 1 MiB");
    expect(faultOf({ ...update, status: { conditions: Array(1001).fill(0) } })).toContain("limit of 1000 entries");
    expect(() => parseUpdates("status: &loop { again: *loop }", "u")).toThrow("aliases stand for more");
    expect(() => parseUpdates(`[${"a,".repeat(250_000)}]`, "u")).toThrow("250,000");
    expect(() => parseUpdates(JSON.stringify(Array(10_001).fill({})), "u")).toThrow("limit of 10,000 updates");
    expect(() => parseUpdates(`{"a": [${"{},".repeat(400_000)}0]}`, "u")).toThrow("400,000 opening brackets");
    expect(() => parseUpdates("---\na: 1\n".repeat(10_002), "u")).toThrow("u: more than the limit of 10,000 updates");
  });
});
