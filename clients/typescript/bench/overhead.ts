// Times a call through the client, beside the same call on a bare pipe to `tollbar check`. Its argument is the program.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";

import { Gate } from "../src/index.ts";

const CALLS = 3000;
const MOST_ADDED_MS = 1;
const POLICY = `
version: 1
tools:
  pay:
    schema: {type: object, properties: {to: {type: string}, amount: {type: number}, note: {type: string}}}
    rules: [{require: args.amount <= 100}]
    limits: [{name: total, sum: args.amount, per: caller.user, max: 1000000000}]
`;
const ARGUMENTS = { to: "DE89370400440532013000", amount: 12.5, note: "Lunch on Friday" };

const program = resolve(process.argv[2] ?? "bin/tollbar");
process.env.TOLLBAR_BINARY = program;
const folder = mkdtempSync(join(tmpdir(), "tollbar-"));
const policy = join(folder, "tollbar.yaml");
writeFileSync(policy, POLICY);
const gate = new Gate(policy, { state: join(folder, "client"), caller: { user: "ann" } });
const pipe = spawn(program, ["check", `--policy=${policy}`, `--state=${join(folder, "bare")}`], {
  stdio: ["pipe", "pipe", "inherit"],
});

/** Each way to make a call returns whether it was allowed. */
const bare = {
  name: "tollbar check",
  times: [] as number[],
  async call(line: string) {
    pipe.stdin.write(line);
    const [answer] = (await once(pipe.stdout, "data")) as [Buffer];
    return answer.includes('"decision":"allow"');
  },
};
const client = {
  name: "Gate.check",
  times: [] as number[],
  call: async () => (await gate.check("pay", ARGUMENTS)).allowed,
};

// They take turns at each call, so that the machine's load falls on each alike.
for (let id = 0; id < CALLS; id++) {
  const line = JSON.stringify({ id, session: "s", caller: { user: "ann" }, tool: "pay", arguments: ARGUMENTS }) + "\n";
  for (const way of [bare, client]) {
    const start = performance.now();
    const isAllowed = await way.call(line);
    way.times.push(performance.now() - start);
    if (!isAllowed) throw new Error(`${way.name} refused a call, which may be quicker`);
  }
}
pipe.stdin.end();
await Promise.all([gate.close(), once(pipe, "exit")]);
rmSync(folder, { recursive: true });

function quantile(times: number[], share: number): number {
  return times.toSorted((a, b) => a - b)[Math.floor(times.length * share)] ?? NaN;
}

const base = quantile(bare.times, 0.5);
for (const { name, times } of [bare, client]) {
  const median = quantile(times, 0.5);
  const figures = [median, quantile(times, 0.99), median - base, median / base].map((figure) => figure.toFixed(2));
  console.log("%s median %s ms  p99 %s ms  adds %s ms  %s x", name.padEnd(14), ...figures);
}
if (quantile(client.times, 0.5) - base > MOST_ADDED_MS) {
  console.error("the client adds more than %d ms", MOST_ADDED_MS);
  process.exitCode = 1;
}
