// The client. It sends events and checks the answers, and the gate alone decides.

import { randomUUID } from "node:crypto";

import { currentCaller, layered, type Caller } from "./caller.ts";
import { Child } from "./child.ts";
import { denial, headerOf, readDecision } from "./decision.ts";
import type { Decision, Event, EventHeader, RunResult, ToolDefinition } from "./decision.ts";
import { errorText, isOutcomeUnknown, StartError } from "./errors.ts";
import { stringify, toJson } from "./json.ts";
import { Remote } from "./remote.ts";
import type { Transport } from "./transport.ts";

export interface GateOptions {
  /** As the command's flags. With these, or with no `url`, the gate starts `tollbar check` as a child. */
  policy?: string | undefined;
  state?: string | undefined;
  keyDir?: string | undefined;
  definitions?: string | undefined;
  /** In their place, a server. */
  url?: string | undefined;
  /** The default is `TOLLBAR_TOKEN`. */
  token?: string | undefined;
  /** The default caller. */
  caller?: Caller | undefined;
  /** How long to wait for each decision. The default is a minute. */
  timeoutMs?: number | undefined;
  /** Takes what the operator should know, such as why the gate gave no decision. The default writes to stderr. */
  log?: ((message: string) => void) | undefined;
}

export interface EventOptions {
  caller?: Caller | undefined;
}

export interface CallOptions extends EventOptions {
  cwd?: string | undefined;
  /** Of a caller's calls that have the same one, only one is allowed. */
  nonce?: string | undefined;
}

/** A call's arguments: an object, or the JSON text that a model wrote, in which every digit is kept. */
export type Arguments = object | string;

const DEFAULT_TIMEOUT_MS = 60_000;
const MAX_TIMEOUT_MS = 2 ** 31 - 1; // Node fires a longer timer at once

/**
 * Decides events under a policy file, or through a server. If it cannot start, it throws `StartError`.
 * Once it has started, whatever goes wrong is a deny, and no method rejects.
 */
export class Gate {
  readonly log: (message: string) => void;
  readonly #transport: Transport;
  readonly #caller: Caller;

  constructor(options?: GateOptions);
  constructor(policy: string, options?: Omit<GateOptions, "policy" | "url" | "token">);
  constructor(first: GateOptions | string = {}, rest: GateOptions = {}) {
    const options = typeof first === "string" ? { ...rest, policy: first } : first;
    this.log = options.log ?? logToStderr;
    this.#caller = layered({ session: randomUUID() }, options.caller);
    this.#transport = connect(options);
  }

  /** Decides a call. Run the tool only if that is allowed, and only with the decision's `arguments`. */
  check(tool: string, args: Arguments, options: CallOptions = {}): Promise<Decision> {
    const { cwd, nonce } = options;
    return this.#send({ ...this.#header("call", options), tool, cwd, nonce, arguments: args });
  }

  /** Decides a call of a sandbox tool, and has the gate run it. Show the model only an allowed decision's `result`. */
  run(tool: string, args: Arguments, options: EventOptions = {}): Promise<Decision<RunResult>> {
    return this.#send({ ...this.#header("run", options), tool, arguments: args }) as Promise<Decision<RunResult>>;
  }

