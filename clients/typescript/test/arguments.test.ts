import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";

import { Agent, Runner, setTracingDisabled, tool as agentTool } from "@openai/agents";
import { assistantMessage, functionCall, ScriptedModel } from "@openai/agents/testing";
import { generateText, tool } from "ai";
import { MockLanguageModelV3 } from "ai/test";
import { z } from "zod";

import { guardTools } from "../src/ai.ts";
import type { Gate } from "../src/index.ts";
import { guardAgent } from "../src/openai-agents.ts";
import { Site } from "./kit.ts";

setTracingDisabled(true);

const POLICY = `
version: 1
tools:
  send:
    bind: {customer: caller.user}
    rules: [{require: "!has(args.to) || args.to != 'all'", message: Not to all.}]
`;

/** Has a model call `send` once, and returns what it is told. */
type Send = (gate: Gate, schema: z.ZodObject, input: string, execute: (args: unknown) => string) => Promise<string>;

const sendByAi: Send = async (gate, inputSchema, input, execute) => {
  const model = new MockLanguageModelV3({
    doGenerate: {
      content: [{ type: "tool-call", toolCallId: "c1", toolName: "send", input }],
      finishReason: { unified: "tool-calls", raw: undefined },
      usage: {
        inputTokens: { total: 1, noCache: 1, cacheRead: 0, cacheWrite: 0 },
        outputTokens: { total: 1, text: 1, reasoning: 0 },
      },
      warnings: [],
    },
  });
  const guarded = guardTools(gate, { send: tool({ inputSchema, execute }) });
  const { content } = await generateText({ model, prompt: "Send.", ...guarded });
  return content.map((part) => (part.type === "tool-error" ? String(part.error) : "")).join("");
};

const sendByAgent: Send = async (gate, parameters, input, execute) => {
  const model = new ScriptedModel([[functionCall("send", input, { callId: "c1" })], [assistantMessage("Done.")]]);
  const tools = [agentTool({ name: "send", description: "Sends.", parameters, execute })];
  await new Runner({ tracingDisabled: true }).run(guardAgent(gate, new Agent({ name: "a", model, tools })), "Send.");
  return JSON.stringify(model.calls.at(-1)?.request.input);
};

const customer = z.string();
const id = randomUUID();
/** Each case has a shape, what the model writes, and what the function gets or else what the model is told. */
const cases: [string, z.ZodRawShape, object, object | RegExp][] = [
  ["a default that a rule forbids", { customer, to: z.string().default("all") }, {}, /Not to all/],
  ["a default that it allows", { customer, to: z.string().default("bo") }, {}, { to: "bo" }],
  ["a default from a function", { customer, to: z.string().default(() => id) }, {}, { to: id }],
  ["a transform to what it forbids", { customer, to: z.string().toLowerCase() }, { to: "ALL" }, /Not to all/],
  ["a transform to what it allows", { customer, to: z.string().trim() }, { to: " bo " }, { to: "bo" }],
  ["a null", { customer, to: z.string().nullable().optional() }, { to: null }, { to: null }],
  ["a transform that goes on", { customer, to: z.string().overwrite((to) => to + "l") }, { to: "al" }, /change \W+to/],
  [
    "a changed bound argument",
    { customer: customer.toUpperCase(), to: z.string() },
    { to: "bo" },
    /change \W+customer/,
  ],
  ["no placeholder fits", { customer: customer.max(3), to: z.string().trim() }, { to: "all " }, /change \W+to/],
  ["none fits, and nothing changes", { customer: customer.max(3), to: z.string() }, { to: "bo" }, { to: "bo" }],
];

for (const [framework, send] of Object.entries({ "AI SDK": sendByAi, "Agents SDK": sendByAgent })) {
  for (const [name, shape, written, outcome] of cases) {
    test(`what runs is what was judged: ${name}, in the ${framework}`, async (t) => {
      const got: unknown[] = [];
      const execute = (args: unknown) => String(got.push(args));
      const told = await send(new Site(t, POLICY).gate(), z.object(shape), JSON.stringify(written), execute);
      assert.deepEqual(got, outcome instanceof RegExp ? [] : [{ customer: "ann", ...outcome }], told);
      if (outcome instanceof RegExp) assert.match(told, outcome);
    });
  }
}

test("a strict schema's null for an optional argument is no change", async (t) => {
  const got: unknown[] = [];
  const schema = z.object({ customer, to: z.string().optional() });
  const told = await sendByAgent(new Site(t, POLICY).gate(), schema, '{"to": null}', (args) => String(got.push(args)));
  assert.deepEqual(got, [{ customer: "ann" }], told);
});
