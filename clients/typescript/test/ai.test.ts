import assert from "node:assert/strict";
import { test, type TestContext } from "node:test";
import { setImmediate } from "node:timers/promises";

import { generateText, simulateReadableStream, stepCountIs, streamText, tool, ToolLoopAgent } from "ai";
import type { ModelMessage, ToolSet } from "ai";
import { MockLanguageModelV3 } from "ai/test";
import { z } from "zod";

import { guardTools, type Ask, type GuardToolsOptions } from "../src/ai.ts";
import { actingAs, Refused, StartError } from "../src/index.ts";
import { CARD, SECRET, Site } from "./kit.ts";

/* eslint-disable @typescript-eslint/no-deprecated -- the tests use what both versions of the SDK have */

const usage = {
  inputTokens: { total: 1, noCache: 1, cacheRead: 0, cacheWrite: 0 },
  outputTokens: { total: 1, text: 1, reasoning: 0 },
};

/** More parts than a stream buffers, so that what follows them waits for the reader. */
const thinking = [
  { type: "reasoning-start", id: "r" } as const,
  ...Array.from({ length: 100 }, () => ({ type: "reasoning-delta", id: "r", delta: "Hm." }) as const),
  { type: "reasoning-end", id: "r" } as const,
];

/** A model that says each text, and calls `refund` with each text that is JSON. All its calls have one id. */
function scripted(...turns: string[]): MockLanguageModelV3 {
  const next = () => {
    const text = turns.shift() ?? "Done.";
    const call = { type: "tool-call", toolCallId: "c1", toolName: "refund", input: text } as const;
    const unified = text.startsWith("{") ? ("tool-calls" as const) : ("stop" as const);
    return { text, call: unified === "stop" ? undefined : call, finishReason: { unified, raw: undefined } };
  };
  return new MockLanguageModelV3({
    doGenerate: () => {
      const { text, call, finishReason } = next();
      return Promise.resolve({ content: [call ?? { type: "text", text }], finishReason, usage, warnings: [] });
    },
    doStream: () => {
      const { text, call, finishReason } = next();
      const deltas = text.split(/(?= )/).map((delta) => ({ type: "text-delta", id: "t", delta }) as const);
      const parts = call
        ? [call]
        : [{ type: "text-start", id: "t" } as const, ...deltas, { type: "text-end", id: "t" } as const];
      const chunks = [...thinking, ...parts, { type: "finish", finishReason, usage } as const];
      return Promise.resolve({
        stream: simulateReadableStream({ chunks, initialDelayInMs: null, chunkDelayInMs: null }),
      });
    },
  });
}

function lastRequest(model: MockLanguageModelV3): string {
  return JSON.stringify([...model.doGenerateCalls, ...model.doStreamCalls].at(-1));
}

/** A shop with one state. Each of its runs has a new gate and new tools, as another process would. */
class Shop extends Site {
  readonly paid: object[] = [];
  readonly asks: Ask[] = [];
  needsApproval = false;

  guarded(options: GuardToolsOptions<ToolSet> = {}) {
    const refund = tool({
      description: "Refunds a customer.",
      inputSchema: z.object({ customer: z.string(), amount: z.number(), note: z.string().optional() }),
      needsApproval: this.needsApproval,
      execute: (input) => {
        this.paid.push(input);
        return { card: CARD };
      },
    });
    const erase = tool({ inputSchema: z.object({}), execute: () => "erased" });
    const onAsk = (ask: Ask) => void this.asks.push(ask);
    return { stopWhen: stepCountIs(9), ...guardTools<ToolSet>(this.gate(), { refund, erase }, { onAsk, ...options }) };
  }

  /** Runs the agent, and returns the whole history as it would come back from storage. */
  async chat(how: string, model: MockLanguageModelV3, messages: ModelMessage[]): Promise<ModelMessage[]> {
    const settings = { model, messages, ...this.guarded() };
    const result = how === "whole" ? await generateText(settings) : streamText(settings);
    // Version 6 has them in the response.
    const added = (await (result as Partial<typeof result>).responseMessages) ?? (await result.response).messages;
    return JSON.parse(JSON.stringify([...messages, ...added])) as ModelMessage[];
  }
}

const opening: ModelMessage[] = [{ role: "user", content: "Refund me." }];

/** Returns a paused history with the user's answer. */
function answered(history: ModelMessage[], approved: boolean): ModelMessage[] {
  const last = history.at(-1);
  const parts = last?.role === "assistant" && Array.isArray(last.content) ? last.content : [];
  const request = parts.find((part) => part.type === "tool-approval-request");
  assert.ok(request, "the run did not pause");
  return [
    ...history,
    { role: "tool", content: [{ type: "tool-approval-response", approvalId: request.approvalId, approved }] },
  ];
}

