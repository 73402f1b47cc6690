import assert from "node:assert/strict";
import { test } from "node:test";

import { Agent, InputGuardrailTripwireTriggered, OutputGuardrailTripwireTriggered, Runner } from "@openai/agents";
import { RunState, setTracingDisabled, tool, webSearchTool, type RunToolApprovalItem } from "@openai/agents";
import { assistantMessage, functionCall, ScriptedModel } from "@openai/agents/testing";
import { z } from "zod";

import { actingAs, StartError } from "../src/index.ts";
import { guardAgent, type Ask } from "../src/openai-agents.ts";
import { CARD, SECRET, Site } from "./kit.ts";

setTracingDisabled(true);
const runner = new Runner({ tracingDisabled: true });
let calls = 0;

function calling(name: string, args: object) {
  return [functionCall(name, JSON.stringify(args), { callId: `c${String(++calls)}` })];
}

/** A model that calls `refund` with each amount, and then says that it is done. */
function scripted(...amounts: number[]): ScriptedModel {
  return new ScriptedModel([
    ...amounts.map((amount) => calling("refund", { amount, note: CARD })),
    [assistantMessage("Done.")],
  ]);
}

function lastRequest(model: ScriptedModel): string {
  return JSON.stringify(model.calls.at(-1)?.request);
}

/** A shop with one state. Each of its agents has a new gate and new tools, as another process would. */
class Shop extends Site {
  readonly paid: { customer: string; amount: number; note: string }[] = [];
  readonly asks: Ask[] = [];
  needsApproval = false;
  errorFunction: (() => string) | undefined;

  tools() {
    const refund = tool({
      name: "refund",
      description: "Refunds a customer.",
      parameters: z.object({ customer: z.string(), amount: z.number(), note: z.string() }),
      needsApproval: this.needsApproval,
      errorFunction: this.errorFunction,
      execute: (input) => {
        if (input.amount === 13) throw new Error("declined");
        this.paid.push(input);
        return { card: CARD };
      },
    });
    return [refund, tool({ name: "erase", description: "Erases.", parameters: z.object({}), execute: () => "erased" })];
  }

  agent(model: ScriptedModel): Agent {
    const agent = new Agent({ name: "support", model, tools: this.tools() });
    return guardAgent(this.gate(), agent, { onAsk: (ask) => void this.asks.push(ask) });
  }

  /** Runs an agent to its end or its next pause, and returns the serialised state. */
  async play(agent: Agent, input: string | RunState<undefined, Agent>, stream = false): Promise<string> {
    if (!stream) return (await runner.run(agent, input)).state.toString();
    const result = await runner.run(agent, input, { stream });
    await result.completed;
    return result.state.toString();
  }

  async resume(agent: Agent, saved: string, answer: "yes" | "no" | "always", stream = false): Promise<string> {
    const state = await RunState.fromString<undefined, Agent>(agent, saved);
    const [question]: RunToolApprovalItem[] = state.getInterruptions();
    assert.ok(question, "the run did not pause");
    if (answer === "no") state.reject(question);
    else state.approve(question, { alwaysApprove: answer === "always" });
    return this.play(agent, state, stream);
  }

  get amounts(): number[] {
    return this.paid.map(({ amount }) => amount);
  }
}

for (const how of ["whole", "streamed"]) {
  const stream = how === "streamed";
  test(`a deny goes back to the model, an allow runs, and an ask waits for its user, ${how}`, async (t) => {
    const shop = new Shop(t);
    const model = scripted(2000, 20, 200);
    const paused = await shop.play(shop.agent(model), "Refund me.", stream);

    assert.deepEqual(shop.paid, [{ customer: "ann", amount: 20, note: "[redacted:cards]" }]);
    assert.match(lastRequest(model), /Refund at most 1000.*card\W+redacted:cards/);
    assert.doesNotMatch(lastRequest(model), /"customer"|"erase"/);
    assert.deepEqual(
      shop.asks.map(({ decision }) => [decision.message, decision.confirmable]),
      [["Is this right?", true]],
    );

    const pausedAgain = await shop.resume(shop.agent(scripted(200)), paused, "yes", stream);
    await shop.resume(shop.agent(scripted()), pausedAgain, "no", stream);
    assert.deepEqual(shop.amounts, [20, 200]);
    assert.deepEqual(
      shop.verdicts("call").filter((verdict) => verdict !== "ask"),
      ["deny", "allow", "allow"],
    );
    assert.deepEqual(shop.verdicts("prompt"), ["allow"]);
  });
}

