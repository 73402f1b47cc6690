// JSON in which every digit survives.

import { compareNumber, isInteger, LosslessNumber, parse as parseLossless } from "lossless-json";

/** A JSON value. A number that a `number` cannot hold is a `bigint` if it is written as an integer. */
export type Json = null | boolean | string | number | bigint | LosslessNumber | Json[] | JsonObject;

export interface JsonObject {
  [key: string]: Json;
}

/** Reports whether a value is an object that a literal or `JSON.parse` could have made. */
export function isPlainObject(value: unknown): value is Record<string, unknown> {
  if (typeof value !== "object" || value === null) return false;
  const prototype: unknown = Object.getPrototypeOf(value);
  // Object.prototype is not named, since a test runner's sandbox has its own.
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}

/** Reports whether JavaScript writes a number as an integer whose last digits may be wrong. */
function mayBeRounded(value: number): boolean {
  return Math.abs(value) > Number.MAX_SAFE_INTEGER && Math.abs(value) < 1e21;
}

function parseNumber(text: string): Json {
  const value = Number(text);
  if (isInteger(text)) return Number.isSafeInteger(value) ? value : BigInt(text);
  const isExact = Number.isFinite(value) && !mayBeRounded(value) && compareNumber(String(value), text) === 0;
  return isExact ? value : new LosslessNumber(text);
}

export function parse(text: string): Json {
  return parseLossless(text, null, { parseNumber }) as Json;
}

/** Writes a value on one line. The library's writer would take any object with `isLosslessNumber` for a number. */
export function stringify(value: Json): string {
  if (isLongNumber(value)) return value.toString();
  if (Array.isArray(value)) return `[${value.map(stringify).join(",")}]`;
  if (typeof value !== "object" || value === null) return JSON.stringify(value);
  const members = Object.entries(value).map(([key, item]) => `${JSON.stringify(key)}:${stringify(item)}`);
  return `{${members.join(",")}}`;
}

function isLongNumber(value: unknown): value is bigint | LosslessNumber {
  return typeof value === "bigint" || value instanceof LosslessNumber;
}

/** Reports whether a value holds a number that `JSON.parse` and `JSON.stringify` cannot carry. */
export function hasLongNumber(value: Json): boolean {
  return (
    isLongNumber(value) || (typeof value === "object" && value !== null && Object.values(value).some(hasLongNumber))
  );
}

/** Copies a value as JSON's own types. It throws for what has no exact JSON form, unless it is lenient. */
export function toJson(value: unknown, lenient = false): Json {
  if (typeof value === "string" || typeof value === "boolean" || value === null || isLongNumber(value)) return value;
  if (typeof value === "object") return objectToJson(value, lenient);
  if (typeof value === "number") return numberToJson(value, lenient);
  if (lenient) return null;
  throw new TypeError(`${typeof value} has no JSON form`);
}

function numberToJson(value: number, lenient: boolean): Json {
  if (lenient) return Number.isFinite(value) ? value : String(value);
  if (!Number.isFinite(value)) throw new TypeError(`${String(value)} has no JSON form`);
  if (mayBeRounded(value)) {
    throw new TypeError(`the number ${String(value)} may have been rounded; give it as a string or a bigint`);
  }
  return value;
}

function objectToJson(value: object, lenient: boolean): Json {
  if (Array.isArray(value) || value instanceof Set) return Array.from(value, (item) => toJson(item, lenient));
  if (value instanceof Map) return membersToJson([...(value as Map<unknown, unknown>)], lenient);
  if (value instanceof Uint8Array) {
    if (!lenient) throw new TypeError("bytes have no JSON form");
    return new TextDecoder().decode(value);
  }
  if (value instanceof Date && !lenient) return value.toISOString(); // toJSON gives null for an invalid date
  if ("toJSON" in value && typeof value.toJSON === "function") {
    return toJson((value as { toJSON(): unknown }).toJSON(), lenient);
  }
  // An instance may have private fields and getters, which a tool could read and the gate could not.
  if (!lenient && !isPlainObject(value)) throw new TypeError(`${value.constructor.name} has no JSON form`);
  return membersToJson(Object.entries(value), lenient);
}

function membersToJson(entries: [unknown, unknown][], lenient: boolean): JsonObject {
  const given = entries.filter(([, item]) => item !== undefined);
  const members = Object.fromEntries(given.map(([key, item]) => [keyToText(key, lenient), toJson(item, lenient)]));
  if (Object.keys(members).length !== given.length) throw new TypeError("two of its keys are the same as text");
  return members;
}

function keyToText(key: unknown, lenient: boolean): string {
  const json = toJson(key, lenient);
  return typeof json === "string" ? json : stringify(json);
}

function isNumber(value: Json | undefined): value is number | bigint | LosslessNumber {
  return typeof value === "number" || isLongNumber(value);
}

/** Compares two values. Numbers are compared exactly, whatever their type and spelling. */
export function same(a: Json | undefined, b: Json | undefined): boolean {
  if (a === b) return true;
  if (isNumber(a) || isNumber(b)) return isNumber(a) && isNumber(b) && compareNumber(String(a), String(b)) === 0;
  if (Array.isArray(a) || Array.isArray(b)) {
    return Array.isArray(a) && Array.isArray(b) && a.length === b.length && a.every((item, i) => same(item, b[i]));
  }
  if (!isPlainObject(a) || !isPlainObject(b)) return false;
  const keys = Object.keys(a);
  return keys.length === Object.keys(b).length && keys.every((key) => Object.hasOwn(b, key) && same(a[key], b[key]));
}

/** Returns what the gate passed on, made of the sender's own values wherever those still say the same. */
export function restore(original: unknown, judged: Json): unknown {
  if (isPlainObject(original) && isPlainObject(judged)) {
    const own = (key: string, item: Json) => (Object.hasOwn(original, key) ? restore(original[key], item) : item);
    return Object.fromEntries(Object.entries(judged).map(([key, item]) => [key, own(key, item)]));
  }
  if (Array.isArray(original) && Array.isArray(judged) && original.length === judged.length) {
    return judged.map((item, i) => restore(original[i], item));
  }
  return same(toJson(original, true), judged) ? original : judged;
}