function eachWay(name: string, body: (t: TestContext, how: string) => Promise<void>): void {
  for (const how of ["whole", "streamed"]) test(`${name}, ${how}`, (t) => body(t, how));
}

eachWay("a deny goes back to the model, an allow runs, and an ask waits for its user", async (t, how) => {
  const shop = new Shop(t);
  const model = scripted('{"amount": 2000}', `{"amount": 20, "note": "${CARD}"}`, '{"amount": 200}');
  const paused = await shop.chat(how, model, opening);

  assert.deepEqual(shop.paid, [{ customer: "ann", amount: 20, note: "[redacted:cards]" }]);
  assert.match(lastRequest(model), /Refund at most 1000.*"card":"\[redacted:cards\]"/);
  assert.doesNotMatch(lastRequest(model), /"customer"|"erase"/);
  assert.deepEqual(
    shop.asks.map(({ decision }) => [decision.message, decision.confirmable]),
    [["Is this right?", true]],
  );

  // The model repeats the call under the same id, which the yes does not answer.
  const resumed = await shop.chat(how, scripted('{"amount": 200}'), answered(paused, true));
  assert.deepEqual(shop.paid.slice(1), [{ customer: "ann", amount: 200 }]);
  await shop.chat(how, scripted(), answered(resumed, false));
  assert.equal(shop.paid.length, 2);
  assert.deepEqual(
    shop.verdicts("call").filter((verdict) => verdict !== "ask"),
    ["deny", "allow", "allow"],
  );
});

test("the user's yes does not stand in for a manager's", async (t) => {
  const shop = new Shop(t);
  const model = scripted();
  const early = await shop.chat(
    "whole",
    model,
    answered(await shop.chat("whole", scripted('{"amount": 600}'), opening), true),
  );
  const request = shop.asks[0]?.decision.approval ?? "";
  assert.deepEqual(shop.paid, []);
  assert.ok(lastRequest(model).includes(`request ${request} is waiting`));

  const paused = await shop.chat("whole", scripted('{"amount": 600}'), [...early, ...opening]);
  assert.equal(shop.asks[1]?.decision.confirmable, false);
  shop.run("approvals", "approve", request, "--as", "boss");
  await shop.chat("whole", scripted(), answered(paused, true));
  assert.deepEqual(shop.paid, [{ customer: "ann", amount: 600 }]);
});

test("a tool's own approval is asked first, and the call is charged once", async (t) => {
  const shop = new Shop(t);
  shop.needsApproval = true;
  const paused = await shop.chat("whole", scripted('{"amount": 20}'), opening);
  assert.deepEqual([shop.paid, shop.verdicts("call")], [[], []]);
  await shop.chat("whole", scripted(), answered(paused, true));
  assert.deepEqual([shop.paid.length, shop.verdicts("call")], [1, ["allow"]]);
});

test("the app's automatic approval answers no ask", async (t) => {
  const shop = new Shop(t);
  const model = scripted('{"amount": 200}', '{"amount": 200}');
  await generateText({ model, prompt: "Refund me.", ...shop.guarded(), toolApproval: () => "approved" });
  assert.deepEqual(shop.paid, []);
});

eachWay("prompts and replies are screened, in later steps and turns too", async (t, how) => {
  const shop = new Shop(t);
  const model = scripted('{"amount": 1}', `It is ${CARD}.`);
  const history = await shop.chat(how, model, [{ role: "user", content: `Use ${CARD}.` }]);
  assert.deepEqual(shop.verdicts("prompt"), ["allow"]);
  assert.match(JSON.stringify(history.at(-1)), /It is \[redacted:cards\]\./);
  assert.doesNotMatch(lastRequest(model), /4242/);

  await shop.chat(how, model, [...history, { role: "user", content: [{ type: "text", text: SECRET }] }, ...opening]);
  assert.doesNotMatch(lastRequest(model), /4242|sk_live/);
});