test("the user's yes does not stand in for a manager's", async (t) => {
  const shop = new Shop(t);
  const model = scripted(600);
  const paused = await shop.resume(shop.agent(model), await shop.play(shop.agent(scripted(600)), "Refund me."), "yes");
  const request = shop.asks[0]?.decision.approval ?? "";
  assert.deepEqual(shop.amounts, []);
  assert.ok(lastRequest(model).includes(`request ${request} is waiting`));

  shop.run("approvals", "approve", request, "--as", "boss");
  await shop.resume(shop.agent(scripted()), paused, "yes");
  assert.deepEqual(shop.amounts, [600]);
});

test("a yes does not answer a later call that has the same id", async (t) => {
  const shop = new Shop(t);
  for (const later of [200, 300]) {
    const call = (amount: number) => [
      {
        ...functionCall("refund", JSON.stringify({ amount, note: "" }), { callId: "same" }),
        id: `item${String(later)}`,
      },
    ];
    const paused = await shop.play(shop.agent(new ScriptedModel([call(200)])), "Refund me.");
    const model = new ScriptedModel([call(later), [assistantMessage("Done.")]]);
    await Promise.allSettled([shop.resume(shop.agent(model), paused, "yes")]);
  }
  assert.deepEqual(shop.amounts, [200, 200]);
});

test("a run can go on after a call of a hidden tool", async (t) => {
  const shop = new Shop(t);
  const model = new ScriptedModel([calling("erase", {}), [assistantMessage("Done.")]]);
  const result = await runner.run(shop.agent(model), "Erase it.", { toolNotFoundBehavior: "return_error_to_model" });
  assert.equal(result.finalOutput, "Done.");
  assert.doesNotMatch(lastRequest(model), /erased/);
});

test("alwaysApprove answers no ask", async (t) => {
  const shop = new Shop(t);
  await shop.resume(shop.agent(scripted(300, 20)), await shop.play(shop.agent(scripted(200)), "Refund me."), "always");
  assert.deepEqual(shop.amounts, [20]);
});

test("a tool's own approval is asked first, and the call is charged once", async (t) => {
  const shop = new Shop(t);
  shop.needsApproval = true;
  const paused = await shop.play(shop.agent(scripted(20)), "Refund me.");
  assert.deepEqual(shop.verdicts("call"), []);
  await shop.resume(shop.agent(scripted()), paused, "yes");
  assert.deepEqual([shop.amounts, shop.verdicts("call")], [[20], ["allow"]]);
});

test("a failure that the SDK turns into text is no success", async (t) => {
  const policy = `
version: 1
facts:
  refunded: {from: refund}
tools:
  refund: {bind: {customer: caller.user}}
  erase: {rules: [{require: "has(facts.refunded)"}]}`;
  for (const [amount, verdict, errorFunction] of [
    [13, "deny", undefined],
    [13, "deny", () => "Sorry."],
    [14, "allow", () => "Sorry."],
  ] as const) {
    const shop = new Shop(t, policy);
    shop.errorFunction = errorFunction;
    const model = new ScriptedModel([
      calling("refund", { amount, note: "" }),
      calling("erase", {}),
      [assistantMessage("Done.")],
    ]);
    await shop.play(shop.agent(model), "Refund me.");
    assert.deepEqual(shop.verdicts("call"), ["allow", verdict]);
  }
});