  /**
   * Says how an allowed call ended: with a result, or an `Error`. Show the model only an allowed decision's `result`.
   * `timeout` says that nobody knows whether the tool did its work, so the call keeps its charge.
   */
  report(call: Decision, result: unknown, options: { error?: boolean; timeout?: boolean } = {}): Promise<Decision> {
    const isError = result instanceof Error;
    return this.#send({
      id: randomUUID(),
      ...headerOf(call),
      type: "result",
      error: isError || options.error === true,
      timeout: options.timeout === true || isOutcomeUnknown(result) ? true : undefined,
      result: isError ? result.message : result,
    });
  }

  /** Says what the user wrote. Give the model only an allowed decision's `text`. */
  prompt(text: string, options: EventOptions = {}): Promise<Decision> {
    return this.#send({ ...this.#header("prompt", options), text });
  }

  /** Screens what the model wrote. Show the user only an allowed decision's `text`. */
  reply(text: string, options: EventOptions = {}): Promise<Decision> {
    return this.#send({ ...this.#header("reply", options), text });
  }

  /** Gives the complete list of tools. The decision's `tools` are what the model may see. */
  tools(definitions: readonly ToolDefinition[], options: EventOptions = {}): Promise<Decision> {
    return this.#send({ ...this.#header("tools", options), tools: definitions });
  }

  /**
   * Passes on the answer of a call's own user. After a yes, check the call again.
   * With `remember`, which is "session" or a length of time such as "8h", a yes holds for later calls too.
   */
  confirm(approval: string, approved: boolean, options: EventOptions & { remember?: string } = {}): Promise<Decision> {
    const remember = approved ? options.remember : undefined;
    return this.#send({ ...this.#header("confirm", options), approval, approved, remember });
  }

  /** Ends the child process, which signs a last checkpoint. Later events are denied. */
  close(): Promise<void> {
    return this.#transport.close();
  }

  #header(type: EventHeader["type"], options: EventOptions): EventHeader {
    const { session, ...caller } = layered(this.#caller, currentCaller(options.caller));
    return { id: randomUUID(), type, session, caller: Object.keys(caller).length > 0 ? caller : undefined };
  }

  async #send(event: Event): Promise<Decision> {
    let line: string;
    try {
      line = encode(event);
    } catch (error) {
      return denial(event, "request_invalid", `The request cannot be sent: ${errorText(error)}.`);
    }
    try {
      return readDecision(await this.#transport.send(event.id, line), event);
    } catch (error) {
      this.log(`denied, since the gate gave no decision: ${errorText(error)}`);
      return denial(event, "unavailable", "The gate cannot decide just now.", errorText(error));
    }
  }
}

function logToStderr(message: string): void {
  console.error("tollbar: %s", message);
}

function connect({ policy, state, keyDir, definitions, url, token, timeoutMs }: GateOptions): Transport {
  timeoutMs ??= DEFAULT_TIMEOUT_MS;
  if (!(timeoutMs > 0 && timeoutMs <= MAX_TIMEOUT_MS)) {
    throw new StartError(`give timeoutMs as a number from 1 to ${String(MAX_TIMEOUT_MS)}`);
  }
  const paths = Object.entries({ policy, state, "key-dir": keyDir, definitions });
  const flags = paths.flatMap(([name, value]) => (value === undefined ? [] : [`--${name}=${value}`]));
  if (url === undefined ? token !== undefined : flags.length > 0) {
    throw new StartError("give a policy and its state, or else a url and its token");
  }
  if (url !== undefined) return new Remote(url, (token ?? process.env.TOLLBAR_TOKEN ?? "").trim(), timeoutMs);
  const isDurable = (state ? state : process.env.TOLLBAR_STATE) !== "memory";
  return new Child(flags, isDurable, timeoutMs);
}

/** Writes an event as one line. */
function encode(event: Event): string {
  if (event.type === "result") return stringify(toJson({ ...event, result: event.result ?? null }, true));
  // A definition's schema may have a bound such as 2 ** 63, which need not be exact.
  if (event.type === "tools") return stringify(toJson(event, true));
  const { arguments: args, ...others } = event;
  if (typeof args !== "string") return stringify(toJson(event));
  return `${stringify(toJson(others)).slice(0, -1)},"arguments":${embed(args)}}`;
}

/** Returns a model's text as a value in an event. What is not JSON goes as a string, so the gate records a refusal. */
function embed(text: string): string {
  if (text.trim() === "") return "{}";
  try {
    JSON.parse(text);
  } catch {
    return JSON.stringify(text);
  }
  return text.replace(/[\r\n]/g, " "); // in valid JSON these are only ever white space
}
