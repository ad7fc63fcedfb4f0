import { DynamoDBClient, GetItemCommand } from "@aws-sdk/client-dynamodb";
import { afterAll, beforeAll, expect, it, vi } from "vitest";
import * as z from "zod";
import { systemClock } from "../../../lib/clock.ts";
import { changeDocument, readDocument } from "../../../lib/store/documents.ts";
import { openDynamoDb } from "../../../lib/store/dynamodb.ts";
import { awsClientOptions, type Dynalite, startDynalite } from "../../support/dynamo.ts";
import { storeContract } from "../../support/store-contract.ts";

vi.stubEnv("AWS_EC2_METADATA_DISABLED", "true");

let dynalite: Dynalite;
beforeAll(async () => {
  dynalite = await startDynalite();
});
afterAll(() => dynalite.stop());

const key = { partition: "job#p", name: "n" };
const content = { format: 1, body: Buffer.from("x") };

storeContract("DynamoDB", async (clock) => openDynamoDb(dynalite.client, await dynalite.createTable(), clock));

it("knows its own write when the reply is lost and the SDK sends it again", async () => {
  const client = new DynamoDBClient(awsClientOptions(dynalite.endpoint));
  let replies = 0;
  client.middlewareStack.add(
    (next) => async (request) => {
      const reply = await next(request);
      if (replies++ % 2 === 0) throw Object.assign(new Error("reset"), { code: "ECONNRESET" });
      return reply;
    },
    { step: "deserialize" },
  );
  const store = openDynamoDb(client, await dynalite.createTable(), systemClock);
  const created = await store.put(key, content, undefined);
  const updated = await store.put(key, content, created);
  expect([created, updated]).toEqual([expect.any(String), expect.any(String)]);
  expect(await store.delete(key, updated)).toBe(true);
  expect(replies).toBe(6);
  store.close();
});

it("applies a change once when its reply is lost and others write before the SDK sends it again", async () => {
  const table = await dynalite.createTable();
  const client = new DynamoDBClient(awsClientOptions(dynalite.endpoint));
  const [store, other] = [client, dynalite.client].map((it) => openDynamoDb(it, table, systemClock));
  const type = { format: 1, schema: z.array(z.string()) };
  const add = (to, word) => changeDocument(to, type, key, ({ value = [] }) => ({ value: [...value, word] }));
  let meanwhile = [];
  client.middlewareStack.add(
    (next, { commandName }) =>
      async (request) => {
        if (commandName !== "PutItemCommand" || meanwhile.length === 0) return next(request);
        const [first, ...rest] = meanwhile.splice(0);
        if (first === "applied") await next(request);
        for (const word of rest) await add(other, word);
        throw Object.assign(new Error("reset"), { code: "ECONNRESET" });
      },
    { step: "deserialize" },
  );
  for (const [word, ...then] of [
    ["created", "applied", "a"],
    ["updated", "applied", "b", "c"],
    ["overtaken", "dropped", "d"],
  ]) {
    meanwhile = then;
    await add(store, word);
  }
  expect((await readDocument(other, type, key)).value).toEqual(["created", "a", "updated", "b", "c", "d", "overtaken"]);
  store.close();
});

it("gives TTL its time in seconds, never before the item has expired", async () => {
  const TableName = await dynalite.createTable();
  const store = openDynamoDb(dynalite.client, TableName, systemClock);
  await store.put(key, { ...content, expiresAt: 4_000_000_000_001 }, undefined);
  const { Item } = await dynalite.client.send(
    new GetItemCommand({ TableName, Key: { pk: { S: "job#p" }, sk: { S: "n" } } }),
  );
  expect(Item.ttl).toEqual({ N: "4000000001" });
});

it("names a missing table, and never reads it as empty", async () => {
  const store = openDynamoDb(dynalite.client, "no-such-table", systemClock);
  await expect(store.list("job#p", "")).rejects.toThrow(/DynamoDB table no-such-table: .*not found/);
});
