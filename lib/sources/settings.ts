import * as z from "zod";
import { DAY } from "../clock.ts";
import { headers } from "../headers.ts";
import { healthCheck } from "../proxies/check.ts";
import { SCHEMES } from "../proxies/endpoint.ts";
import { BUILT_IN_LABELS } from "../proxies/labels.ts";
import { selector } from "../proxies/selector.ts";
import { duration, httpUrl } from "../schemas.ts";
import { secret } from "../secret.ts";
import { backconnect, backconnectFaults } from "./backconnect.ts";
import { MAX_LABEL_LENGTH } from "./lists/limits.ts";
import { isLoginColumn, ownFields } from "./lists/own-fields.ts";

const MAX_SOURCES = 100;
const MAX_LABELS = 16;
const SECRET_FORMS = "{ env: NAME }, { file: PATH } or { ssm: /name }";
const PRICE_FORM = "write a number with no currency, as in 4 or 0.35";
const BUDGET_FORM = "write a number of gigabytes above zero, as in 200";
const SECRET_HEADER = /authorization|cookie|token|secret|api-?key/i;

const textOrSecret = z.union([z.string().min(1), secret], `write text, ${SECRET_FORMS}`);

const labelText = z
  .string()
  .max(MAX_LABEL_LENGTH, `write at most ${MAX_LABEL_LENGTH} characters`)
  .regex(/^\P{Cc}*$/u, "it holds a control character");

/** Keys are checked here, because zod would give no cause for a record's key. */
function keyFault(key: string): string | undefined {
  if (BUILT_IN_LABELS.some((name) => name === key)) return "every proxy has this label already. Choose another name";
  const isValid = key !== "" && labelText.safeParse(key).success;
  return isValid ? undefined : `a label's name is 1 to ${MAX_LABEL_LENGTH} printable characters`;
}

const source = z.strictObject({
  name: z.string().regex(/^[a-z\d][\w.-]{0,62}$/i, "a source's name is up to 63 letters, digits, ., _ and -"),
  file: z
    .string()
    .min(1)
    .refine((file) => !/^https?:\/\//i.test(file), "this is a URL. Write url: in place of file:")
    .optional(),
  url: z.union([httpUrl, secret], `write an http:// or https:// URL, ${SECRET_FORMS}`).optional(),
  cluster: z
    .preprocess(
      (value) => value ?? {},
      z.strictObject({
        // The API server is sent the text.
        selector: z
          .string()
          .superRefine((text, context) =>
            selector.safeParse(text).error?.issues.forEach(({ message }) => context.addIssue(message)),
          )
          .optional(),
      }),
    )
    .optional(),
  backconnect: backconnect.optional(),
  pricePerGb: z.number(PRICE_FORM).min(0, PRICE_FORM).optional(),
  monthlyGb: z.number(BUDGET_FORM).positive(BUDGET_FORM).optional(),
  headers: headers.optional(),
  refresh: duration.refine((millis) => millis <= 30 * DAY, "write at most 30d").optional(),
  scheme: z.enum(SCHEMES).optional(),
  credentials: z.strictObject({ username: textOrSecret, password: secret.optional() }).optional(),
  labels: z.record(z.string(), labelText).optional(),
  labelColumns: z.array(z.string()).optional(),
  fields: ownFields.optional(),
  healthCheck: healthCheck.default({}),
});

/** One entry of `proxies.sources`. It has exactly one of `file`, `url`, `cluster` and `backconnect`. */
export type SourceSettings = z.infer<typeof source>;

type Fault = [path: (string | number)[], message: string | false | undefined];

function faultsOf(settings: SourceSettings): Fault[] {
  const { file, url, cluster, backconnect: vendor, labels = {}, labelColumns = [] } = settings;
  const options = Object.keys(vendor?.options ?? {});
  const login = typeof url === "string" && URL.canParse(url) ? new URL(url) : undefined;
  const unused = (keys: (keyof SourceSettings)[], message: string): Fault[] =>
    keys.map((key) => [[key], settings[key] !== undefined && message]);
  return [
    [[], [file, url, cluster, vendor].filter(Boolean).length !== 1 && "give one of file, url, cluster and backconnect"],
    ...(vendor ? unused(["scheme", "labelColumns", "fields"], "this is for a list") : []),
    ...(vendor ? backconnectFaults(vendor, settings.credentials) : []).map(([path, message]): Fault => [
      ["backconnect", ...path],
      message,
    ]),
    ...options.map((key): Fault => [["backconnect", "options", key], keyFault(key)]),
    [["url"], !!(login?.username || login?.password) && `a URL with a login is a secret. Write ${SECRET_FORMS}`],
    ...(url ? [] : unused(["headers", "refresh"], "this is only for a url")),
    // A default login would be sent to whatever host the creator of an object chose.
    ...(cluster
      ? unused(["scheme", "credentials", "labelColumns", "fields"], "this is for a list. An object has its own")
      : []),
    ...Object.entries(settings.headers ?? {}).map(([name, value]): Fault => [
      ["headers", name],
      typeof value === "string" && SECRET_HEADER.test(name) && `this is a secret. Write ${SECRET_FORMS}`,
    ]),
    ...Object.keys(labels).map((key): Fault => [["labels", key], keyFault(key)]),
    ...labelColumns.map((key, at): Fault => [
      ["labelColumns", at],
      isLoginColumn(key, settings.fields) ? "this is part of a login" : keyFault(key),
    ]),
    [
      [],
      Object.keys(labels).length + labelColumns.length + options.length > MAX_LABELS &&
        `give at most ${MAX_LABELS} labels and label columns`,
    ],
  ];
}

export const sourcesSetting = z
  .array(
    source.superRefine((settings, context) => {
      for (const [path, message] of faultsOf(settings))
        if (message) context.addIssue({ code: "custom", path, message });
    }),
  )
  .min(1, "name a source, or leave the key out")
  .max(MAX_SOURCES, `give at most ${MAX_SOURCES} sources`);
