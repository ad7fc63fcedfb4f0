import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { checkParent, groupsOf, parentsFirst } from "../../../functions/sync-monitors/groups.ts";
import { indexMonitors } from "../../../lib/kuma/monitor-index.ts";
import { planStrays, planSync } from "../../../functions/sync-monitors/plan.ts";
import { ObjectFault } from "../../../functions/sync-monitors/spec.ts";
import { newMonitor } from "../../../functions/sync-monitors/wanted-monitor.ts";
import { formDefaults } from "../../../lib/kuma/monitor-types.ts";

const SPEC = { type: "http", name: "web", url: "http://a.example/" };
const objectOf = (spec) => ({ metadata: { namespace: "my", name: "web" }, spec });

const wanted = (fields, owner = "my/web") => {
  const defaults = formDefaults(fields, "1.23.17");
  return { fields, defaults, secretFields: {}, tags: {}, statusPages: [], ownerTag: "t", owner };
};
const situation = (monitors) => ({ index: indexMonitors(monitors, "t"), pages: new Map(), now: 0 });

/** A monitor as sync creates it for `owner`. `edited` is what a person has changed since. */
function monitor(id, { owner = "my/web", tags = [owner], edited = {} } = {}) {
  const fields = { ...newMonitor(wanted(SPEC, owner)), ...edited };
  return { id, name: fields.name, fields, tags: tags.map((value) => ({ name: "t", value })) };
}
const untagged = (id, options = {}) => monitor(id, { ...options, tags: [] });

function plan(monitors, changes = {}) {
  const fields = { ...SPEC, ...changes };
  return planSync(objectOf(fields), wanted(fields), situation(monitors));
}
const outline = ({ decision, writes }) => [decision.action, ...writes.map(({ kind, id }) => `${kind} ${id ?? "new"}`)];

describe("an object", () => {
  it("with no monitor gets one, with the spec's fields and the marker", () => {
    expect(plan([monitor(1, { owner: "their/web" })])).toMatchObject({
      decision: { owner: "my/web", id: null, action: "create" },
      writes: [{ kind: "create", fields: { ...SPEC, description: expect.stringContaining("for my/web") } }],
    });
  });

  it("causes no write when its monitor differs only in fields that the spec leaves out", () => {
    expect(outline(plan([monitor(1, { edited: { interval: 5 } })]))).toEqual(["keep"]);
  });

  it("updates only its lowest id, which is the one that collect keeps", () => {
    expect(outline(plan([monitor(1), monitor(2)], { interval: 5 }))).toEqual(["update", "update 1"]);
  });

  it("is told which fields differ or are cleared, and never their values", () => {
    const { decision } = plan([monitor(1, { edited: { basic_auth_pass: "hunter2" } })], { url: "http://b.example/" });
    expect(decision.reason).toEqual(expect.stringMatching(/^differed in url; cleared basic_auth_pass, which/));
  });
});

describe("a monitor with the marker and no tag", () => {
  it("is tagged and then edited, as only an edit starts one whose add failed halfway", () => {
    expect(outline(plan([untagged(1), monitor(2)]))).toEqual(["adopt", "adopt 1", "update 1"]);
  });

  it("is only tagged if it is a later copy", () => {
    expect(outline(plan([monitor(1), untagged(2)]))).toEqual(["adopt", "adopt 2"]);
  });

  it("is adopted if it has the name that its marker was written for, or the spec's", () => {
    expect(plan([untagged(1)], { name: "shop" }).decision.action).toBe("adopt");
    expect(plan([untagged(1, { edited: { name: "shop" } })], { name: "shop" }).decision.action).toBe("adopt");
  });

  it("is left alone if it has any other name, as it is someone's clone", () => {
    expect(outline(plan([untagged(1, { edited: { name: "Clone of web" } })]))).toEqual(["create", "create new"]);
  });

  it("is tagged even when the spec cannot be used", () => {
    const fault = new ObjectFault("SecretUnavailable", "no Secret");
    expect(planSync(objectOf(SPEC), fault, situation([untagged(1)]))).toMatchObject({
      decision: { owner: "my/web", id: 1, action: "fail", reason: "no Secret", fault: "SecretUnavailable" },
      writes: [{ kind: "adopt", id: 1 }],
    });
  });

  it("is reported as skipped if it has no object, in the run's namespaces only", () => {
    const monitors = ["my/web", "my/gone", "their/gone"].map((owner, at) => untagged(at + 1, { owner }));
    const index = indexMonitors([...monitors, monitor(4, { owner: "my/orphan" })], "t");
    const skipped = (namespaces) =>
      planStrays(index, [objectOf(SPEC)], namespaces, []).flatMap(({ decision }) =>
        decision.action === "skip" ? decision.id : [],
      );
    expect(skipped(undefined)).toEqual([2, 3]);
    expect(skipped(["my"])).toEqual([2]);
  });
});

