import { hash } from "node:crypto";

/** The first hex digits of a SHA-256. Stored keys are made of these, so the function must never change. */
export function shortHash(text: string, digits: number): string {
  return hash("sha256", text).slice(0, digits);
}
