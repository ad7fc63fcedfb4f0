import { decompress } from "../../lib/prober/decompress.ts";
import type { Credentials } from "../../lib/proxies/endpoint.ts";
import type { Reply } from "../../lib/http-message.ts";

/** An error page is searched in blocks. The first has room for the largest request, with every byte escaped. */
const BLOCK_BYTES = 512 * 1024;
/** Room for a login that lies across two blocks. */
const OVERLAP_BYTES = 16 * 1024;
/** Shorter text may be a word of an honest page. */
const MIN_TELLING_LENGTH = 12;
/** Of URLs, HTML and JSON, and the line breaks of wrapped text. */
const ESCAPE = /(?:%|\\x)([\da-f]{2})|(?:&#x|\\u)([\da-f]{1,4});?|&#(\d{1,5});|&([a-z]{2,6});|\\([^a-z\d])|\r?\n/gi;
const ENTITIES = new Map(Object.entries({ amp: "&", lt: "<", gt: ">", quot: '"', apos: "'", plus: "+", sol: "/" }));

/** Keeps the login that we sent to an upstream out of one reply: Squid's error pages quote the request. All text is Latin-1. */
export class LoginGuard {
  readonly #asSent: string;
  readonly #decoded: string;
  /** The end of what has been searched, and for an error page all that has not. */
  #kept = "";
  #isFirstBlock = true;

  constructor({ username, password }: Credentials) {
    const pair = Buffer.from(`${username}:${password}`);
    this.#asSent = pair.toString("base64").replace(/=+$/, "");
    this.#decoded = (password.length >= MIN_TELLING_LENGTH ? Buffer.from(password) : pair).toString("latin1");
  }

  /** As sent or decoded, and escaped up to twice. */
  finds(text: string): boolean {
    const once = unescaped(text);
    return [text, once, unescaped(once)].some((it) => it.includes(this.#asSent) || it.includes(this.#decoded));
  }

  /** Takes the next piece of the body. Gives what may go to the client by now, or nothing if the login is in it. */
  pass(reply: Reply, data: string, isLast: boolean): string | undefined | Promise<string | undefined> {
    if (isHeldBack(reply)) return this.#passErrorPage(reply, data, isLast);
    // Any other reply must flow as it comes, and may be gigabytes long.
    const text = this.#kept + data;
    this.#kept = text.slice(-this.#asSent.length);
    return this.#asSent.length >= MIN_TELLING_LENGTH && text.includes(this.#asSent) ? undefined : data;
  }

  async #passErrorPage({ headers }: Reply, data: string, isLast: boolean): Promise<string | undefined> {
    const block = (this.#kept += data);
    if (!isLast && block.length < BLOCK_BYTES) return "";
    if (this.finds(block)) return undefined;
    const encoding = this.#isFirstBlock && (headers["content-encoding"] ?? headers["transfer-encoding"]?.split(",")[0]);
    this.#isFirstBlock = false;
    if (encoding && encoding !== "chunked") {
      const page = await decompress(Buffer.from(block, "latin1"), encoding, 2 * BLOCK_BYTES);
      if (this.finds(page.toString("latin1"))) return undefined;
    }
    this.#kept = block.slice(-OVERLAP_BYTES);
    return isLast ? block : block.slice(0, -OVERLAP_BYTES);
  }
}

/** Whether a guard lets nothing of it go, not even its head, before a block has been searched. */
export function isHeldBack({ status }: Reply): boolean {
  return status >= 400;
}

function unescaped(text: string): string {
  return text.replace(ESCAPE, (all, byte?: string, hex?: string, decimal?: string, name?: string, sign?: string) => {
    if (byte) return String.fromCharCode(Number.parseInt(byte, 16));
    if (name) return ENTITIES.get(name) ?? all;
    const code = hex ? Number.parseInt(hex, 16) : Number(decimal);
    return code ? Buffer.from(String.fromCharCode(code)).toString("latin1") : (sign ?? "");
  });
}
