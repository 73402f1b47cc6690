// Makes the arguments that the gate judges the ones that a tool's function gets. A schema's defaults and transforms
// lie between the two, and the gate adds bound arguments, so the schema is applied both before and after judging.

import { isPlainObject, same, toJson, type Json, type JsonObject } from "./json.ts";

export type Parsed<T> = { success: true; value: T } | { success: false; error: unknown };

/** Applies a tool's own schema to its arguments. */
export type Parse = (args: object) => Parsed<unknown> | Promise<Parsed<unknown>>;

interface Schema {
  type?: unknown;
  format?: string;
  const?: unknown;
  enum?: unknown[];
  minimum?: number;
  properties?: Record<string, Schema>;
}

const PLACEHOLDERS: Record<string, unknown> = {
  string: "placeholder",
  uuid: "00000000-0000-4000-8000-000000000000",
  email: "placeholder@example.com",
  integer: 1,
  number: 1,
  boolean: false,
  array: [],
  object: {},
};

/** Returns a placeholder for each bound argument, which is one that the tool has and the model is not shown. */
export function placeholders(own: Schema, shown: Schema): Record<string, unknown> {
  const bound = Object.entries(own.properties ?? {}).filter(([name]) => !Object.hasOwn(shown.properties ?? {}, name));
  const placeholder = (schema: Schema) =>
    schema.const ??
    schema.enum?.[0] ??
    schema.minimum ??
    PLACEHOLDERS[schema.format ?? ""] ??
    PLACEHOLDERS[String(schema.type)];
  return Object.fromEntries(bound.map(([name, schema]) => [name, placeholder(schema)]));
}

/**
 * Returns the arguments to judge, with the schema's defaults and transforms, or else why they cannot be judged.
 * Those that the schema rejects are judged as they were written, and `changeAfterJudging` has the last word.
 */
export async function argumentsToJudge(written: object, bound: object, parse: Parse): Promise<object | string> {
  if (!jsonOf(written, written)) return written; // the gate says what is wrong with them
  const first = await parse({ ...bound, ...written });
  if (!first.success) return written;
  const args = jsonOf(first.value, written);
  if (!args) return NOT_JSON;

  // The schema will be applied to these again, so that must not change them.
  const second = await parse({ ...args, ...bound });
  const again = second.success ? jsonOf(second.value, args) : undefined;
  const changed = differences(args, again ?? (toJson(written, true) as JsonObject));
  const unstable = changed.filter((name) => !Object.hasOwn(bound, name));
  if (unstable.length > 0) return changeMessage(unstable);

  const isPlaceholder = (name: string) => Object.hasOwn(bound, name) && !Object.hasOwn(written, name);
  return Object.fromEntries(Object.entries(args).filter(([name]) => !isPlaceholder(name)));
}

/** Returns why a call must not run, if `parsed`, which its function would get, is not what the gate judged. */
export function changeAfterJudging(written: object, judged: object, parsed: unknown): string | undefined {
  const args = jsonOf(parsed, judged);
  if (!args) return NOT_JSON;
  // A policy may bind an argument that the tool does not take.
  const isUnused = (name: string) => !Object.hasOwn(args, name) && !Object.hasOwn(written, name);
  const changed = differences(toJson(judged, true) as JsonObject, args).filter((name) => !isUnused(name));
  return changed.length > 0 ? changeMessage(changed) : undefined;
}

const ADVICE = "The tool's author can move that default or transform into the tool's function.";
const NOT_JSON = `Not run: the tool's schema gives a value with no exact JSON form, so it cannot be judged. ${ADVICE}`;

function changeMessage(names: string[]): string {
  const list = names.map((name) => JSON.stringify(name)).join(", ");
  return `Not run: the tool's schema would change ${list} after the gate has judged the call. ${ADVICE}`;
}

function differences(a: JsonObject, b: JsonObject): string[] {
  return Object.keys({ ...a, ...b }).filter((name) => !same(a[name], b[name]));
}

/** Returns what a schema made of `given` as a JSON object, or nothing if it has no such form. */
function jsonOf(parsed: unknown, given: object): JsonObject | undefined {
  try {
    const json = withNulls(toJson(parsed), given);
    return isPlainObject(json) ? json : undefined;
  } catch {
    return undefined;
  }
}

/** Puts back each null that a schema dropped. A strict schema requires every member, and null stands for none. */
function withNulls(parsed: Json, given: unknown): Json {
  if (Array.isArray(parsed) && Array.isArray(given)) return parsed.map((item, i) => withNulls(item, given[i]));
  if (!isPlainObject(parsed) || !isPlainObject(given)) return parsed;
  const nulls = Object.entries(given).filter(([, item]) => item === null);
  const members = Object.entries(parsed).map(([name, item]) => [name, withNulls(item, given[name])]);
  return Object.fromEntries([...nulls, ...members]) as JsonObject;
}