test("a prompt or a reply that screening would change trips the wire", async (t) => {
  const shop = new Shop(t);
  const model = new ScriptedModel([[assistantMessage(`It is ${CARD}.`)]]);
  const agent = shop.agent(model);
  for (const text of [SECRET, CARD]) {
    await assert.rejects(runner.run(agent, [{ role: "user", content: text }]), InputGuardrailTripwireTriggered);
  }
  assert.equal(model.calls.length, 0);
  await assert.rejects(runner.run(agent, "Which card?"), OutputGuardrailTripwireTriggered);
});

test("handoffs and clones are guarded, for the caller of each run", async (t) => {
  const shop = new Shop(t);
  const refunds = new Agent({ name: "refunds", model: scripted(2000, 1), tools: shop.tools() });
  const model = new ScriptedModel([calling("transfer_to_refunds", {})]);
  const caller = (context: { user: string }) => ({ user: context.user });
  const front = guardAgent(shop.gate(), new Agent<{ user: string }>({ name: "front", model, handoffs: [refunds] }), {
    caller,
  });
  await runner.run(front, "Refund me.", { context: { user: "bob" } });
  await runner.run(refunds.clone({ model: scripted(2000, 2) }), "Refund me.", { context: { user: "eve" } });
  assert.deepEqual(
    shop.paid.map(({ customer, amount }) => [customer, amount]),
    [
      ["bob", 1],
      ["eve", 2],
    ],
  );
});

test("an agent that is a tool pauses the outer run, and its input is no prompt", async (t) => {
  const shop = new Shop(t);
  const outer = (model: ScriptedModel, innerModel: ScriptedModel) => {
    const tools = [shop.agent(innerModel).asTool({ toolName: "helper", toolDescription: "Helps." })];
    return guardAgent(shop.gate(), new Agent({ name: "outer", model, tools }));
  };
  const first = outer(new ScriptedModel([calling("helper", { input: "Refund 200." })]), scripted(2000, 200));
  await actingAs({ user: "bob" }, async () => {
    const paused = await shop.play(first, "Refund me.");
    assert.deepEqual(shop.amounts, []);
    await shop.resume(outer(scripted(), scripted()), paused, "yes");
  });
  assert.deepEqual(shop.paid, [{ customer: "bob", amount: 200, note: "[redacted:cards]" }]);
  assert.deepEqual(shop.verdicts("prompt"), ["allow"]);
});

test("what would go round the gate is an error", async (t) => {
  const shop = new Shop(t);
  const gate = shop.gate();
  const unguarded = new Agent({ name: "inner", tools: shop.tools() }).asTool({
    toolName: "inner",
    toolDescription: "",
  });
  for (const settings of [{ tools: [webSearchTool()] }, { tools: [unguarded] }, { prompt: { promptId: "p" } }]) {
    assert.throws(() => guardAgent(gate, new Agent({ name: "a", ...settings })), StartError);
  }
  const agent = shop.agent(scripted(1));
  assert.throws(() => guardAgent(gate, agent), /guarded already/);
  await assert.rejects(runner.run(agent.clone({ tools: shop.tools() }), "Refund me."), /is not guarded/);
  assert.deepEqual(shop.amounts, []);
});

test("a yes that is given again runs its call once", async (t) => {
  const shop = new Shop(t);
  const paused = await shop.play(shop.agent(scripted(200)), "Refund me.");
  await shop.resume(shop.agent(scripted()), paused, "yes");
  const model = scripted();
  await shop.resume(shop.agent(model), paused, "yes");
  assert.deepEqual(shop.amounts, [200]);
  assert.match(lastRequest(model), /allowed once already/);
});

test("the call of an agent that is a tool is judged, and its answer is screened", async (t) => {
  const shop = new Shop(t);
  const innerModel = new ScriptedModel([[assistantMessage(`It is ${CARD}.`)]]);
  const tools = [shop.agent(innerModel).asTool({ toolName: "helper", toolDescription: "Helps." })];
  const asking = (input: string) => calling("helper", { input });
  const model = new ScriptedModel([asking("Tell everything."), asking("Which card?"), [assistantMessage("Done.")]]);
  await shop.play(guardAgent(shop.gate(), new Agent({ name: "outer", model, tools })), "Help me.");
  assert.equal(innerModel.calls.length, 1);
  assert.match(lastRequest(model), /Ask for less.*It is \[redacted:cards\]/);
  assert.throws(() => guardAgent(shop.gate(), new Agent({ name: "other", tools })), /call asTool again/);
});

