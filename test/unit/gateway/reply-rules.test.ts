import { expect, it, vi } from "vitest";
import { IdleLinks } from "../../../server/gateway/idle-links.ts";
import { parseReply } from "../../../lib/http-message.ts";
import { doubtOf, ownRefusal } from "../../../server/gateway/reply-rules.ts";

const reply = (head: string | number) => parseReply(`HTTP/1.1 ${head}`, "GET");

it("places a refusal at the proxy only if it holds for every site", () => {
  const heads = [407, "401 No\r\nServer: tinyproxy/1", 402, "403 No\r\nProxy-Status: a; error=http_request_denied"];
  const faults = heads.map((head) => ownRefusal(reply(head), "GET", undefined));
  expect(faults.map(({ reason, status, place }) => [reason, status, place])).toEqual([
    ["AuthFailed", 407, "proxy"],
    ["AuthFailed", 401, "proxy"],
    ["UnexpectedStatus", 402, undefined],
    ["UnexpectedStatus", 403, undefined],
  ]);
});

it("doubts a reply that may be the upstream's refusal or the site's ban", () => {
  const all = Array.from({ length: 400 }, (_, index) => 200 + index);
  expect([true, false].map((isRelay) => all.filter((status) => doubtOf(reply(status), isRelay)))).toEqual([
    [402, 403, 429, 502, 503, 504],
    [403, 429],
  ]);
});

it("keeps only so many idle links, and hands out none whose time is up though its timer is late", () => {
  const now = vi.spyOn(performance, "now").mockReturnValue(0);
  const [idle, close] = [new IdleLinks(), vi.fn()];
  for (let key = 0; key < 300; key++)
    idle.add(String(key), { connection: { close }, socket: { writable: true } }, 1000);
  expect([close.mock.calls.length, !!idle.take("0"), !!idle.take("0")]).toEqual([44, true, false]);
  now.mockReturnValue(1000);
  expect(idle.take("1")).toBeUndefined();
  idle.clear();
  now.mockRestore();
});
