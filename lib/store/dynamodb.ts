import { randomBytes } from "node:crypto";
import {
  type AttributeValue,
  ConditionalCheckFailedException,
  DeleteItemCommand,
  DynamoDBClient,
  GetItemCommand,
  PutItemCommand,
  QueryCommand,
} from "@aws-sdk/client-dynamodb";
import { clientSettings } from "../aws.ts";
import { type Clock, SECOND } from "../clock.ts";
import { messageOf } from "../errors.ts";
import { boundsOf, checkSize, type Item, type Key, type Store } from "./store.ts";

type Attributes = Record<string, AttributeValue>;

const IS_ABSENT = "attribute_not_exists(pk)";
const HAS_EXPIRED = "expiresAt <= :now";
const IS_AS_READ = "version = :expected";
/** An item that something else wrote may have no version, and must still be replaceable. */
const NO_VERSION = "none";
const IS_UNVERSIONED = "attribute_not_exists(version)";
/** The SDK repeats a request whose reply was lost, and the repeat must know its own success. */
const IS_THIS_WRITE = "version = :version";
/**
 * A version is a write's own token, followed by those of the writes before it. So that repeat also knows its success
 * if others have written since, and its caller does not make the change a second time.
 */
const TOKEN_BYTES = 9;
/** Eight tokens, of 12 characters each. */
const MAX_VERSION_LENGTH = 96;

/** The SDK's own timeouts are for one try. This one covers the retries too. */
const CALL_TIMEOUT_MILLIS = 25 * SECOND;

export function connectDynamoDb(region: string | undefined): DynamoDBClient {
  return new DynamoDBClient(clientSettings(region));
}

export function openDynamoDb(client: DynamoDBClient, TableName: string, clock: Clock): Store {
  const isLive = (item: Item): boolean => item.expiresAt === undefined || item.expiresAt > clock.now();

  /** Gives nothing if a condition failed. */
  async function call<T>(
    send: (options: { abortSignal: AbortSignal }) => Promise<T>,
    onRefusal?: (refusal: ConditionalCheckFailedException) => void,
  ): Promise<T | undefined> {
    try {
      return await send({ abortSignal: AbortSignal.timeout(CALL_TIMEOUT_MILLIS) });
    } catch (error) {
      if (!(error instanceof ConditionalCheckFailedException)) {
        throw new Error(`DynamoDB table ${TableName}: ${messageOf(error)}`, { cause: error });
      }
      onRefusal?.(error);
      return undefined;
    }
  }

  async function get(key: Key): Promise<Item | undefined> {
    const command = new GetItemCommand({ TableName, Key: toKey(key), ConsistentRead: true });
    const found = (await call((options) => client.send(command, options)))?.Item;
    return found && [toItem(found)].find(isLive);
  }

  return {
    location: `dynamodb:${TableName}`,
    get,
    async list(partition, prefix, range = {}) {
      const { descending, limit } = range;
      const [first, last] = boundsOf(prefix, range);
      // DynamoDB refuses bounds that are the wrong way round.
      if (Buffer.compare(Buffer.from(first), Buffer.from(last)) > 0) return [];
      const items: Item[] = [];
      let next: Attributes | undefined;
      do {
        const command = new QueryCommand({
          TableName,
          ConsistentRead: true,
          // DynamoDB refuses an empty string in a key condition.
          KeyConditionExpression: `pk = :pk AND sk ${first ? "BETWEEN :first AND" : "<="} :last`,
          ExpressionAttributeValues: {
            ":pk": { S: partition },
            ":last": { S: last },
            ...(first && { ":first": { S: first } }),
          },
          ScanIndexForward: !descending,
          // Expired items count towards a page's limit, so further pages may be needed.
          Limit: limit && limit - items.length,
          ExclusiveStartKey: next,
        });
        const page = await call((options) => client.send(command, options));
        items.push(...(page?.Items ?? []).map(toItem).filter(isLive));
        next = page?.LastEvaluatedKey;
      } while (next && items.length !== limit);
      return items;
    },
    async put(key, content, expected) {
      checkSize(key, content);
      const token = randomBytes(TOKEN_BYTES).toString("base64url");
      const version = (token + (expected ?? "")).slice(0, MAX_VERSION_LENGTH);
      const { format, body, expiresAt } = content;
      const command = new PutItemCommand({
        TableName,
        Item: {
          ...toKey(key),
          version: { S: version },
          format: toNumber(format),
          body: { B: body },
          ...(expiresAt !== undefined && {
            expiresAt: toNumber(expiresAt),
            ttl: toNumber(Math.ceil(expiresAt / SECOND)),
          }),
        },
        ConditionExpression: [...(expected ? asRead(expected) : [IS_ABSENT, HAS_EXPIRED]), IS_THIS_WRITE].join(" OR "),
        ExpressionAttributeValues: {
          ":version": { S: version },
          ...(expected ? { ":expected": { S: expected } } : { ":now": toNumber(clock.now()) }),
        },
      });
      let tries = 1;
      const reply = await call(
        (options) => client.send(command, options),
        ({ $metadata }) => (tries = $metadata.attempts ?? 1),
      );
      const hasWon = reply || (tries > 1 && (await get(key))?.version.includes(token));
      return hasWon ? version : undefined;
    },
    async delete(key, expected) {
      const command = new DeleteItemCommand({
        TableName,
        Key: toKey(key),
        ConditionExpression: [...asRead(expected), IS_ABSENT, HAS_EXPIRED].join(" OR "),
        ExpressionAttributeValues: { ":expected": { S: expected }, ":now": toNumber(clock.now()) },
      });
      return (await call((options) => client.send(command, options))) !== undefined;
    },
    close: () => client.destroy(),
  };
}

function asRead(expected: string): string[] {
  return expected === NO_VERSION ? [IS_AS_READ, IS_UNVERSIONED] : [IS_AS_READ];
}

function toKey({ partition, name }: Key): Attributes {
  return { pk: { S: partition }, sk: { S: name } };
}

function toNumber(value: number): AttributeValue {
  return { N: String(value) };
}

/** An item that lacks an attribute still comes through, to be reported as a damaged document. */
function toItem({ pk, sk, version, format, body, expiresAt }: Attributes): Item {
  return {
    key: { partition: pk?.S ?? "", name: sk?.S ?? "" },
    version: version?.S ?? NO_VERSION,
    format: Number(format?.N),
    body: body?.B ?? new Uint8Array(),
    expiresAt: expiresAt && Number(expiresAt.N),
  };
}
