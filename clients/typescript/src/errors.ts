import { inspect } from "node:util";

/** The gate could not be started, or an adapter was given something that it cannot guard. The message says why. */
export class StartError extends Error {
  override name = "StartError";
}

/** Stands in for a tool's error, whose own message had something masked. */
export class ToolError extends Error {
  override name = "ToolError";
}

/** A tool has run, and what it returned cannot be shown to the gate. */
export class Unscreenable extends TypeError {}

/** Returns the text of a thrown value, as a model would be shown it. */
export function errorText(error: unknown): string {
  if (error instanceof Error) return error.message;
  return typeof error === "string"
    ? error
    : inspect(error, { depth: null, maxArrayLength: null, maxStringLength: null });
}

const UNKNOWN_OUTCOME = /timeout|timedout|abort/i;

/** Reports whether a tool that threw may have done its work all the same. Libraries' timeouts share only a word. */
export function isOutcomeUnknown(error: unknown): boolean {
  const causes = new Set([error]);
  for (const cause of causes) {
    if (cause instanceof Unscreenable) return true;
    if (!(cause instanceof Error)) continue;
    const code = "code" in cause ? String(cause.code) : "";
    if (UNKNOWN_OUTCOME.test(`${cause.name} ${cause.constructor.name} ${code}`)) return true;
    causes.add(cause.cause);
    for (const member of cause instanceof AggregateError ? cause.errors : []) causes.add(member);
  }
  return false;
}
