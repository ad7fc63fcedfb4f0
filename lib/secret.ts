import { resolve } from "node:path";
import * as z from "zod";
import { clientSettings } from "./aws.ts";
import { messageOf, UsageError } from "./errors.ts";
import { MEBIBYTE, readTextFile } from "./text.ts";

/** Errors repeat these names, so what cannot be one is refused here: it may be the secret itself. */
const variableName = z.string().regex(/^[a-z_][\w.-]*$/i, "write the variable's name, not its value, and no $");
const parameterName = z.string().regex(/^(?!.*\/\/)[\w./:-]+$/, "write the parameter's name, not its value");

const parsed = new WeakSet<object>();

const forms = z.union(
  [
    z.strictObject({ env: variableName }),
    z.strictObject({ ssm: parameterName }),
    z.strictObject({ file: z.string().min(1) }),
  ],
  "a secret is not written here. Write { env: NAME }, { file: PATH } or { ssm: /name }",
);
export type Secret = z.infer<typeof forms>;

export const secret = forms.overwrite((value) => {
  if (typeof value === "object" && value) parsed.add(value);
  return value;
});

/** Whether a value of the config is a secret, and not something that looks like one, as `labels: { env: prod }` does. */
export function isSecret(value: unknown): value is Secret {
  return typeof value === "object" && value !== null && parsed.has(value);
}

/** Long enough to spare SSM a call for every run, short enough for a rotated secret to arrive soon. */
const SSM_CACHE_SECONDS = 240;
/** As much as a Kubernetes Secret holds. */
const MAX_FILE_BYTES = MEBIBYTE;
/** Editors add one to a file, and `put-parameter --value file://…` keeps it. */
const LAST_LINE_BREAK = /\r?\n$/;

let ssm: Promise<(name: string) => Promise<string | undefined>> | undefined;

export async function readSecret(
  reference: Secret,
  { directory, aws }: { readonly directory: string; readonly aws?: { readonly region?: string } },
): Promise<string> {
  if ("file" in reference) return readSecretFile(resolve(directory, reference.file));
  if ("env" in reference) {
    const value = process.env[reference.env];
    if (!value) throw new UsageError(`the environment variable ${reference.env}, which the config names, is not set.`);
    return value;
  }
  ssm ??= import("@aws-lambda-powertools/parameters/ssm").then(({ SSMProvider }) => {
    const provider = new SSMProvider({ clientConfig: clientSettings(aws?.region) });
    return (name) => provider.get(name, { decrypt: true, maxAge: SSM_CACHE_SECONDS });
  });
  try {
    const value = (await (await ssm)(reference.ssm))?.replace(LAST_LINE_BREAK, "");
    if (!value) throw new Error("it is empty");
    return value;
  } catch (error) {
    const missing = error instanceof Error && error.cause instanceof Error && error.cause.name === "ParameterNotFound";
    throw new Error(`SSM parameter ${reference.ssm}: ${missing ? "not found" : messageOf(error)}`, { cause: error });
  }
}

/** Never cached: kubelet replaces a mounted Secret in place. */
async function readSecretFile(path: string): Promise<string> {
  const value = (await readTextFile(path, MAX_FILE_BYTES)).replace(LAST_LINE_BREAK, "");
  if (!value) throw new UsageError(`${path}, which the config names as a secret, is empty.`);
  return value;
}
