import { X509Certificate } from "node:crypto";
import type { Socket } from "node:net";
import type { TLSSocket } from "node:tls";
import type { Reply } from "../http-message.ts";
import { HIDDEN, redactor } from "./redact.ts";
import { isHarmless, type Target } from "./target.ts";

/** What a reply's header holds here is a secret that we cannot know. */
const SECRET_IN_REPLY = /cookie|token|secret|authorization|authentication-info|api-?key/i;

export interface TraceStep {
  readonly step: string;
  readonly millis: number;
  readonly bytesSent: number;
  readonly bytesReceived: number;
  /** Lines that were sent start with `>`, and those that came with `<`. */
  readonly details: readonly string[];
  readonly error?: string;
}

interface Mark {
  readonly at: number;
  readonly sent: number;
  readonly received: number;
}

/** Writes down the steps of one probe. An ordinary probe has none. */
export class Tracer {
  readonly #steps: TraceStep[] = [];
  readonly #wires: Socket[] = [];
  #redact = redactor([]);
  #open: { readonly step: string; readonly from: Mark; readonly details: string[] } | undefined;

  /** Ends the step before. */
  begin(step: string, ...details: string[]): void {
    this.end();
    this.#open = { step, from: this.#mark(), details };
  }

  note(...details: string[]): void {
    this.#open?.details.push(...details);
  }

  end(error?: string): void {
    if (!this.#open) return;
    const { step, from, details } = this.#open;
    const { at, sent, received } = this.#mark();
    const millis = Math.round((at - from.at) * 10) / 10;
    this.#steps.push({
      step,
      millis,
      bytesSent: sent - from.sent,
      bytesReceived: received - from.received,
      details,
      error,
    });
    this.#open = undefined;
  }

  hide(secrets: readonly string[]): void {
    this.#redact = redactor(secrets);
  }

  /** Counts this TCP socket's bytes from now on. */
  count(wire: Socket): void {
    this.#wires.push(wire);
  }

  sent(method: string, path: string, headers: Target["headers"]): void {
    const lines = headers.map(([name, value]) => `> ${name}: ${isHarmless(name) ? this.#redact(value) : HIDDEN}`);
    this.note(`> ${method} ${this.#redact(path.replace(/\?.*/, `?${HIDDEN}`))} HTTP/1.1`, ...lines);
  }

  received({ version, status, phrase, fields }: Reply): void {
    const lines = fields.map(
      ({ key, value, line }) => `< ${line.slice(0, key.length)}: ${SECRET_IN_REPLY.test(key) ? HIDDEN : value}`,
    );
    this.note(`< HTTP/${version} ${status} ${this.#redact(phrase)}`, ...lines.map(this.#redact));
  }

  /** Also shows a certificate that is about to be refused, which is when it matters most. */
  watchTls(layer: TLSSocket): void {
    layer.prependOnceListener("secure", () => {
      this.note(`${layer.getProtocol()}, ${layer.getCipher().name}`);
      // getPeerX509Certificate would take the certificate away from the check of its name.
      const { raw } = layer.getPeerCertificate();
      if (!raw) return;
      const { subject, subjectAltName, issuer, validFrom, validTo, fingerprint256 } = new X509Certificate(raw);
      const facts = {
        subject,
        names: subjectAltName,
        issuer,
        valid: `${validFrom} to ${validTo}`,
        sha256: fingerprint256,
      };
      for (const [name, text] of Object.entries(facts)) if (text) this.note(`${name}: ${text.replaceAll("\n", ", ")}`);
    });
  }

  /** The library takes the SOCKS5 login and the tunnel in one go. Its replies tell where the first ends. */
  watchSocks5(socket: Socket): void {
    const onReply = ([version, code]: Buffer): void => {
      if (version === 5 && code === 2) return this.note("the proxy asks for a user name and password");
      socket.off("data", onReply);
      if (code !== 0) return;
      this.note(version === 5 ? "the proxy asks for no login" : "the proxy accepts them");
      this.begin("tunnel");
    };
    socket.prependListener("data", onReply);
  }

  steps(): TraceStep[] {
    this.end();
    return this.#steps;
  }

  #mark(): Mark {
    const total = (field: "bytesWritten" | "bytesRead"): number =>
      this.#wires.reduce((sum, wire) => sum + wire[field], 0);
    return { at: performance.now(), sent: total("bytesWritten"), received: total("bytesRead") };
  }
}
