// Stands between the OpenAI Agents SDK's runner and a guarded agent's model, for each turn.

import { AsyncLocalStorage } from "node:async_hooks";

import { RunContext, Runner, RunState } from "@openai/agents";
import type { Agent, AgentOutputItem, Model, ModelProvider, ModelRequest, StreamEvent } from "@openai/agents";

import { isSigned } from "./reasoning.ts";
import { checkSettings } from "./settings.ts";

/** How one run of a guarded agent is screened. */
export interface Turns {
  /** The agents that the run can reach. */
  agents: Pick<Agent, "model">[];
  /** Returns what may be shown of a turn's text. It may throw if the turn is the last. */
  screen: (text: string, isFinal: boolean) => Promise<string>;
  letsTokensThrough: boolean;
  /** The last text that passed unchanged. */
  passed?: string;
}

/** Returns how an agent's run is screened, or nothing if the agent is not guarded. */
type FindTurns = (agent: Agent, context: unknown) => Turns | undefined;

const UNMASKABLE = "[withheld by Tollbar] It holds something that cannot be masked in place.";

const running = new AsyncLocalStorage<Turns | undefined>();
/** The models and providers that are wrapped already. */
const wrappers = new WeakSet<object>();

/**
 * Wraps `Runner.run`, since only the runner knows which model a name stands for. In a run of an agent that is not
 * guarded, the wrapped models pass everything on.
 */
export function watchRuns(findTurns: FindTurns): void {
  const runner = Runner.prototype as unknown as {
    run: (this: Runner, agent: Agent, input: unknown, options?: { context?: unknown }) => Promise<unknown>;
  };
  const { run } = runner;
  runner.run = async function (agent, input, options) {
    const given = input instanceof RunState ? input._context : options?.context;
    const turns = findTurns(agent, given instanceof RunContext ? given.context : (given ?? {}));
    if (turns) {
      this.config.modelProvider = wrapProvider(this.config.modelProvider);
      for (const holder of [this.config, ...turns.agents]) {
        if (typeof holder.model === "object") holder.model = wrapModel(holder.model);
      }
    }
    return running.run(turns, () => run.call(this, agent, input, options));
  };
}

/** Reports whether the current run's last turn had this text, so that it need not be reported twice. */
export function hasPassed(text: string): boolean {
  return running.getStore()?.passed === text;
}

/** Returns an object that acts as the target, except for some methods. */
function override<T extends object>(target: T, methods: Partial<T>): T {
  if (wrappers.has(target)) return target;
  const wrapper = new Proxy(target, {
    get(_, name): unknown {
      const value: unknown = Reflect.get(Object.hasOwn(methods, name) ? methods : target, name);
      return typeof value === "function" && name !== "constructor" ? value.bind(target) : value; // for private fields
    },
  });
  wrappers.add(wrapper);
  return wrapper;
}

function wrapProvider(provider: ModelProvider): ModelProvider {
  return override(provider, { getModel: async (name) => wrapModel(await provider.getModel(name)) });
}

function wrapModel(model: Model): Model {
  return override(model, {
    async getResponse(request) {
      const turns = running.getStore();
      if (!turns) return model.getResponse(request);
      checkRequest(request);
      let response = await model.getResponse(request);
      if (!(await reasoningPasses(turns, response.output))) {
        response = { ...response, output: withoutReasoning(response.output), providerData: undefined };
      }
      if (isLoneText(response.output)) return response; // the output guardrail screens it
      const text = await replacement(turns, response.output);
      if (text === undefined) return response;
      return { ...response, output: rewritten(response.output, text), providerData: undefined };
    },
    getStreamedResponse(request) {
      const turns = running.getStore();
      if (turns) checkRequest(request);
      const events = model.getStreamedResponse(request);
      return !turns || turns.letsTokensThrough ? events : screenStream(turns, events);
    },
  });
}

function checkRequest({ modelSettings, input }: ModelRequest): void {
  checkSettings(modelSettings.providerData);
  for (const item of typeof input === "string" ? [] : input) {
    if (item.type === "unknown") checkSettings({ tools: item.providerData?.tools as unknown }); // it is sent as it is
  }
}

