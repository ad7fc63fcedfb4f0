import getStream, { MaxBufferError } from "get-stream";
import { Hono } from "hono";
import { secureHeaders } from "hono/secure-headers";
import { storedMetrics } from "../functions/publish-gauges/job.ts";
import { messageOf } from "../lib/errors.ts";
import type { Host } from "../lib/runtime/job.ts";
import { listBindings } from "../lib/state/sessions.ts";
import { carriesToken, isOurHost, type TokenReader } from "./access.ts";
import { BANS_PATH, MAX_REPORT_LENGTH, takeBan } from "./api/bans.ts";
import { PROXIES_PATH, proxiesRoute } from "./api/proxies.ts";
import { cached } from "./cache.ts";
import { type Called, callerFinder, OWNER } from "./callers.ts";
import { dashboardRoutes, TYPED_HEADER } from "./dashboard/routes.ts";
import { sharedHistory } from "./history.ts";
import { ServedPool } from "./served-pool.ts";

const SELF = ["'self'"];
const NONE = ["'none'"];
const HEADERS = secureHeaders({
  contentSecurityPolicy: {
    defaultSrc: NONE,
    scriptSrc: SELF,
    styleSrc: SELF,
    imgSrc: SELF,
    connectSrc: SELF,
    formAction: SELF,
    baseUri: NONE,
    frameAncestors: NONE,
  },
  // Whether the host is HTTPS-only is for whatever ends TLS in front of us to say.
  strictTransportSecurity: false,
});

export function routes(
  host: Host,
  readToken: TokenReader | undefined,
  pool = new ServedPool(host),
  warn: (message: string) => void = console.error,
): Hono<Called> {
  const { clock, config, store } = host;
  const history = sharedHistory(host, pool);
  const metrics = cached(clock, () => storedMetrics(store, clock, config));
  const app = new Hono<Called>().use(HEADERS);
  const findClient = callerFinder(host, warn);

  // A kubelet or a load balancer has no token, and these tell it nothing of the proxies.
  app.get("/healthz", (c) => c.text("ok\n"));
  app.get("/readyz", async (c) => {
    const cause = await pool.whyNotReady();
    return c.text(`${cause ?? "ok"}\n`, cause ? 503 : 200);
  });

  app.use(async (c, next) => {
    c.header("Cache-Control", "no-store");
    if (!isOurHost(c.req.header("Host"), config.serve?.hostNames ?? [])) {
      return c.text("This host name is not known here. Add it to serve.hostNames.\n", 403);
    }
    const token = await readToken?.().catch(() => null);
    // The cause would tell a stranger where the token is kept.
    if (token === null) return c.text("serve.token cannot be read, or is not fit to be one. Run rounds doctor.\n", 503);
    const authorization = c.req.header("Authorization");
    // A client whose token is also the server's own must still be bound.
    const client = await findClient?.(authorization);
    if (client && ![PROXIES_PATH, BANS_PATH].includes(c.req.path)) {
      return c.text(`A client's token opens only ${PROXIES_PATH} and ${BANS_PATH}. The rest needs serve.token.\n`, 403);
    }
    c.set("caller", client ?? OWNER);
    if (!client && (token === undefined ? findClient : !carriesToken(authorization, token))) {
      // A browser would hold the page's own request back to ask, and the page could not say why it stands still.
      if (c.req.header(TYPED_HEADER) === undefined) c.header("WWW-Authenticate", 'Basic realm="kube-rounds"');
      return c.text("Give the token as a bearer token, or as the password of any user.\n", 401);
    }
    const methods = c.req.path === BANS_PATH ? ["POST"] : ["GET", "HEAD"];
    const Allow = methods.join(", ");
    if (!methods.includes(c.req.method)) return c.text(`This takes only ${Allow}.\n`, 405, { Allow });
    return next();
  });

  app.route("/", dashboardRoutes(host, pool, history));

  app.get("/metrics", async (c) =>
    c.body(await metrics(), 200, { "Content-Type": "text/plain; version=0.0.4; charset=utf-8" }),
  );

  app.get(PROXIES_PATH, proxiesRoute(host, pool, history));
  app.post(BANS_PATH, async (c) => {
    const body = await getStream(c.req.raw.body ?? new Blob([]).stream(), { maxBuffer: MAX_REPORT_LENGTH });
    const report = { body, origin: c.req.header("Origin"), contentType: c.req.header("Content-Type") };
    const { status, json, headers } = await takeBan(report, {
      host,
      pool,
      caller: c.var.caller,
      missingToken: readToken || findClient ? undefined : "serve.token",
      bindingsOf: async (session) => (await listBindings(host.store, session)).values(),
    });
    return c.json(json, status, headers);
  });

  // Never an empty list: a crawler would take that for a dead fleet.
  return app.onError((error, c) =>
    error instanceof MaxBufferError
      ? c.json({ errors: [`the body has more than ${MAX_REPORT_LENGTH} characters.`] }, 413)
      : c.json({ errors: [messageOf(error)] }, 503),
  );
}
