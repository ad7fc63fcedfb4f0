// The gateway's own routes, which share its port.
import { BANS_PATH, MAX_REPORT_LENGTH, takeBan } from "../api/bans.ts";
import type { Client } from "./client.ts";
import type { Door } from "./door.ts";
import type { Members } from "./members.ts";
import type { Request } from "../../lib/http-message.ts";
import { ownReply } from "./refusal.ts";
import type { Sessions } from "./sessions.ts";

const TEXT = { "Content-Type": "text/plain; version=0.0.4; charset=utf-8" };
const UNKNOWN = `This is a forward proxy. Its own routes are /healthz, /readyz, /metrics and POST ${BANS_PATH}.\n`;

interface Parts {
  readonly pool: Members;
  readonly sessions: Sessions;
  readonly door: Door;
  readonly metrics: () => Promise<string>;
  readonly stopping: AbortSignal;
}

type Page = readonly [status: number, body: string, headers?: Record<string, string>];

export function ownPages(parts: Parts): (request: Request, client: Client) => Promise<void> {
  const { pool, sessions, door, stopping } = parts;

  async function pageOf({ method, url, headers }: Request, body: string): Promise<Page> {
    const [path] = url.split("?", 1);
    if (path === "/healthz") return [200, "ok\n"];
    if (path === "/readyz") {
      if (stopping.aborted) return [503, "stopping\n"];
      // Were every gateway to turn unready with the pool, clients would lose the answer that says why.
      return pool.hasHadProxies ? [200, "ok\n"] : [503, "waiting for the first healthy proxy\n"];
    }
    if (path !== "/metrics" && !(path === BANS_PATH && method === "POST")) return [404, UNKNOWN];
    const caller = await door.callerOf(headers.authorization);
    // The metrics name every client's sites.
    if (!caller || (path === "/metrics" && caller.name !== undefined)) {
      return [401, "Give the token as a bearer token.\n", { ...TEXT, "WWW-Authenticate": 'Basic realm="kube-rounds"' }];
    }
    if (path === "/metrics") return [200, await parts.metrics()];

    const report = { body, origin: headers.origin, contentType: headers["content-type"] };
    const answer = await takeBan(report, {
      host: pool.host,
      pool,
      caller,
      missingToken: door.isOpen ? "gateway.token" : undefined,
      bindingsOf: (session) => sessions.named(session),
    });
    return [answer.status, JSON.stringify(answer.json), { "Content-Type": "application/json", ...answer.headers }];
  }

  return async (request, client) => {
    const [status, body, headers = TEXT] = await pageOf(request, await client.wholeBody(MAX_REPORT_LENGTH));
    client.answer(ownReply(status, headers, body));
  };
}
