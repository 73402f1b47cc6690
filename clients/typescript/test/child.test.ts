import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { folder, ROOT, scriptedGate, Site } from "./kit.ts";

test("only a valid, consistent answer to the event allows it", async (t) => {
  const gate = scriptedGate(t, "(e) => ({ ...allow(e), ...e.arguments })");
  for (const change of [{}, { later: 1 }, { toolAllowed: false, dryRun: "deny" }]) {
    assert.ok((await gate.check("pay", change)).allowed);
  }
  const changes = [
    { decision: "yes" },
    { decision: "deny" },
    { reason: "rule_failed" },
    { argumentsValid: false },
    { toolAllowed: false },
    { toolAllowed: "true" },
    { toolAllowed: false, dryRun: false },
    { tool: "other" },
    { arguments: null },
    { evaluations: ["a"] },
  ];
  for (const change of changes) assert.equal((await gate.check("pay", change)).reason, "unavailable");
  assert.equal((await gate.prompt("an allow without its text")).reason, "unavailable");
  assert.equal((await gate.run("script", { result: { stdout: "" } })).reason, "unavailable");

  const denied = await gate.check("pay", { decision: "deny", reason: "frozen", permit: "p", allowed: true });
  assert.deepEqual([denied.allowed, denied.arguments, denied.permit], [false, {}, undefined]);
});

test("a line that is no decision ends the child", async (t) => {
  for (const answer of ['() => "hello"', '(e) => ({ ...allow(e), id: "other" })']) {
    assert.equal((await scriptedGate(t, answer).check("pay", {})).reason, "unavailable");
  }
});

test("a timeout is a deny, and its late answer is not taken for another's", async (t) => {
  const answer = `(e) => {
    if (e.tool === "slow") return void (globalThis.late = allow(e));
    console.log(JSON.stringify(globalThis.late));
    return allow(e);
  }`;
  const gate = scriptedGate(t, answer);
  t.mock.timers.enable({ apis: ["setTimeout"] });
  const slow = gate.check("slow", { n: 1 });
  t.mock.timers.tick(60_000);
  t.mock.timers.reset();
  assert.equal((await slow).reason, "unavailable");
  assert.deepEqual((await gate.check("quick", { n: 2 })).arguments, { n: 2 });
});

test("a dead child is a deny, and is replaced unless the state died with it", async (t) => {
  const answer = '(e) => (e.tool === "die" ? process.exit(1) : allow(e))';
  const gates = [scriptedGate(t, answer), scriptedGate(t, answer, { state: "memory" })];
  for (const gate of gates) {
    assert.equal((await gate.check("die", {})).reason, "unavailable");
    assert.equal((await gate.check("pay", {})).reason, "unavailable");
  }
  await sleep(1100);
  const decisions = await Promise.all(gates.map((gate) => gate.check("pay", {})));
  assert.deepEqual(
    decisions.map(({ reason }) => reason),
    ["ok", "unavailable"],
  );
});

/** Runs a program that never closes its gate, and returns what it printed. */
function runToItsEnd(program: string, env: NodeJS.ProcessEnv): string {
  const source = `import { Gate } from ${JSON.stringify(join(ROOT, "clients/typescript/src/index.ts"))}; ${program}`;
  const args = ["--input-type=module", "--eval", source];
  return execFileSync(process.execPath, args, { env, encoding: "utf8", timeout: 60_000, stdio: "pipe" }).trim();
}

test("Node waits for an answer, and not for the child", (t) => {
  const site = new Site(t);
  assert.equal(runToItsEnd('new Gate().check("echo", {}).then((d) => console.log(d.reason))', site.environment), "ok");
  assert.deepEqual(site.verdicts("call"), ["allow"]);
});

test("Node does not wait for a child that has stopped reading", () => {
  // It ends when its parent does. The trial run has no marker yet, and ends at once.
  const script = '#!/bin/sh\n[ -e "$0.tried" ] || exec touch "$0.tried"\nwhile kill -0 $PPID; do sleep 0.1; done';
  const env = { ...process.env, TOLLBAR_BINARY: join(folder({ gate: script }), "gate") };
  const program = 'console.log((await new Gate({ timeoutMs: 100 }).prompt("a".repeat(5e6))).reason)';
  assert.equal(runToItsEnd(program, env), "unavailable");
});
