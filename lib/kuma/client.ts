import { randomUUID } from "node:crypto";
import * as z from "zod";
import { listenForBeats } from "./beats.ts";
import type { Channel } from "./channel.ts";
import { type Kuma, KumaRefusedError, type Linkable, type LinkKind, type Tag } from "./kuma.ts";
import { logIn, type LoginOptions } from "./login.ts";
import {
  type Answer,
  answerSchema,
  causeOf,
  linkablesSchema,
  meansNoSuchMonitor,
  monitorListSchema,
  monitorSchema,
  pageListSchema,
  publicPageSchema,
} from "./wire.ts";

/** Kuma hangs up on a message over 1 MB, which would end the run for every other monitor. */
const MAX_REQUEST_BYTES = 990_000;

const idSchema = z.object({ id: z.int() });
const pageSchema = z.looseObject({ icon: z.string() });
const tagsSchema = z.array(z.object({ id: z.int(), name: z.string() }));

/** What Kuma sends unasked after a login. */
interface Heard extends Record<LinkKind, Promise<Linkable[]>> {
  readonly statusPage: Promise<string[]>;
  readonly beats: ReturnType<typeof listenForBeats>;
}

function listen(channel: Channel): Heard {
  const listed = (kind: LinkKind): Promise<Linkable[]> =>
    channel.first(`${kind}List`, (list) => linkablesSchema.safeParse(list).data);
  return {
    notification: listed("notification"),
    proxy: listed("proxy"),
    dockerHost: listed("dockerHost"),
    remoteBrowser: listed("remoteBrowser"),
    statusPage: channel.first("statusPageList", (list) => pageListSchema.safeParse(list).data),
    beats: listenForBeats(channel),
  };
}

export async function connectKuma(options: LoginOptions, signal: AbortSignal): Promise<Kuma> {
  const { channel, version, heard } = await logIn(options, listen, signal);
  let latestList: unknown;
  channel.on("monitorList", (list) => (latestList = list));
  const isV1 = version.startsWith("1.");

  function parse<T>(schema: z.ZodType<T>, value: unknown, what: string): T {
    const { success, data, error } = schema.safeParse(value);
    if (success) return data;
    const place = error.issues[0]?.path.join(".") || "the top";
    throw new Error(`Kuma at ${channel.address} sent a misshapen ${what} (at ${place})`);
  }

  async function ask(event: string, args: unknown[], onAnswer?: () => void): Promise<Answer> {
    if (Buffer.byteLength(JSON.stringify(args)) > MAX_REQUEST_BYTES)
      throw new KumaRefusedError("Kuma takes at most 1 MB a call");
    return parse(answerSchema, await channel.call(event, args, onAnswer), `answer to ${event}`);
  }

  function accepted(event: string, answer: Answer): Answer {
    if (answer.ok !== true) throw new KumaRefusedError(`Kuma refused ${event}: ${causeOf(answer)}`);
    return answer;
  }

  const request = async (event: string, ...args: unknown[]): Promise<Answer> => accepted(event, await ask(event, args));

  const tags = async (): Promise<z.infer<typeof tagsSchema>> =>
    parse(tagsSchema, (await request("getTags"))["tags"], "list of tags");

  const tagIds = new Map<string, number>();
  async function tagId({ name, color }: Tag): Promise<number> {
    const known = tagIds.get(name) ?? (await tags()).find((tag) => tag.name === name)?.id;
    const id = known ?? parse(idSchema, (await request("addTag", { name, color }))["tag"], "tag").id;
    tagIds.set(name, id);
    return id;
  }

  return {
    version,
    ...heard.beats,
    async list() {
      // Other clients cause lists too, and those can be stale. Only the one just before our answer is ours.
      let ours: unknown;
      latestList = undefined;
      accepted("getMonitorList", await ask("getMonitorList", [], () => (ours = latestList)));
      if (ours === undefined) throw new Error(`Kuma at ${channel.address} said ok but sent no monitor list`);
      return parse(monitorListSchema, ours, "monitor list");
    },
    async get(id) {
      const answer = await ask("getMonitor", [id]);
      if (meansNoSuchMonitor(answer)) return undefined;
      return parse(monitorSchema, accepted("getMonitor", answer)["monitor"], "monitor");
    },
    async add(fields) {
      // With an id, `add` overwrites that monitor. 2.x needs `conditions`, which 1.23 rejects.
      const monitor = { ...(!isV1 && { conditions: [] }), ...fields, id: undefined };
      return parse(z.int(), (await request("add", monitor))["monitorID"], "answer to add");
    },
    async edit(id, fields) {
      await request("editMonitor", { ...fields, id });
    },
    async setActive(id, active) {
      await request(active ? "resumeMonitor" : "pauseMonitor", id);
    },
    async tag(id, tag) {
      await request("addMonitorTag", await tagId(tag), id, tag.value);
    },
    async retag(id, tag, value) {
      await request("editMonitorTag", tag.id, id, value);
    },
    async untag(id, tag) {
      await request("deleteMonitorTag", tag.id, id, tag.value);
    },
    tagNames: async () => (await tags()).map(({ name }) => name),
    // A second argument takes a group's children along in 2.1, and silences the answer before that.
    async delete(id) {
      await request("deleteMonitor", id);
    },
    async linkables(kind) {
      return isV1 && kind === "remoteBrowser" ? [] : channel.within(`send its ${kind}List`, heard[kind]);
    },
    pages: () => channel.within("send its statusPageList", heard.statusPage),
    async sections(slug) {
      // Only the public route has them. Kuma caches its answer for 5 minutes, and a proxy in front may too.
      const path = `/api/status-page/${encodeURIComponent(slug)}?fresh=${randomUUID()}`;
      const { status, body } = await channel.fetch(path, { headers: { "x-apicache-bypass": "true" } });
      if (status !== 200) throw new KumaRefusedError(`Kuma answered ${status} to a read of the status page ${slug}`);
      return parse(publicPageSchema, body, "status page").publicGroupList;
    },
    async saveSections(slug, sections) {
      const config = parse(pageSchema, (await request("getStatusPage", slug))["config"], "status page");
      await request("saveStatusPage", slug, config, config.icon, sections);
    },
    close: () => channel.close(),
  };
}
