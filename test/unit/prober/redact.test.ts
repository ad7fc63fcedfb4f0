import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { formsOf, redactor, statedCause } from "../../../lib/prober/redact.ts";

const LOGIN = { username: "acme-country-de-apikeyabcdef", password: "correct horse" };

/** `headers` has names and values in turn. */
function reply(status: number, phrase: string, headers: string[] = []) {
  const fields = headers.flatMap((name, at) => (at % 2 ? [] : { key: name.toLowerCase(), value: headers[at + 1] }));
  return { status, phrase, fields };
}

describe("a proxy's own words", () => {
  it.each([
    ["Invalid country", "Invalid country"],
    ["Quota exceeded: 5123 of 5000 MB, id=7f3a", "Quota exceeded: … of … MB, …"],
    ["No user apikeyabcdef", "No user …"],
    ["Wrong password correct HORSE", "Wrong password …"],
    ["Bad key plantedtoken", "Bad key …"],
    ["\x1b[2J <b>Pay</b> now", "… now"],
    ["12345", ""],
    ["word ".repeat(500), `${"word ".repeat(11)}word…`],
  ])("%j become %j", (phrase, expected) => {
    expect(statedCause(reply(407, phrase), LOGIN, ["plantedtoken"])).toBe(expected);
  });

  it.each([
    [["X-Webshare-Error", "402", "X-Webshare-Reason", "bandwidthlimit"], "bandwidthlimit"],
    [["X-Error-Description", "Traffic limit reached"], "Traffic limit reached"],
    [["x-brd-err-code", "client_10000", "x-brd-err-msg", "No zone", "x-brd-error", "No zone"], "client_10000; No zone"],
    [["X-Squid-Error", "ERR_CONNECT_FAIL 111"], "ERR_CONNECT_FAIL"],
    [["Proxy-Status", "edge; next-hop=exit; error=destination_ip_prohibited"], "destination_ip_prohibited"],
    [["proxy-status", 'a, b;error="dns_error"; details="No host; try 192.0.2.7"'], "dns_error; No host; try …"],
    [["X-ErrMsg", "Out of credit", "Status-Message", "Top up"], "Out of credit; Top up"],
    [["X-Reason", "Gone: session_123 at exit-eu-west <b>now</b>"], "Gone: … at …"],
    [["X-Reason", "bad_horse or bad_plantedtoken"], "… or …"],
    [["X-Reason", "Payment Required", "Referrer-Policy", "origin", "X-Error-Id", "abcdef", "Server", "squid"], ""],
  ])("in the headers %j become %j", (rawHeaders, expected) => {
    expect(statedCause(reply(402, "", rawHeaders), LOGIN, ["plantedtoken"])).toBe(expected);
  });

  it("are short and printable, and never hold a form of the login", () => {
    const field = fc.oneof(
      fc.stringMatching(/^[a-zA-Z]{6,20}$/),
      fc.stringMatching(/^[a-z]{3,6}([ _-][a-z]{3,6}){1,3}$/),
      fc.stringMatching(/^[a-z]{4,6}_\d{1,5}$/),
      fc.string({ minLength: 6 }).filter((it) => it.trim().length > 5),
    );
    const around = fc.oneof(
      fc.constantFrom("", " ", "bad_", "_bad"),
      fc.string({ unit: "binary-ascii", maxLength: 12 }),
    );
    const spelling = fc.constantFrom(String, encodeURIComponent, (text: string) => text.toUpperCase());
    const login = fc.record({ username: field, password: field });
    const property = fc.property(login, fc.nat(2), spelling, around, around, (given, form, spell, before, after) => {
      const secret = spell(formsOf(given)[form]!);
      const text = before + secret + after;
      const rawHeaders = [
        "X-Reason",
        text,
        "X-Err-Code",
        text,
        "Proxy-Status",
        `a; error=${text}; details=${JSON.stringify(text)}`,
      ];
      const words = statedCause(reply(407, text, rawHeaders), given, []);
      expect(words).toMatch(/^[\w .,:;!'…-]{0,120}$/);
      expect(words).not.toContain(secret.trim());
    });
    fc.assert(property, { seed: 1, numRuns: 2000 });
  });
});

describe("a secret in a trace", () => {
  it("is hidden as it is, percent-encoded, and as a header's bytes are read", () => {
    const redact = redactor(["p@ss.é(", "ab"]);
    expect(redact("p@ss.é( P%40SS.%C3%A9( p@ss.Ã©( ab table")).toBe("*** *** *** *** table");
  });
});
