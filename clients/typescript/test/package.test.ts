import assert from "node:assert/strict";
import { readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { build, checkInstalled, checkSample, install, runIn, samples } from "./install.ts";
import { folder, ROOT } from "./kit.ts";

const CLIENT = join(ROOT, "clients/typescript");

/** The `model` of each framework's sample. It asks for 500, then for 80, and then says that it is done. */
const AI_MODEL = `
import { MockLanguageModelV4 } from "ai/test";
const usage = {
  inputTokens: { total: 1, noCache: 1, cacheRead: 0, cacheWrite: 0 },
  outputTokens: { total: 1, text: 1, reasoning: 0 },
};
const turn = <Part>(part: Part, unified: "stop" | "tool-calls") =>
  ({ content: [part], finishReason: { unified, raw: "" }, usage, warnings: [] });
const call = { type: "tool-call", toolName: "pay" } as const;
const paying = (amount: number) =>
  turn({ ...call, toolCallId: "c" + amount, input: JSON.stringify({ amount }) }, "tool-calls");
const done = turn({ type: "text", text: "Done." } as const, "stop");
const model = new MockLanguageModelV4({ doGenerate: [paying(500), paying(80), done] });
`;
const AGENTS_MODEL = `
import { setTracingDisabled } from "@openai/agents";
import { assistantMessage, functionCall, ScriptedModel } from "@openai/agents/testing";
setTracingDisabled(true);
const paying = (amount: number) => [functionCall("pay", JSON.stringify({ amount }), { callId: "c" + amount })];
const model = new ScriptedModel([paying(500), paying(80), [assistantMessage("Done.")]]);
`;

test("the packed package runs the manual's samples, with no program on PATH", async (t) => {
  const packed = folder();
  const app = install(join(packed, build(CLIENT, "npm", "pack", "--silent", "--pack-destination", packed)));

  await t.test("with no framework installed", () => {
    checkInstalled(app);
  });

  await t.test("and permits", () => {
    const state = `--state=${join(app, "state")}`;
    runIn(app, "node_modules/.bin/tollbar", "keys", "add", "--agent=support", state);
    writeFileSync(join(app, "jwks.json"), runIn(app, "node_modules/.bin/tollbar", "keys", "jwks", state));
    writeFileSync(join(app, "permits.yaml"), samples("Permits", "yaml"));
    checkSample(app, "permits.ts", 'process.env.TOLLBAR_STATE = "state";\n' + samples("Permits"));
  });

  await t.test("with each framework", () => {
    for (const name of ["ai", "@openai", "zod", "@types"]) {
      symlinkSync(join(CLIENT, "node_modules", name), join(app, "node_modules", name));
    }
    checkSample(app, "ai.ts", AI_MODEL + samples("Vercel AI SDK"));
    checkSample(app, "agents.ts", AGENTS_MODEL + samples("OpenAI Agents SDK"));
  });

  await t.test("whose types fit its declarations", () => {
    const flags = ["--strict", "--noEmit", "--skipLibCheck", "--module", "nodenext", "--types", "node"];
    const tsc = join(CLIENT, "node_modules/typescript/bin/tsc");
    runIn(app, process.execPath, tsc, ...flags, "guard.ts", "permits.ts", "ai.ts", "agents.ts");
  });
});

test("the root's manifest, which npm reads for a git URL, describes the same package", () => {
  const read = (path: string): object => {
    const text = readFileSync(join(path, "package.json"), "utf8").replaceAll("clients/typescript/", "");
    const manifest = JSON.parse(text) as { devDependencies: { typescript: string } };
    return { ...manifest, type: null, files: null, devDependencies: manifest.devDependencies.typescript };
  };
  assert.deepEqual(read(ROOT), read(CLIENT));
});
