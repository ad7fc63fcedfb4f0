// The routes of `rounds serve` as a function behind a Function URL.
import { Hono } from "hono";
import { handle, type LambdaEvent } from "hono/aws-lambda";
import { compress } from "hono/compress";
import { getCookie, setCookie } from "hono/cookie";
import { html } from "hono/html";
import { parseConfig } from "../functions/jobs.ts";
import { SECOND, systemClock } from "../lib/clock.ts";
import { messageOf } from "../lib/errors.ts";
import type { Host } from "../lib/runtime/job.ts";
import { openSetup } from "../lib/runtime/middleware.ts";
import { carriesToken, openToken, type TokenReader } from "./access.ts";
import { routes } from "./routes.ts";

/** Lambda's limit is 6 MiB, headers included. */
const MAX_REPLY_BYTES = 6_000_000;
const TOO_LARGE = "the answer is over Lambda's 6 MB. Send Accept-Encoding: gzip, or ask with limit or selector.";
const NO_TOKEN = "serve.token cannot be read, or is not fit to be one. The function's log says why.\n";
const COOKIE = "rounds";
const LOGIN_HEADERS = {
  "Cache-Control": "no-store",
  "Content-Security-Policy": "default-src 'none'; form-action 'self'; frame-ancestors 'none'",
};

/** A read that was under way when Lambda froze the function must not answer a request long after. */
const MAX_IDLE_MILLIS = 20 * SECOND;

let host: Host | undefined;
let respond: ReturnType<typeof handle> | undefined;
let answeredAt = 0;

export async function handler(event: LambdaEvent): Promise<object> {
  try {
    if (!respond || systemClock.now() > answeredAt + MAX_IDLE_MILLIS) respond = await open();
  } catch (error) {
    console.error(messageOf(error));
    return { statusCode: 503, body: NO_TOKEN };
  }
  const reply = await respond(event);
  answeredAt = systemClock.now();
  if (Buffer.byteLength(JSON.stringify(reply)) <= MAX_REPLY_BYTES) return reply;
  const body = JSON.stringify({ errors: [TOO_LARGE] });
  return { statusCode: 400, headers: { "content-type": "application/json" }, body };
}

async function open(): Promise<ReturnType<typeof handle>> {
  const { signal } = new AbortController();
  host ??= { ...openSetup(parseConfig), clock: systemClock, signal, inLambda: true, scheduled: false };
  const token = host.config.serve?.token;
  if (!token) throw new Error("serve.token is not set, and the function answers nobody without it.");
  const readToken = await openToken(token, host);
  return handle(withLogin(routes(host, readToken), readToken));
}

/** A Function URL renames WWW-Authenticate, so a browser never asks for the token. This asks, and keeps it in a cookie. */
function withLogin(app: ReturnType<typeof routes>, readToken: TokenReader): Hono {
  return new Hono()
    .use(compress({ encoding: "gzip" }))
    .post("/", async (c) => {
      const token = new URLSearchParams(await c.req.text()).get("token")?.trim() ?? "";
      if (!carriesToken(`Bearer ${token}`, await readToken())) {
        return c.html(loginPage("That is not the token."), 401, LOGIN_HEADERS);
      }
      setCookie(c, COOKIE, token, { prefix: "host", httpOnly: true, sameSite: "Lax" });
      return c.redirect(`/${new URL(c.req.url).search}`, 303);
    })
    .all("*", async (c) => {
      const { method, path, raw } = c.req;
      // Lambda has matched the name to this function, and every request needs the token.
      raw.headers.set("Host", "localhost");
      // The cookie only reads, so no other site can make a browser write with it.
      const kept = method === "GET" && !raw.headers.has("Authorization") && getCookie(c, COOKIE, "host");
      if (kept && /^[!-~]+$/.test(kept)) raw.headers.set("Authorization", `Bearer ${kept}`);
      const response = await app.fetch(raw);
      const isBrowser = path === "/" && c.req.header("Accept")?.includes("text/html");
      return response.status === 401 && isBrowser ? c.html(loginPage(), 401, LOGIN_HEADERS) : response;
    });
}

function loginPage(problem = ""): ReturnType<typeof html> {
  return html`<!doctype html>
    <html lang="en">
      <meta name="viewport" content="width=device-width, initial-scale=1" />
      <title>kube-rounds</title>
      <h1>kube-rounds</h1>
      <form method="post">
        <label>Token <input name="token" type="password" required autofocus /></label>
        <button>Open the dashboard</button>
      </form>
      <p role="alert">${problem}</p>
    </html>`;
}
