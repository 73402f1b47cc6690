// The gate's answer, and the checks that stand between its shape and permission.

import type { Caller } from "./caller.ts";
import { isPlainObject, restore, type Json } from "./json.ts";

export type Verdict = "allow" | "deny" | "ask";

/** One objection, and the values behind it. */
export interface Evaluation {
  rule: string;
  verdict: Verdict;
  rationale: string;
  expression?: string;
  values?: Record<string, string>;
  dryRun?: boolean;
}

/** A tool's definition, in any form that the gate reads. */
export type ToolDefinition = Record<string, unknown>;

/** How a sandbox tool's script ended. */
export interface RunResult {
  stdout: string;
  stderr: string;
  exitCode: number;
  timedOut: boolean;
  outOfMemory: boolean;
  outputCut: boolean;
}

/** What names an event. A result repeats these fields of its call. */
export interface EventHeader {
  id: string;
  type: "call" | "run" | "result" | "prompt" | "reply" | "tools" | "confirm";
  session?: string | undefined;
  caller?: Omit<Caller, "session"> | undefined;
  tool?: string | undefined;
}

export type Event = EventHeader & Record<string, unknown>;

type Fields<Result> = Pick<Decision<Result>, "decision" | "reason"> & Partial<Decision<Result>>;

const headers = new WeakMap<object, EventHeader>();

/** The answer to one event. Like any object it is truthy, so test `allowed`. */
export class Decision<Result = unknown> {
  readonly decision: Verdict;
  /** The stage that stopped the event, such as "rule_failed", or else "ok". Later versions may add reasons. */
  readonly reason: string;
  /** For the model. */
  readonly message: string = "";
  /** For the operator. Never show these to the model. */
  readonly evaluations: Evaluation[] = [];
  /** The rule or limit that stopped the call, or in a dry run would have. */
  declare readonly rule?: string;
  /** Its number in the ledger, if it was recorded. */
  declare readonly record?: number;
  /** What the answer would have been, if only a dry run let the event through. */
  declare readonly dryRun?: "deny" | "ask";
  /** For an ask, the id of the request. */
  declare readonly approval?: string;
  /** Whether the caller's own user can answer some of the ask, through `Gate.confirm`. */
  readonly confirmable: boolean = false;
  /** Seconds until a limit has room. */
  declare readonly retryAfter?: number;
  /** The detectors that matched. */
  readonly detected: string[] = [];

  /** What an allowed call must run with, bound arguments included. */
  readonly arguments: Record<string, unknown> = {};
  /** What the model may see of an allowed result. */
  declare readonly result?: Result;
  /** What may be passed on of an allowed prompt or reply. */
  readonly text: string = "";
  /** The definitions that the model may see. */
  readonly tools: ToolDefinition[] = [];

  readonly #permit: string | undefined;

  constructor({ permit, ...fields }: Fields<Result>) {
    this.decision = fields.decision;
    this.reason = fields.reason;
    this.#permit = permit;
    Object.assign(this, fields);
  }

  /** Whether to go on. */
  get allowed(): boolean {
    return this.decision === "allow";
  }

  /** For the tool, if the policy gives it one. It is left out when the decision is logged or serialised. */
  get permit(): string | undefined {
    return this.#permit;
  }

  /** Tells the model why the event was stopped, and what it can do next. */
  explain(): string {
    if (this.allowed) return "";
    if (this.decision === "ask") {
      return (
        `Not run: a person must approve this call first. ${this.message} Tell the user that request ` +
        `${String(this.approval)} is waiting. Once it is approved, repeat the call with the same arguments.`
      );
    }
    if (headerOf(this)?.type === "result") {
      return `The tool ran, so do not repeat the call, but its result is withheld (${this.reason}): ${this.message}`;
    }
    return `Refused (${this.reason}): ${this.message}`;
  }
}

/** The gate stopped an event. The message is for the model, and `decision` has the rest. */
export class Refused extends Error {
  override name = "Refused";
  readonly #decision: Decision;

  constructor(decision: Decision) {
    super(decision.explain());
    this.#decision = decision;
  }

  /** It is no own property, so that a framework which serialises the error does not show the model its evaluations. */
  get decision(): Decision {
    return this.#decision;
  }
}

/** Returns a decision if it allows, and otherwise throws `Refused`. */
export function allowed<Result>(decision: Decision<Result>): Decision<Result> {
  if (!decision.allowed) throw new Refused(decision);
  return decision;
}

