import { randomUUID } from "node:crypto";
import { chmod, chown, mkdir, realpath, rename, rm, stat, writeFile } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { OWNER_ONLY } from "./text.ts";

/** A reader sees the old text or the new, never a part. Without `mode`, the file keeps its own. A link is followed. */
export async function replaceFile(path: string, text: string, mode?: number): Promise<void> {
  const target = await realpath(path).catch(() => path);
  const old = await stat(target).catch(() => undefined);
  // A rename would put a file in the place of a device or a pipe.
  if (old && !old.isFile()) return writeFile(path, text);
  await mkdir(dirname(target), { recursive: true });
  // HAProxy loads every *.cfg of a folder, and Squid every match of a pattern.
  const draft = join(dirname(target), `.${basename(target)}.${randomUUID()}.tmp`);
  const wanted = mode ?? old?.mode;
  try {
    await writeFile(draft, text, { mode: wanted === undefined ? undefined : OWNER_ONLY, flag: "wx", flush: true });
    // Only root may give a file away.
    if (old) await chown(draft, old.uid, old.gid).catch(() => undefined);
    if (wanted !== undefined) await chmod(draft, wanted);
    await rename(draft, target);
  } finally {
    await rm(draft, { force: true });
  }
}
