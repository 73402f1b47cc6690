// A wrapper that puts any function behind the gate.

import { runAsTool } from "./caller.ts";
import { allowed, type Decision } from "./decision.ts";
import { errorText, ToolError, Unscreenable } from "./errors.ts";
import type { Gate } from "./gate.ts";

/**
 * Returns a function that checks each call, and reports its result. A refusal rejects with `Refused`.
 *
 * The first parameter holds the tool's arguments, of which the gate fills in those that the policy binds. It does not
 * see any other parameter. The tool has the function's name, unless `name` gives another.
 */
export function guard<Args extends object, Others extends unknown[], Result>(
  gate: Gate,
  tool: (args: Args, ...others: Others) => Result,
  { name = tool.name }: { name?: string } = {},
): (args?: Partial<Args>, ...others: Others) => Promise<Awaited<Result>> {
  if (!name) throw new TypeError('this function has no name; write guard(gate, tool, { name: "NAME" })');
  return async function (this: unknown, args = {}, ...others): Promise<Awaited<Result>> {
    const call = allowed(await gate.check(name, args));
    const result = await runAllowed(gate, call, () => tool.call(this, call.arguments as Args, ...others));
    return allowed(await gate.report(call, result)).result as Awaited<Result>;
  };
}

/** Runs an allowed call with its permit. An error is reported and screened here, and a result is left to the caller. */
export async function runAllowed(gate: Gate, call: Decision, work: () => unknown): Promise<unknown> {
  try {
    const result = await runAsTool(call.permit, work);
    if (isLazy(result)) throw new Unscreenable("a guarded function must return its whole result, not a stream");
    return result;
  } catch (error) {
    const text = errorText(error);
    const report = allowed(await gate.report(call, error instanceof Error ? error : text, { error: true }));
    throw report.result === text ? error : new ToolError(String(report.result));
  }
}

/** Reports whether a result has content that is yet to be read. */
function isLazy(result: unknown): boolean {
  if (typeof result !== "object" || result === null) return typeof result === "function";
  const isIterator = Symbol.iterator in result && "next" in result;
  return isIterator || Symbol.asyncIterator in result || isBody(result);
}

function isBody(result: object): boolean {
  return "arrayBuffer" in result && typeof result.arrayBuffer === "function"; // a Response or a Blob
}
