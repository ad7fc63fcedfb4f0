import { expect, it } from "vitest";
import { parsePages } from "../../../lib/sources/list.ts";
import { excerptOf } from "../../../lib/sources/lists/excerpt.ts";

const ports = [3001, 3002, 3003];
const item = (port) => ({ host: "192.0.2.1", port, username: `u${port}`, password: "p" });
const row = (port) => `p;192.0.2.1;${port};u${port}`;
const LISTS = {
  "lines under headings": ["HTTP (1)\n192.0.2.1:3001\n\nSOCKS5 (2)\n192.0.2.1:3002:u:p\r\n# a note\n192.0.2.1:3003"],
  "a table with a title": [`Order 4821\npassword;host;port;user\n${ports.map(row).join("\n")}\n`],
  "JSON by scheme": [JSON.stringify({ http: [item(3001)], socks5: [item(3002), item(3003)] })],
  "JSON lines": [ports.map((port) => JSON.stringify(item(port))).join("\n")],
  "pages of JSON": [[3001, 3002], [3003]].map((some) => JSON.stringify({ results: some.map(item) })),
  "pages of lines": ["192.0.2.1:3001\n", "192.0.2.1:3002\n192.0.2.1:3003\n"],
};
const proxiesIn = (pages) => parsePages(pages, "list", {}).proxies;
const withoutLine = (proxy) => ({ ...proxy, line: 0 });

it.each(Object.entries(LISTS))("an excerpt of %s gives the chosen proxy as the whole list does", (_, pages) => {
  const all = proxiesIn(pages);
  expect(all).toHaveLength(3);
  for (const proxy of all) {
    const byLine = (line) => line === proxy.line;
    const byText = (_, written) => written().includes(String(proxy.endpoint.port));
    for (const isChosen of [byLine, byText])
      expect(proxiesIn(excerptOf(pages, isChosen)).map(withoutLine)).toEqual([withoutLine(proxy)]);
  }
});
