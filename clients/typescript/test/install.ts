// Installs the package as a user would, outside the checkout, and runs the manual's samples with it.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

import { folder, OUTER_ENVIRONMENT, ROOT } from "./kit.ts";

const MANUAL = readFileSync(join(ROOT, "docs/typescript.md"), "utf8");

/** Runs a program with the developer's settings, which npm and Go need for their caches. */
export function build(cwd: string, program: string, ...args: string[]): string {
  return execFileSync(program, args, { cwd, env: OUTER_ENVIRONMENT, encoding: "utf8", stdio: "pipe" }).trim();
}

/** Returns the code of the manual's blocks in one language, under one heading. */
export function samples(heading: string, language = "ts"): string {
  const section = MANUAL.split("\n## ").find((text) => text.startsWith(heading + "\n")) ?? "";
  const blocks = [...section.matchAll(/^```(\w+)\n(.*?)^```/gms)].filter((block) => block[1] === language);
  assert.ok(blocks.length > 0, `there is no sample under "${heading}"`);
  return blocks.map((block) => block[2]).join("\n");
}

/** Makes an app with the manual's policy, installs the package in it, and returns its folder. */
export function install(source: string): string {
  const app = folder({ "package.json": '{"type": "module"}', "tollbar.yaml": samples("Guard a function", "yaml") });
  build(app, "npm", "install", "--prefer-offline", "--no-audit", "--no-fund", source);
  return app;
}

/** Runs a program in an app, with a new state and nothing on PATH. */
export function runIn(app: string, program: string, ...args: string[]): string {
  return execFileSync(program, args, { cwd: app, env: { HOME: folder(), PATH: "" }, encoding: "utf8" });
}

/** Runs a sample, and checks that it prints what the comments after its `console.log` calls say. */
export function checkSample(app: string, name: string, code: string): void {
  writeFileSync(join(app, name), code);
  const promised = [...code.matchAll(/console\.log\(.*\); \/\/ (.*\n)/g)].map((match) => match[1]);
  assert.ok(promised.length > 0);
  assert.equal(runIn(app, process.execPath, name), promised.join(""));
}

export function checkInstalled(app: string): void {
  checkSample(app, "guard.ts", samples("Guard a function"));
  assert.match(runIn(app, "node_modules/.bin/tollbar", "version"), /^tollbar /);
}
