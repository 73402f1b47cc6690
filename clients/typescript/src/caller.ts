// Who acts, and what a running tool may find in its context.

import { AsyncLocalStorage } from "node:async_hooks";

/** Who acts. Take it from your own sign-in, never from the model. A field that is left out comes from the gate. */
export interface Caller {
  agent?: string | undefined;
  user?: string | undefined;
  grants?: readonly string[] | undefined;
  claims?: Readonly<Record<string, unknown>> | undefined;
  /** Names the conversation, which is where facts are kept. */
  session?: string | undefined;
}

const acting = new AsyncLocalStorage<Caller>();
const runningTool = new AsyncLocalStorage<{ permit: string | undefined }>();

/** Lets each caller fill in or replace the fields of those before it. */
export function layered(...callers: (Caller | undefined)[]): Caller {
  const fields = callers.flatMap((caller) => Object.entries(caller ?? {}));
  return Object.fromEntries(fields.filter(([, value]) => value !== undefined));
}

/** Returns the caller of the enclosing `actingAs`, with the given one's fields over it. */
export function currentCaller(given?: Caller): Caller {
  return layered(acting.getStore(), given);
}

/** Makes this the caller inside a function, and in all the asynchronous work that it starts. */
export function actingAs<R>(caller: Caller, work: () => R): R {
  return acting.run(currentCaller(caller), work);
}

/** Inside a guarded tool, returns its call's permit, if the policy gives one. */
export function currentPermit(): string | undefined {
  return runningTool.getStore()?.permit;
}

export function runAsTool<R>(permit: string | undefined, work: () => R): R {
  return runningTool.run({ permit }, work);
}

/** Reports whether a tool is running. An agent that a tool runs talks with a model, whose words vouch for nothing. */
export function isInsideTool(): boolean {
  return runningTool.getStore() !== undefined;
}
