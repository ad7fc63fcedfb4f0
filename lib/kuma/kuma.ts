/** A monitor's settings under Kuma's own names. They hold passwords: never print or log them. */
export type Fields = Record<string, unknown>;

export interface Tag {
  /** Two tags can have one name. Missing for one that is yet to be put on. */
  id?: number;
  name: string;
  color: string;
  value: string;
}

export interface Monitor {
  readonly id: number;
  readonly name: string;
  readonly tags: Tag[];
  /** Without what Kuma computes, so `add` takes them as they are. */
  readonly fields: Readonly<Fields>;
  /** Its group is paused, so `fields.active` is false whatever its own switch says. */
  readonly pausedByGroup: boolean;
}

/** What a monitor can refer to by id, apart from its group. */
export type LinkKind = "notification" | "proxy" | "dockerHost" | "remoteBrowser";

export interface Linkable {
  id: number;
  name: string;
  /** Kuma's form attaches it to a new monitor. */
  isDefault: boolean;
}

/** A status page's section. Kuma calls it a group. */
export interface Section {
  /** Missing for a new one. */
  id?: number;
  name: string;
  monitorList: { id: number; sendUrl?: boolean | number; url?: string | null }[];
}

/** The result of one check. */
export interface Beat {
  /** When the check began, by Kuma's clock. */
  readonly time: number;
  readonly status: "down" | "up" | "pending" | "maintenance";
  /** Why it failed, in our own words. Missing if Kuma's are not known. */
  readonly cause?: string | undefined;
}

/**
 * A logged-in session. A call that throws a `KumaRefusedError` leaves it usable. Any other error means that Kuma is silent or
 * gone, and that the call may or may not have been applied.
 */
export interface Kuma {
  readonly version: string;
  /** Every monitor, by rising id, from a list that was built for this call. */
  list(): Promise<Monitor[]>;
  get(id: number): Promise<Monitor | undefined>;
  /** Even a refused `add` can leave a monitor behind. */
  add(fields: Fields): Promise<number>;
  /** Kuma clears some fields that are left out, so send them all. It ignores `active`. */
  edit(id: number, fields: Fields): Promise<void>;
  setActive(id: number, active: boolean): Promise<void>;
  /** Creates the tag if none has that name. */
  tag(id: number, tag: Tag): Promise<void>;
  /** Gives the tag another value on this monitor, in one step. */
  retag(id: number, tag: Tag, value: string): Promise<void>;
  /** Takes a tag off that a read of this monitor showed. */
  untag(id: number, tag: Tag): Promise<void>;
  /** A name comes once for each tag that has it. */
  tagNames(): Promise<string[]>;
  /** A group's children stay. Kuma also says yes to a delete that did nothing. */
  delete(id: number): Promise<void>;
  linkables(kind: LinkKind): Promise<Linkable[]>;
  /** The slugs of the status pages. */
  pages(): Promise<string[]>;
  sections(slug: string): Promise<Section[]>;
  /** Replaces them all, and not in one step. The page's other settings stay. */
  saveSections(slug: string, sections: readonly Section[]): Promise<void>;
  /** Costs no call: Kuma sends every monitor's beats after a login, and each new one as it comes. */
  lastBeat(id: number): Promise<Beat | undefined>;
  /** The id of each monitor that beats from now on. It throws once `signal` aborts. */
  beats(signal: AbortSignal): AsyncIterable<[id: number]>;
  /** Kuma's clock, rounded down to a second. Nothing if plain HTTP does not get through. */
  time(): Promise<number | undefined>;
  close(): void;
}

/** Logs in. The session ends when `signal` aborts. */
export type ConnectKuma = (signal: AbortSignal) => Promise<Kuma>;

export async function withKuma<T>(
  { connectKuma, signal }: { readonly connectKuma: ConnectKuma; readonly signal: AbortSignal },
  work: (kuma: Kuma) => Promise<T>,
): Promise<T> {
  const kuma = await connectKuma(signal);
  return work(kuma).finally(() => kuma.close());
}

/** Kuma answered, and said no. */
export class KumaRefusedError extends Error {
  override readonly name = "KumaRefusedError";
}

export class LoginRefusedError extends Error {
  override readonly name = "LoginRefusedError";
}

export class UnsupportedKumaError extends Error {
  override readonly name = "UnsupportedKumaError";
}

/** The URL that identifies a Kuma in the store and in messages: no credentials, query or final slash. */
export function kumaAddress(url: string): string {
  const { origin, pathname } = new URL(url);
  return origin + pathname.replace(/\/+$/, "");
}
