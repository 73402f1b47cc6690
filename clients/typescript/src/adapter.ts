// What the adapters of agent frameworks share.

import { createHash } from "node:crypto";

import { argumentsToJudge, placeholders, type Parse } from "./arguments.ts";
import { currentCaller, type Caller } from "./caller.ts";
import { Decision } from "./decision.ts";
import type { Gate } from "./gate.ts";
import { hasLongNumber, stringify, toJson } from "./json.ts";

/** A call for which the gate paused a run. */
export interface Ask {
  /** The framework's id of the call. */
  callId: string;
  tool: string;
  /** It has the rule's `message`, the request's id in `approval`, and `confirmable`. */
  decision: Decision;
}

export interface AdapterOptions {
  /** Set it to false if the input is not the user's own words. */
  prompts?: boolean;
  /** Called before a run pauses for the gate, so that the app can say why, and who must answer. */
  onAsk?: (ask: Ask) => void | Promise<void>;
}

export interface Definition extends Record<string, unknown> {
  name: string;
  description?: string | undefined;
  inputSchema: object;
}

/** A call as a framework gives it. */
export interface Call {
  callId: string;
  tool: string;
  /** They are as the model wrote them. */
  arguments: object;
  parse: Parse;
  caller: Caller;
}

/** How soon the model sees the effect of `tollbar pin` or a new policy. Calls are always judged afresh. */
const KEEP_LISTING_MS = 60_000;

function refusal(reason: string, message: string): Decision {
  return new Decision({ decision: "deny", reason, message });
}

/** Returns a parser that gives the same outcome each time that it gets the same arguments. */
function remembering(parse: Parse): Parse {
  const outcomes = new Map<string, ReturnType<Parse>>();
  return (args) => {
    const key = stringify(toJson(args, true));
    const outcome = outcomes.get(key) ?? parse(args);
    outcomes.set(key, outcome);
    return outcome;
  };
}

/** Lists an agent's tools to the gate, and has their calls decided. */
export class Toolbox {
  readonly #gate: Gate;
  readonly #define: () => Promise<Definition[]>;
  readonly #onAsk: AdapterOptions["onAsk"];
  readonly #listings = new Map<string, Map<string, Definition>>();
  /** The definitions as the app wrote them. */
  #own: Definition[] = [];
  #expiry = 0;

  /** `define` must give every tool that is known, since the gate pins the first list as complete. */
  constructor(gate: Gate, define: () => Promise<Definition[]>, onAsk: AdapterOptions["onAsk"]) {
    this.#gate = gate;
    this.#define = define;
    this.#onAsk = onAsk;
  }

  /** Returns the definitions that the caller's model may see, by name, or nothing if the gate took no list. */
  async visible(caller: Caller): Promise<Map<string, Definition> | undefined> {
    if (performance.now() > this.#expiry) {
      this.#listings.clear();
      this.#expiry = performance.now() + KEEP_LISTING_MS;
    }
    const { agent, user, grants } = currentCaller(caller);
    const key = JSON.stringify([agent, user, grants]);
    const listing = this.#listings.get(key) ?? (await this.#list(caller));
    if (listing) this.#listings.set(key, listing);
    return listing;
  }

  async #list(caller: Caller): Promise<Map<string, Definition> | undefined> {
    this.#own = await this.#define();
    const answer = await this.#gate.tools(this.#own, { caller });
    if (!answer.allowed) {
      this.#gate.log(`the gate took no list of tools, so all are withheld: ${answer.message}`);
      return undefined;
    }
    for (const evaluation of answer.evaluations) this.#gate.log(evaluation.rationale);
    const definitions = JSON.parse(stringify(toJson(answer.tools, true))) as Definition[]; // frameworks take no bigint
    return new Map(definitions.map((definition) => [definition.name, definition]));
  }

  /**
   * Decides a call at the framework's approval step, and tells the app of an ask.
   * An allow is charged, so the adapter must keep it for the call, and not have that decided again.
   */
  async checkBeforeApproval(call: Call): Promise<Decision> {
    const decision = await this.#check(call);
    if (decision.decision === "ask") await this.#onAsk?.({ callId: call.callId, tool: call.tool, decision });
    return decision;
  }

  /**
   * Decides a call that is about to run. If the app said yes to this very call, `yes` is a text that identifies that
   * answer, in whichever process it is given. It lets the call run once, and is passed on as the answer of the call's
   * own user. The gate counts that only for asks whose approvers include `user`.
   */
  async checkAfterApproval(call: Call, yes: string | undefined): Promise<Decision> {
    if (yes === undefined) return this.#check(call);
    const nonce = createHash("sha256").update(yes).digest("hex");
    // A default may differ each time, as a new id does, and the yes must be to the arguments that were asked about.
    const parse = remembering(call.parse);
    const decision = await this.#check({ ...call, parse }, nonce);
    if (!decision.confirmable || decision.approval === undefined) return decision;
    await this.#gate.confirm(decision.approval, true, { caller: call.caller });
    return this.#check({ ...call, parse }, nonce);
  }

  async #check({ tool, arguments: written, parse, caller }: Call, nonce?: string): Promise<Decision> {
    const listing = await this.visible(caller);
    if (!listing) return refusal("unavailable", "The gate cannot decide just now.");
    const own = this.#own.find(({ name }) => name === tool);
    const shown = listing.get(tool);
    const args =
      own && shown ? await argumentsToJudge(written, placeholders(own.inputSchema, shown.inputSchema), parse) : written;
    if (typeof args === "string") return refusal("request_invalid", args);
    const decision = await this.#gate.check(tool, args, { caller, nonce });
    if (!decision.allowed || listing.has(tool)) return decision;

    // The gate goes by a tool's name, and another host may since have listed its own tool under that.
    this.#listings.clear();
    const newListing = await this.visible(caller);
    if (newListing?.has(tool)) return decision;
    return refusal("tool_changed", "This tool is withheld, and must be reviewed with `tollbar pin`.");
  }
}

/** Returns a screened result in a form that a framework can write: as JSON text, if it holds a `bigint`. */
export function writable(result: unknown): unknown {
  const json = toJson(result, true);
  return hasLongNumber(json) ? stringify(json) : result;
}
