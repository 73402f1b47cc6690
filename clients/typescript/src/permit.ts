// Lets a tool refuse a call that did not pass the gate.

import { createPublicKey, type KeyObject } from "node:crypto";

import { compactVerify, errors } from "jose";

import { errorText } from "./errors.ts";
import { isPlainObject, parse, same, toJson, type Json, type JsonObject } from "./json.ts";

/** The permit does not allow this call. The message says why. */
export class InvalidPermit extends Error {
  override name = "InvalidPermit";

  constructor(why: string) {
    super(`the permit is refused: ${why}`);
  }
}

export interface Claims {
  iss: "tollbar";
  /** The permit's unique id. Store it under a unique key, in the transaction that writes. */
  jti: string;
  iat: number;
  exp: number;
  agent: string;
  user: string;
  tool: string;
  record: number;
  arguments: JsonObject;
  write?: { table: string; operation: string; columns: JsonObject; key?: string[]; unchecked?: string[] };
}

interface AgentKey {
  agent: string;
  key: KeyObject;
  algorithm: "EdDSA" | "ES256";
}

const NOT_A_PERMIT = "it is not a permit";

/**
 * Returns a permit's claims, or rejects with `InvalidPermit`. It does not keep a permit from being used twice.
 * `jwks` is what `tollbar keys jwks` prints, as text or parsed. Anything else is a `TypeError`.
 */
export async function verify(
  token: string | undefined,
  jwks: string | object,
  expected: { tool: string; arguments?: object },
): Promise<Claims> {
  const claims = await open(token, readKeys(jwks));
  if (claims.tool !== expected.tool) {
    throw new InvalidPermit(`it is for the tool ${quote(claims.tool)}, not ${quote(expected.tool)}`);
  }
  if (Date.now() >= claims.exp * 1000) throw new InvalidPermit("it has expired");
  // Arguments that are given as undefined, such as a request's missing body, must not skip the comparison.
  if ("arguments" in expected && !same(readArguments(expected.arguments), claims.arguments)) {
    throw new InvalidPermit("it is for other arguments");
  }
  return claims;
}

function quote(text: string): string {
  return JSON.stringify(text.slice(0, 60));
}

function readArguments(given: unknown): Json {
  try {
    return toJson(given);
  } catch (error) {
    throw new InvalidPermit(`the arguments cannot be read: ${errorText(error)}`);
  }
}

/** Returns the agents' keys by id. */
function readKeys(jwks: string | object): Map<unknown, AgentKey> {
  try {
    const { keys } = (typeof jwks === "string" ? JSON.parse(jwks) : jwks) as { keys: Record<string, unknown>[] };
    return new Map(keys.map((member) => [member.kid, readKey(member)]));
  } catch (cause) {
    throw new TypeError("this is not a set of agents' public keys; `tollbar keys jwks` prints one", { cause });
  }
}

function readKey(member: Record<string, unknown>): AgentKey {
  const { agent, kid, crv } = member;
  if (typeof agent !== "string" || typeof kid !== "string" || "d" in member || (crv !== "Ed25519" && crv !== "P-256")) {
    throw new TypeError("a key must have an id, name its agent, and be a public one on Ed25519 or P-256");
  }
  const key = createPublicKey({ key: member, format: "jwk" });
  return { agent, key, algorithm: crv === "Ed25519" ? "EdDSA" : "ES256" };
}

/** Checks a token's form and signature, and that its key may speak for its agent. */
async function open(token: string | undefined, keys: Map<unknown, AgentKey>): Promise<Claims> {
  if (!token) throw new InvalidPermit("there is none");
  const [header, claims] = readParts(token);
  // Both of the other members would change what the signature means.
  if (header.typ !== "JWT" || typeof header.kid !== "string" || "crit" in header || "b64" in header) {
    throw new InvalidPermit(NOT_A_PERMIT);
  }
  const signer = keys.get(header.kid);
  if (!signer) throw new InvalidPermit(`its key ${quote(header.kid)} is unknown or revoked`);
  try {
    await compactVerify(token, signer.key, { algorithms: [signer.algorithm] }); // jwtVerify would round the numbers
  } catch (error) {
    throw error instanceof errors.JOSEError ? new InvalidPermit("its signature is wrong") : error;
  }
  if (!isClaims(claims)) throw new InvalidPermit(NOT_A_PERMIT);
  if (claims.agent !== signer.agent) {
    const [named, signing] = [quote(claims.agent), quote(signer.agent)];
    throw new InvalidPermit(`it names the agent ${named}, and is signed with the key of ${signing}`);
  }
  return claims;
}

/** Returns a token's header and claims, which are not yet to be trusted. */
function readParts(token: string): [Record<string, unknown>, unknown] {
  try {
    const parts = token.split(".").map(decode);
    const decoder = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });
    const [header, claims] = parts.slice(0, 2).map((part) => parse(decoder.decode(part)));
    if (parts.length === 3 && isPlainObject(header)) return [header, claims];
  } catch {
    // It is refused below.
  }
  throw new InvalidPermit(NOT_A_PERMIT);
}

/** Decodes base64url, and refuses the other spellings that its readers take for the same bytes. */
function decode(part: string): Buffer {
  const bytes = Buffer.from(part, "base64url");
  if (bytes.toString("base64url") !== part) throw new SyntaxError("it is not in base64url");
  return bytes;
}

function isClaims(claims: unknown): claims is Claims {
  return (
    isPlainObject(claims) &&
    claims.iss === "tollbar" &&
    claims.jti !== "" &&
    [claims.jti, claims.agent, claims.user, claims.tool].every((value) => typeof value === "string") &&
    [claims.iat, claims.exp, claims.record].every(Number.isSafeInteger) &&
    isPlainObject(claims.arguments) &&
    (!("write" in claims) || isPlainObject(claims.write))
  );
}
