import ipaddr from "ipaddr.js";
import * as z from "zod";
import { secret } from "../../secret.ts";

export const DEFAULT_ADDRESS = "127.0.0.1";
export const DEFAULT_PORT = 8080;

const PORT_FORM = "write a port from 1 to 65535, or 0 for any free one";

/** A number in quotes gets the general message, which names them. */
export const listenPort = z
  .int({ error: ({ input }) => (typeof input === "string" ? undefined : PORT_FORM) })
  .min(0, PORT_FORM)
  .max(65_535, PORT_FORM);

export const listenPortText = z.string().regex(/^\d+$/, PORT_FORM).transform(Number).pipe(listenPort);

/** No names: whether one is loopback could change after it was checked. */
export const listenAddress = z
  .string()
  .refine(
    (text) => ipaddr.IPv4.isValidFourPartDecimal(text) || ipaddr.IPv6.isValid(text),
    "write an IP address, as in 127.0.0.1 or 0.0.0.0",
  );

export const serve = z
  .strictObject({
    address: listenAddress.optional(),
    port: listenPort.optional(),
    token: secret.optional(),
    hostNames: z.array(z.hostname("write a host name, without a scheme or a port").toLowerCase()).optional(),
    shareCredentials: z.boolean().optional(),
  })
  .refine(({ shareCredentials, token }) => !shareCredentials || token, {
    path: ["shareCredentials"],
    error: "anyone who can connect would get the proxies' passwords. Set serve.token too",
  });
