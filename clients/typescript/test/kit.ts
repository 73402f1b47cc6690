// What the tests share. Importing it keeps them away from the developer's state, keys and accounts.

import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import type { TestContext } from "node:test";

import { Gate, type GateOptions } from "../src/index.ts";

export const ROOT = resolve(import.meta.dirname, "../../..");
export const OUTER_ENVIRONMENT = { ...process.env };
/** The program under test, which `make build` makes. */
export const PROGRAM = resolve(process.env.TOLLBAR_BINARY ?? join(ROOT, "bin/tollbar"));

const scratch = mkdtempSync(join(tmpdir(), "tollbar-"));
process.on("exit", () => {
  rmSync(scratch, { recursive: true, force: true });
});
for (const name of Object.keys(process.env)) {
  if (/^(TOLLBAR|XDG|OPENAI|AI_GATEWAY|VERCEL|OTEL)_/.test(name)) Reflect.deleteProperty(process.env, name);
}
Object.assign(process.env, { HOME: scratch, TOLLBAR_BINARY: PROGRAM });

export const CARD = "4242 4242 4242 4242";
export const SECRET = "sk_" + "live_abcdefgh12345678";

/** `refund` is small enough, asks its user, asks a manager too, or is denied, by its amount. */
export const SHOP = `
version: 1
name: shop
screen:
  prompt: {cards: redact, secrets: deny}
  reply: {cards: redact, secrets: deny}
  arguments: {cards: redact}
  result: {cards: redact, secrets: deny}
tools:
  echo: {schema: true}
  helper: {rules: [{require: "!args.input.contains('everything')", message: Ask for less.}]}
  refund:
    bind: {customer: caller.user}
    rules:
      - {name: huge, require: args.amount <= 1000, message: Refund at most 1000.}
      - {name: medium, require: args.amount <= 100, else: ask, approvers: [user], message: Is this right?}
      - {name: large, require: args.amount <= 500, else: ask, approvers: [manager]}
    limits:
      - {name: total, sum: args.amount, per: caller.user, max: 1000, release: on-error}
`;

/** Makes a folder with these files. */
export function folder(files: Record<string, string> = {}): string {
  const path = mkdtempSync(join(scratch, "test-"));
  for (const [name, text] of Object.entries(files)) writeFileSync(join(path, name), text, { mode: 0o700 });
  return path;
}

/** A policy with a state of its own. */
export class Site {
  readonly path: string;
  readonly policy: string;
  readonly state: string;
  readonly logged: string[] = [];
  readonly #t: TestContext;

  constructor(t: TestContext, policy = SHOP) {
    this.#t = t;
    this.path = folder({ "tollbar.yaml": policy });
    this.policy = join(this.path, "tollbar.yaml");
    this.state = join(this.path, "state");
  }

  /** Starts a gate for the user ann, which is closed after the test. */
  gate(options: GateOptions = {}): Gate {
    const place = options.url ? {} : { policy: this.policy, state: this.state };
    const gate = new Gate({ ...place, caller: { user: "ann" }, log: (line) => this.logged.push(line), ...options });
    this.#t.after(() => gate.close());
    return gate;
  }

  get environment(): NodeJS.ProcessEnv {
    return { ...process.env, TOLLBAR_POLICY: this.policy, TOLLBAR_STATE: this.state };
  }

  /** Runs a command on the state, and returns what it printed. */
  run(...args: string[]): string {
    return execFileSync(PROGRAM, args, { env: this.environment, encoding: "utf8", stdio: "pipe" }).trim();
  }

  /** Returns the verdict of each record of one type, from the ledger. */
  verdicts(type: string): string[] {
    const lines = this.run("ledger", "export").split("\n");
    const headers = lines.map((line) => (JSON.parse(line) as { header?: { type: string; decision: string } }).header);
    return headers.flatMap((header) => (header?.type === type ? [header.decision] : []));
  }
}

/** Starts a gate whose program is a script. Its `answer` is the source of a function from an event to a line. */
export function scriptedGate(t: TestContext, answer: string, options: GateOptions = {}): Gate {
  const script = `#!${process.execPath}
    const allow = (e) => ({ id: e.id, tool: e.tool, decision: "allow", reason: "ok", argumentsValid: true,
      toolAllowed: true, arguments: e.arguments });
    require("node:readline").createInterface({ input: process.stdin }).on("line", async (line) => {
      const out = await (${answer})(JSON.parse(line));
      if (out !== undefined) console.log(typeof out === "string" ? out : JSON.stringify(out));
    });`;
  process.env.TOLLBAR_BINARY = join(folder({ "gate.cjs": script }), "gate.cjs");
  try {
    return new Site(t).gate(options);
  } finally {
    process.env.TOLLBAR_BINARY = PROGRAM;
  }
}