/** Holds a turn's events until it is whole. If its text or reasoning must change, the provider's own events are left out. */
async function* screenStream(turns: Turns, events: AsyncIterable<StreamEvent>): AsyncIterable<StreamEvent> {
  const held: StreamEvent[] = [];
  for await (const event of events) held.push(event);
  const done = held.findLast((event) => event.type === "response_done");
  if (!done) return; // the runner fails the turn
  const streamed = held.map((event) => (event.type === "output_text_delta" ? event.delta : "")).join("");
  const { id, usage } = done.response;
  const keepsReasoning = await reasoningPasses(turns, done.response.output);
  const output = keepsReasoning ? done.response.output : withoutReasoning(done.response.output);
  const text = await replacement(turns, output, streamed);
  if (text === undefined && keepsReasoning) {
    yield* held;
    return;
  }
  yield { type: "response_started" };
  yield { type: "output_text_delta", delta: text ?? streamed };
  yield {
    type: "response_done",
    response: { id, usage, output: text === undefined ? output : rewritten(output, text) },
  };
}

type Reasoning = Extract<AgentOutputItem, { type: "reasoning" }>;

function isUnsignedReasoning(item: AgentOutputItem): item is Reasoning {
  return item.type === "reasoning" && !isSigned(item.providerData);
}

/** Reports whether each way to read a turn's reasoning passes screening unchanged. */
async function reasoningPasses(turns: Turns, output: AgentOutputItem[]): Promise<boolean> {
  const texts = output.filter(isUnsignedReasoning).flatMap((item) => {
    const raw = (item.providerData?.content ?? []) as { text: string }[]; // the Responses API's
    return [...item.content, ...(item.rawContent ?? []), ...raw].map(({ text }) => text);
  });
  for (const text of new Set([texts.join(""), texts.join("\n")])) {
    if (text !== "" && (await turns.screen(text, false)) !== text) return false;
  }
  return true;
}

/** Empties the texts of reasoning. The items stay, with their ids and encrypted content, which the provider needs. */
function withoutReasoning<Item extends AgentOutputItem>(output: Item[]): Item[] {
  return output.map((item) => {
    if (!isUnsignedReasoning(item)) return item;
    return { ...item, content: [], rawContent: undefined, providerData: { ...item.providerData, content: undefined } };
  });
}

/** Screens each way to read a turn. Returns the text to show in its place, or nothing if it passes as it is. */
async function replacement(turns: Turns, output: AgentOutputItem[], streamed = ""): Promise<string | undefined> {
  const texts = textsOf(output);
  // An app may join the texts or show them apart, and a secret may match only one way.
  const readings = new Set([texts.join(""), texts.join("\n"), streamed].filter((text) => text !== ""));
  for (const text of readings) {
    const shown = await turns.screen(text, !hasCalls(output));
    if (shown !== text) return readings.size === 1 ? shown : UNMASKABLE;
    turns.passed = text;
  }
  return undefined;
}

function hasCalls(output: AgentOutputItem[]): boolean {
  return output.some((item) => item.type === "function_call");
}

type Message = Extract<AgentOutputItem, { role: "assistant" }>;

function isMessage(item: AgentOutputItem): item is Message {
  return "role" in item && item.role === "assistant";
}

function partsOf(output: AgentOutputItem[]): Message["content"] {
  return output.filter(isMessage).flatMap((message) => message.content);
}

function isLoneText(output: AgentOutputItem[]): boolean {
  const parts = partsOf(output);
  return parts.length === 1 && parts[0]?.type === "output_text" && !hasCalls(output);
}

function textsOf(output: AgentOutputItem[]): string[] {
  return partsOf(output).flatMap((part) => {
    if (part.type === "output_text") return [part.text];
    if (part.type === "refusal") return [part.refusal];
    return part.type === "audio" && part.transcript ? [part.transcript] : [];
  });
}

/** Puts the text in the first message, and empties the others. They stay, since reasoning may refer to them. */
function rewritten<Item extends AgentOutputItem>(output: Item[], text: string): Item[] {
  const first = output.find(isMessage);
  return output.map((item) =>
    isMessage(item) ? { ...item, content: [{ type: "output_text", text: item === first ? text : "" }] } : item,
  );
}