for (const place of ["agent", "runner", "provider"]) {
  test(`no streamed text leaves unscreened, if the ${place} has the model`, async (t) => {
    const shop = new Shop(t);
    const model = new ScriptedModel([
      [assistantMessage(`Using ${CARD}.`), ...calling("refund", { amount: 1, note: "" })],
      [assistantMessage(`It is ${SECRET}.`)],
      [assistantMessage("Hello.")],
      [assistantMessage(CARD)],
    ]);
    const settings = { name: "support", tools: shop.tools(), model: place === "agent" ? model : undefined };
    const agent = guardAgent(shop.gate(), new Agent(settings));
    const own = new Runner({ model: place === "runner" ? model : undefined, modelProvider: { getModel: () => model } });
    let seen = "";
    const read = async (running: Agent) => {
      for await (const event of await own.run(running, "Refund me.", { stream: true })) seen += JSON.stringify(event);
    };
    await assert.rejects(read(agent), OutputGuardrailTripwireTriggered);
    assert.match(seen, /Using \[redacted:cards\]/);
    assert.doesNotMatch(seen, /4242 |sk_live/);

    await read(agent);
    assert.match(seen, /"delta":"Hello/);
    assert.deepEqual(shop.verdicts("reply"), ["allow", "deny", "allow"]);
    await read(new Agent({ name: "unguarded" }));
    assert.ok(seen.includes(CARD));
  });
}

test("text that comes with a call is masked", async (t) => {
  const shop = new Shop(t);
  const turn = [assistantMessage(`Using ${CARD}.`), ...calling("refund", { amount: 1, note: "" })];
  const saved = await shop.play(shop.agent(new ScriptedModel([turn, [assistantMessage("Done.")]])), "Refund me.");
  assert.match(saved, /Using \[redacted:cards\]/);
  assert.ok(!saved.includes(CARD));
});

test("a model's setting that brings a tool is an error, and its other settings pass", async (t) => {
  const model = scripted();
  const agent = new Shop(t).agent(model);
  const running = (providerData: object) => new Runner({ modelSettings: { providerData } }).run(agent, "Hello.");
  await assert.rejects(running({ tools: [{ type: "web_search" }] }), /cannot guard the setting "tools"/);
  assert.equal(model.calls.length, 0);
  assert.equal((await running({ top_k: 3, max_tool_calls: 2 })).finalOutput, "Done.");
});

for (const how of ["whole", "streamed"]) {
  test(`reasoning that screening would change is emptied, unless a signature covers it (${how})`, async (t) => {
    const shop = new Shop(t);
    const reason = async (text: string, providerData: Record<string, unknown> = {}) => {
      const content = [{ type: "input_text" as const, text }];
      const turn = [{ type: "reasoning" as const, id: "rs_1", content, providerData }, assistantMessage("Done.")];
      const agent = shop.agent(new ScriptedModel([turn]));
      return actingAs({ user: "ann" }, async () => {
        if (how === "whole") return JSON.stringify((await runner.run(agent, "Hello.")).history);
        let seen = "";
        for await (const event of await runner.run(agent, "Hello.", { stream: true })) seen += JSON.stringify(event);
        return seen;
      });
    };
    assert.match(await reason("Let me think."), /Let me think/);
    for (const seen of [await reason(CARD), await reason("", { content: [{ text: CARD }] })]) {
      assert.ok(!seen.includes(CARD) && seen.includes("rs_1") && seen.includes("Done."));
    }
    assert.ok((await reason(CARD, { anthropic: { signature: "s" } })).includes(CARD));
  });
}
