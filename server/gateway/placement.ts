import { canKeepExit, exitName, isBackconnect, newExit, steadyExit } from "../../lib/proxies/backconnect.ts";
import type { SiteRule } from "../../lib/proxies/pool.ts";
import { matches } from "../../lib/proxies/selector.ts";
import { type Binding, bindingId } from "../../lib/state/sessions.ts";
import type { Call } from "./call.ts";
import { idOf, type Member, pointOf } from "./member.ts";
import type { Members } from "./members.ts";
import type { Sessions } from "./sessions.ts";

interface Context {
  readonly pool: Members;
  readonly sessions: Sessions;
  readonly call: Call;
  readonly rule: SiteRule;
  /** With no host, the rule for every host. */
  readonly ruleFor: () => SiteRule;
}

/** Where a call's session goes. It has a stand-in for a site that its own upstream may not be used for. */
export class Placement {
  readonly #context: Context;
  readonly #id: string;
  readonly #isStandIn: boolean;

  static async of(context: Context, site?: string): Promise<Placement> {
    const placement = new Placement(context, site);
    const binding = await context.sessions.find(placement.#id);
    return binding && placement.#standingOf(binding) === "barred"
      ? Placement.of(context, context.pool.ruleFor(context.call.destination.host).key)
      : placement;
  }

  private constructor(context: Context, site: string | undefined) {
    const { session = "", selector } = context.call.options;
    this.#context = context;
    this.#id = bindingId(session, selector, site);
    this.#isStandIn = site !== undefined;
  }

  /** The upstream that it has, if this call may use that. */
  get own(): Member | undefined {
    const binding = this.#context.sessions.peek(this.#id);
    const standing = binding && this.#standingOf(binding);
    return typeof standing === "object" ? standing : undefined;
  }

  get exit(): string | undefined {
    return this.#context.sessions.peek(this.#id)?.exit;
  }

  /** For a try at a backconnect vendor. The first is the same in every gateway, even with no store. */
  nextExit({ proxy }: Member): string | undefined {
    const { sessions, call } = this.#context;
    if (!isBackconnect(proxy)) return undefined;
    return sessions.peek(this.#id) || call.hasHadTrouble ? newExit() : steadyExit(this.#id);
  }

  /** False if it has another upstream, or another exit of it. */
  admits(member: Member, exit: string | undefined): boolean {
    const { own } = this;
    return !own || (own === member && this.exit === exit);
  }

  get isNew(): boolean {
    return this.#context.sessions.isNew(this.#id);
  }

  /** A session that cannot be stored is placed by its name, so that every gateway picks alike. */
  get point(): number | undefined {
    const { sessions } = this.#context;
    const binding = sessions.peek(this.#id);
    const isStored = sessions.hasRoom && !(binding && this.#standingOf(binding) === "out of reach");
    return isStored ? undefined : pointOf(this.#id);
  }

  /** For when its upstream refuses the site. None if the site may know the session's address. */
  standIn(): Promise<Placement> | undefined {
    const { host } = this.#context.call.destination;
    const isUnseen = this.#context.sessions.peek(this.#id)?.hosts?.includes(host) === false;
    return isUnseen && !this.#isStandIn ? Placement.of(this.#context, host) : undefined;
  }

  /** A new session follows a call that has had trouble.  */
  async bind(member: Member, exit: string | undefined): Promise<void> {
    const { sessions, pool, call } = this.#context;
    const to = { upstream: idOf(member.proxy), exit, poolReadAt: pool.readAt, hosts: [call.destination.host] };
    const mayLeave = (binding: Binding): boolean => {
      const standing = this.#standingOf(binding);
      return standing === "gone" || (typeof standing === "object" && call.hasHadTrouble && this.isNew);
    };
    if (this.own !== member || this.exit !== exit) await sessions.move(this.#id, to, mayLeave);
    // A gateway with an older pool may have been first, with an upstream that has left.
    if (!this.own) await sessions.move(this.#id, to, mayLeave);
  }

  pin(): (hasAnswered: boolean) => void {
    return this.#context.sessions.pin(this.#id, this.#context.call.destination.host);
  }

  #standingOf({ upstream, exit, poolReadAt }: Binding): Member | "barred" | "gone" | "out of reach" {
    const { pool, rule, ruleFor, call } = this.#context;
    const member = pool.roster.find(upstream);
    // It is from a newer pool than ours, or we lack its login. Others can use it, so the session must not be moved.
    if (!member) return poolReadAt > pool.readAt || pool.isHealthy(upstream) ? "out of reach" : "gone";
    if (!matches(call.options.selector, member.proxy.labels) || !canKeepExit(member.proxy)) return "gone";
    const isExitBanned = !!exit && pool.isBarred(member, exitName(member.proxy.name, exit), call.destination.host);
    if (rule.allows(member.proxy) && !isExitBanned) return member;
    return !this.#isStandIn && ruleFor().allows(member.proxy) ? "barred" : "gone";
  }
}