/** Returns the header of the event that a decision answers. */
export function headerOf(decision: Decision): EventHeader | undefined {
  return headers.get(decision);
}

function answerTo({ id, type, session, caller, tool }: EventHeader, fields: Fields<unknown>): Decision {
  const decision = new Decision(fields);
  headers.set(decision, { id, type, session, caller, tool });
  return decision;
}

/** Makes a deny of the client's own, which therefore has no record. */
export function denial(event: EventHeader, reason: string, message: string, cause?: string): Decision {
  const evaluations: Evaluation[] = cause === undefined ? [] : [{ rule: reason, verdict: "deny", rationale: cause }];
  return answerTo(event, { decision: "deny", reason, message, evaluations });
}

type Test = (value: unknown) => boolean;

const isString: Test = (value) => typeof value === "string";
const isBoolean: Test = (value) => typeof value === "boolean";
const listOf = (test: Test) => (value: unknown) => Array.isArray(value) && value.every(test);

/** The fields that a decision always keeps, each with the test of its type. */
const ALWAYS: Record<string, Test> = {
  decision: (value) => value === "allow" || value === "deny" || value === "ask",
  reason: isString,
  message: isString,
  evaluations: listOf(isPlainObject),
  rule: isString,
  record: Number.isSafeInteger,
  approval: isString,
  confirmable: isBoolean,
  retryAfter: Number.isSafeInteger,
  detected: listOf(isString),
};
/** Those that it keeps only if it allows. */
const IF_ALLOWED: Record<string, Test> = {
  dryRun: (value) => value === "deny" || value === "ask",
  permit: isString,
  arguments: isPlainObject,
  result: () => true,
  text: isString,
  tools: listOf(isPlainObject),
};
const TYPES = Object.entries({ ...ALWAYS, ...IF_ALLOWED, argumentsValid: isBoolean, toolAllowed: isBoolean });
const REQUIRED = ["decision", "reason", "argumentsValid", "toolAllowed"];
const RUN_RESULT = Object.entries({
  stdout: isString,
  stderr: isString,
  exitCode: Number.isSafeInteger,
  timedOut: isBoolean,
  outOfMemory: isBoolean,
  outputCut: isBoolean,
});
/** The field that an allow of each type of event passes on. */
const PAYLOAD = {
  call: "arguments",
  run: "result",
  result: "result",
  prompt: "text",
  reply: "text",
  tools: "tools",
  confirm: "decision",
};

/** Reads the gate's answer. It throws unless that is valid, consistent, and to this event. */
export function readDecision(answer: Json, event: Event): Decision {
  if (!isPlainObject(answer) || !REQUIRED.every((name) => name in answer)) throw new Error("it is not a decision");
  for (const [name, hasType] of TYPES) {
    if (name in answer && !hasType(answer[name])) throw new Error(`its ${name} has the wrong type`);
  }
  const isAllowed = answer.decision === "allow";
  if (isAllowed !== (answer.reason === "ok")) throw new Error("its decision and its reason disagree");
  if (isAllowed) checkAllow(answer, event);

  const isKept = (name: string) => Object.hasOwn(ALWAYS, name) || (isAllowed && Object.hasOwn(IF_ALLOWED, name));
  const fields: Record<string, unknown> = Object.fromEntries(Object.entries(answer).filter(([name]) => isKept(name)));
  if (isAllowed && (event.type === "call" || event.type === "result")) {
    const payload = PAYLOAD[event.type];
    fields[payload] = restore(event[payload], answer[payload] as Json);
  }
  return answerTo(event, fields as Fields<unknown>);
}

function checkAllow(answer: Record<string, unknown>, event: EventHeader): void {
  if (!(answer.argumentsValid && answer.toolAllowed) && !("dryRun" in answer)) {
    throw new Error("it allows a call that it also calls invalid or unlisted");
  }
  const isCall = event.type === "call" || event.type === "run";
  if (answer.id !== event.id || (isCall && answer.tool !== event.tool)) throw new Error("it allows another event");
  if (!(PAYLOAD[event.type] in answer)) throw new Error("it does not say what to pass on");
  const { result } = answer;
  if (event.type === "run" && !(isPlainObject(result) && RUN_RESULT.every(([name, test]) => test(result[name])))) {
    throw new Error("it does not say how the script ended");
  }
}