describe("an object fails, and nothing is written,", () => {
  const fails = (fault, reason) => ({
    decision: { action: "fail", fault, reason: expect.stringContaining(reason) },
    writes: [],
  });

  it("if one of its monitors has a second owner", () => {
    const monitors = [monitor(1), monitor(2, { tags: ["my/web", "their/web"] }), untagged(3)];
    expect(plan(monitors, { interval: 5 })).toMatchObject(fails("OwnerConflict", "monitor 2 has a second t tag"));
  });

  it("if it sets a field that this Kuma lacks", () => {
    expect(plan([monitor(1)], { conditions: [] })).toMatchObject(fails("InvalidSpec", "no such field"));
  });
});

describe("a group", () => {
  const under = (owner, options = {}) => {
    const groups = groupsOf(indexMonitors([monitor(1, { owner, edited: { type: "group" }, ...options })], "t"));
    return () => checkParent(groups, 1, "my/web");
  };

  it("of another namespace is not open", () => {
    expect(under("their/all")).toThrow("another namespace");
    expect(under("my/all")).not.toThrow();
  });

  it("is not its own parent, even by the marker alone", () => {
    expect(under("my/web", { tags: [] })).toThrow("its own group");
  });

  it("is synced before its children, and a loop of groups loses none", () => {
    const specs = fc.array(fc.record({ type: fc.constantFrom("group", "http"), group: fc.nat(6).map(String) }), {
      maxLength: 6,
    });
    const property = fc.property(specs, (all) => {
      const objects = all.map((spec, at) => objectOf({ ...spec, name: String(at) }));
      const ordered = parentsFirst(objects);
      expect([ordered.length, new Set(ordered)]).toEqual([objects.length, new Set(objects)]);
      const parentOf = (object) =>
        objects[object.spec.group]?.spec.type === "group" ? objects[object.spec.group] : undefined;
      const hasRoot = (object, left = 7) => !object || (left > 0 && hasRoot(parentOf(object), left - 1));
      for (const object of objects.filter((it) => hasRoot(it))) {
        expect(ordered.indexOf(parentOf(object))).toBeLessThan(ordered.indexOf(object));
      }
    });
    fc.assert(property, { seed: 1, numRuns: 300 });
  });
});

it("never writes to a monitor that is not the object's alone, nor creates one beside its own", () => {
  const owner = fc.constantFrom("my/web", "my/api", "their/web");
  const edited = fc.record({ name: fc.constantFrom("web", "clone"), url: fc.constantFrom(SPEC.url, "http://b/") });
  const kuma = fc.array(fc.record({ owner, tags: fc.uniqueArray(owner, { maxLength: 2 }), edited }), { maxLength: 4 });
  const seen = new Set();
  const property = fc.property(kuma, (all) => {
    for (const { kind, id } of plan(all.map((options, at) => monitor(at + 1, options))).writes) {
      seen.add(kind);
      const target = all[id - 1];
      if (kind === "create") expect(all.flatMap(({ tags }) => tags)).not.toContain("my/web");
      else if (target.tags.length > 0) expect([kind, ...target.tags]).toEqual(["update", "my/web"]);
      else expect(target).toMatchObject({ owner: "my/web", edited: { name: "web", url: SPEC.url } });
    }
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
  expect(seen).toEqual(new Set(["create", "adopt", "update"]));
});
