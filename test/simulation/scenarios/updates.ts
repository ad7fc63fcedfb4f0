import fc from "fast-check";
import { writeStatuses } from "../../../functions/write-status/run.ts";
import { checkUpdate } from "../../../functions/write-status/update.ts";
import { MINUTE } from "../../../lib/clock.ts";
import { API_VERSION, conditionOf, createCluster, NAMESPACE, requireOthersIntact } from "../fakes/kube.ts";
import { direct, fates, type Scenario, schedules, timelines } from "../script.ts";

const IN_ORDER = "updates to one object keep their order, and none undoes a newer one";
const RIGHT_OBJECT = "a re-created object never gets its predecessor's status";
const NONE_LOST = "in the end every sender's last update stands";

const PERIODS = 5;
const NAMES = ["a", "b"];

const name = fc.constantFrom(...NAMES);
const send = fc.record({ type: fc.constant("send"), name, sender: fc.constantFrom("One", "Two", "Three") });
const event = fc.oneof(
  { arbitrary: send, weight: 2 },
  fc.record({ type: fc.constantFrom("create", "delete", "other writer", "other writer"), name }),
);
const fate = fates(["kube get", "kube put", "kube discover"], event, 3 * MINUTE);

/** Status updates from a queue that hands out a message again until a run has reported it done. */
export const updates: Scenario = {
  name: "updates",
  histories: fc.record({
    backlog: fc.array(send, { maxLength: 5 }),
    runs: schedules(PERIODS, MINUTE, fate),
    events: timelines(event, PERIODS * MINUTE, 10),
  }),

  async play(world, { backlog, runs, events }) {
    /** Each carries its own index here as its observedGeneration, which its object has reached. */
    const sent = [];
    const queue = new Set();

    const cluster = createCluster(world, "Widget", (write) => {
      const { before, after, by } = write;
      const { type, observedGeneration: index } = JSON.parse(after.status.lastUpdate);
      const detail = `${by.name} applied update ${index} to ${after.metadata.name}`;
      requireOthersIntact(world, write, type);
      world.require(sent[index].metadata.uid === after.metadata.uid, RIGHT_OBJECT, detail);
      world.require(index >= (conditionOf(before, type)?.observedGeneration ?? 0), IN_ORDER, detail);
      const ownWrites = by.replies.filter(({ label }) => label === `kube put ${after.metadata.name}`);
      const isNext = ownWrites.every(({ result }) => JSON.parse(result.status.lastUpdate).observedGeneration < index);
      world.require(isNext, IN_ORDER, detail);
    });

    function happen({ type, name, sender }) {
      if (type === "create") cluster.create(name, {});
      if (type === "delete") cluster.remove(name);
      if (type === "other writer") cluster.setCondition(name, { type: `Other${sent.length}`, status: "True" });
      if (type !== "send" || !cluster.objects.has(name)) return;
      while (cluster.objects.get(name).metadata.generation < sent.length) cluster.edit(name, {});
      const condition = { type: sender, status: sent.length % 2 ? "True" : "False", observedGeneration: sent.length };
      const metadata = { name, namespace: NAMESPACE, uid: cluster.objects.get(name).metadata.uid };
      const status = { conditions: [condition], lastUpdate: JSON.stringify(condition) };
      sent.push({ apiVersion: API_VERSION, kind: "Widget", metadata, status });
      queue.add(sent.at(-1));
    }
    const director = direct(world, happen);

    const start = director.job("write", MINUTE, async (by) => {
      const batch = [...queue];
      const context = { ...by.runtime, kube: cluster.kubeFor(by), permissions: { defaultNamespace: NAMESPACE } };
      const results = await writeStatuses(
        context,
        batch.map((update) => checkUpdate(update, () => "a message")),
      );
      const held = new Set();
      for (const [index, { outcome, object }] of results.entries()) {
        world.reached.add(`an update that is ${outcome}`);
        world.require(outcome === "failed" || !held.has(object), IN_ORDER, `${by.name} went on with ${object}`);
        if (outcome === "failed") held.add(object);
        else queue.delete(batch[index]);
      }
    });

    for (const it of NAMES) cluster.create(it, {});
    for (const it of backlog) happen(it);
    director.schedule(runs, MINUTE, start);
    director.timeline(events);
    await director.calm(1, MINUTE, () => start());

    for (const [index, { metadata, status }] of sent.entries()) {
      const object = cluster.objects.get(metadata.name);
      const stands = conditionOf(object, status.conditions[0].type)?.observedGeneration >= index;
      world.require(stands || object?.metadata.uid !== metadata.uid, NONE_LOST, `update ${index} is not there`);
    }
  },
};
