import { chmodSync, realpathSync, statSync } from "node:fs";
import { OWNER_ONLY } from "../text.ts";

/** Those of a state file and SQLite's two files beside it that are open to other users. */
export function exposedFiles(path: string): string[] {
  // Windows has no such modes, and reports every file as open to all.
  if (process.platform === "win32") return [];
  const real = realpathSync(path);
  return [real, `${real}-wal`, `${real}-shm`].filter((file) => {
    const found = statSync(file, { throwIfNoEntry: false });
    return found?.isFile() && (found.mode & 0o077) !== 0;
  });
}

/** Gives the files that stay exposed: another user's, or those on a file system that has no modes. */
export function makePrivate(path: string): string[] {
  for (const file of exposedFiles(path)) {
    try {
      chmodSync(file, OWNER_ONLY);
    } catch {
      // It is among those that are given back.
    }
  }
  return exposedFiles(path);
}

export function describeExposure(files: readonly string[]): string {
  return `other users have access to ${files.join(", ")}, and the mode cannot be changed. State can hold passwords.`;
}