test("a denied prompt does not reach the model, and what prepareStep adds is no prompt", async (t) => {
  const shop = new Shop(t);
  const model = scripted('{"amount": 1}');
  await assert.rejects(generateText({ model, prompt: SECRET, ...shop.guarded() }), Refused);
  assert.equal(model.doGenerateCalls.length, 0);

  const summary: ModelMessage = { role: "user", content: "A model's summary." };
  const settings = shop.guarded({ prepareStep: ({ messages }) => ({ messages: [summary, ...messages] }) });
  await generateText({ model, prompt: "Refund me.", ...settings });
  assert.match(lastRequest(model), /A model's summary/);
  assert.deepEqual([shop.paid.length, shop.verdicts("prompt")], [1, ["deny", "allow"]]);
});

test("one agent streams for several callers at once, whoever reads the streams", async (t) => {
  const shop = new Shop(t);
  const settings = shop.guarded();
  const start = (user: string, amount: number) => {
    const agent = new ToolLoopAgent({
      model: scripted('{"amount": 2000}', `{"amount": ${String(amount)}}`),
      ...settings,
    });
    return actingAs({ user, session: user }, () => agent.stream({ prompt: "Refund me." }));
  };
  const streams = await Promise.all([start("bob", 1), start("eve", 2)]);
  await actingAs({ user: "reader" }, async () => {
    for (const stream of streams) {
      await stream.toUIMessageStream().pipeTo(new WritableStream({ write: () => setImmediate() }));
    }
  });
  assert.deepEqual(
    new Set(shop.paid),
    new Set([
      { customer: "bob", amount: 1 },
      { customer: "eve", amount: 2 },
    ]),
  );
});

test("a number that the SDK has rounded does not run", async (t) => {
  const shop = new Shop(t);
  const model = scripted('{"amount": -9007199254740993}');
  await shop.chat("whole", model, opening);
  assert.deepEqual(shop.paid, []);
  assert.match(lastRequest(model), /may have been rounded/);
});

test("what would go round the gate is an error", async (t) => {
  const shop = new Shop(t);
  const inBrowser = tool({ inputSchema: z.object({}), outputSchema: z.string() });
  assert.throws(() => guardTools(shop.gate(), { inBrowser }), StartError);

  const settings = { model: scripted('{"amount": 1}'), prompt: "Refund me.", ...shop.guarded() };
  const tools: ToolSet = { ...settings.tools, inBrowser };
  await assert.rejects(generateText({ ...settings, tools }), /is not guarded/);
  await assert.rejects(generateText({ ...settings, prepareStep: () => undefined }), /has replaced/);
  assert.deepEqual(shop.paid, []);
});

eachWay("a yes that is sent again, or twice at once, runs its call once", async (t, how) => {
  const shop = new Shop(t);
  const history = answered(await shop.chat(how, scripted('{"amount": 200}'), opening), true);
  await Promise.all([shop.chat(how, scripted(), history), shop.chat(how, scripted(), history)]);
  const model = scripted();
  await shop.chat(how, model, history);
  assert.equal(shop.paid.length, 1);
  assert.match(lastRequest(model), /allowed once already/);

  // The replays have left no approval behind, and a new yes counts.
  await shop.chat(how, scripted(), answered(await shop.chat(how, scripted('{"amount": 200}'), opening), true));
  assert.equal(shop.paid.length, 2);
});

test("a provider's option that brings a tool is an error, and its other options pass", async (t) => {
  const shop = new Shop(t);
  const model = scripted();
  const settings = { model, prompt: "Hello.", ...shop.guarded() };
  for (const options of [{ mcpServers: [{ name: "a" }] }, { extraBody: { web_search_options: {} } }]) {
    await assert.rejects(generateText({ ...settings, providerOptions: { any: options } }), /cannot guard the setting/);
  }
  assert.equal(model.doGenerateCalls.length, 0);
  const harmless = { parallelToolCalls: true, serviceTier: "flex", metadata: { agent: "a" }, mcpServers: [] };
  assert.equal((await generateText({ ...settings, providerOptions: { agentic: harmless } })).text, "Done.");
});

for (const how of ["whole", "streamed"]) {
  test(`reasoning is screened unless a signature covers it (${how})`, async (t) => {
    const shop = new Shop(t);
    const reason = async (text: string, providerMetadata: Record<string, Record<string, string>>) => {
      const finishReason = { unified: "stop", raw: undefined } as const;
      const chunks = [
        { type: "reasoning-start", id: "r" } as const,
        ...[text.slice(0, 8), text.slice(8)].map((delta) => ({ type: "reasoning-delta", id: "r", delta }) as const),
        { type: "reasoning-delta", id: "r", delta: "", providerMetadata } as const,
        { type: "reasoning-end", id: "r" } as const,
        { type: "finish", finishReason, usage } as const,
      ];
      const model = new MockLanguageModelV3({
        doGenerate: { content: [{ type: "reasoning", text, providerMetadata }], finishReason, usage, warnings: [] },
        doStream: { stream: simulateReadableStream({ chunks }) },
      });
      const history = await shop.chat(how, model, opening);
      assert.deepEqual((history.at(-1)?.content[0] as { providerOptions: object }).providerOptions, providerMetadata);
      return (history.at(-1)?.content[0] as { text: string }).text;
    };
    assert.equal(await reason("Let me think.", { openai: { itemId: "rs_1" } }), "Let me think.");
    assert.equal(await reason(CARD, { openai: { reasoningEncryptedContent: "e" } }), "[redacted:cards]");
    assert.equal(await reason(CARD, { anthropic: { signature: "s" } }), CARD);
  });
}
