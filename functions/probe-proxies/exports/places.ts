import { chmod, readFile, stat } from "node:fs/promises";
import { resolve } from "node:path";
import { clientSettings } from "../../../lib/aws.ts";
import { SECOND } from "../../../lib/clock.ts";
import { shortHash } from "../../../lib/hash.ts";
import { replaceFile } from "../../../lib/replace-file.ts";
import { OWNER_ONLY } from "../../../lib/text.ts";
import type { Config } from "../../../lib/runtime/config/config.ts";
import type { PoolExport } from "./config.ts";

const UPLOAD_MILLIS = 12 * SECOND;

/** Where an export lies. */
interface Place {
  /** Compares what is there now. */
  holds(text: string): Promise<"same" | "other" | "nothing">;
  write(text: string): Promise<void>;
  close?(): void;
}

export async function openPlace({ to, credentials }: PoolExport, { directory, aws }: Config): Promise<Place> {
  const [, Bucket, Key] = /^s3:\/\/([^/]+)\/(.+)$/.exec(to) ?? [];
  return Bucket && Key ? openObject({ Bucket, Key }, aws?.region) : file(resolve(directory, to), credentials);
}

function file(path: string, isSecret: boolean): Place {
  return {
    async holds(text) {
      const found = await stat(path).catch(() => undefined);
      if (!found) return "nothing";
      if (!found.isFile()) throw new Error("it is not a file");
      if (found.size !== Buffer.byteLength(text) || (await readFile(path, "utf8")) !== text) return "other";
      if (isSecret && (found.mode & 0o777) !== OWNER_ONLY) await chmod(path, OWNER_ONLY);
      return "same";
    },
    write: (text) => replaceFile(path, text, isSecret ? OWNER_ONLY : undefined),
  };
}

/** The object carries its hash, since under a KMS key its ETag is none. */
async function openObject(object: { Bucket: string; Key: string }, region: string | undefined): Promise<Place> {
  const { HeadObjectCommand, PutObjectCommand, S3Client, S3ServiceException } = await import("./s3.ts");
  const client = new S3Client({ ...clientSettings(region), followRegionRedirects: true });
  // Not the run's signal: a run that has used up its time has still changed the pool.
  const options = { abortSignal: AbortSignal.timeout(UPLOAD_MILLIS), requestTimeout: UPLOAD_MILLIS };
  const hashOf = (text: string): string => shortHash(text, 64);
  return {
    async holds(text) {
      try {
        const { Metadata } = await client.send(new HeadObjectCommand(object), options);
        return Metadata?.sha256 === hashOf(text) ? "same" : "other";
      } catch (error) {
        // To a role that may not list the bucket, S3 answers 403 for a missing key.
        const status = error instanceof S3ServiceException ? error.$metadata.httpStatusCode : undefined;
        if (status === 404 || status === 403) return "nothing";
        throw error;
      }
    },
    async write(Body) {
      const about = { ContentType: "text/plain; charset=utf-8", Metadata: { sha256: hashOf(Body) } };
      await client.send(new PutObjectCommand({ ...object, ...about, Body }), options);
    },
    close: () => client.destroy(),
  };
}
