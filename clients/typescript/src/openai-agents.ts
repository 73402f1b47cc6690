// Guards an agent of the OpenAI Agents SDK. Start with `guardAgent`.

import { randomUUID } from "node:crypto";

import { Agent, Handoff, OutputGuardrailTripwireTriggered, withCustomSpan } from "@openai/agents";
import type { AgentInputItem, FunctionTool, GuardrailFunctionOutput, InputGuardrail } from "@openai/agents";
import type { RunContext, Tool } from "@openai/agents";
import { prepareFunctionToolInput } from "@openai/agents-core/utils/internal";

import { Toolbox, writable, type AdapterOptions, type Call, type Definition } from "./adapter.ts";
import { changeAfterJudging, type Parsed } from "./arguments.ts";
import { currentCaller, isInsideTool, runAsTool, type Caller } from "./caller.ts";
import type { Decision } from "./decision.ts";
import { StartError } from "./errors.ts";
import type { Gate } from "./gate.ts";
import { runAllowed } from "./guard.ts";
import { parse, same, stringify, toJson } from "./json.ts";
import { hasPassed, watchRuns, type Turns } from "./openai-turns.ts";

export type { Ask } from "./adapter.ts";

// eslint-disable-next-line @typescript-eslint/no-explicit-any -- the SDK's own way to say "any agent"
type AnyAgent<Context = any> = Agent<Context, any>;

export interface GuardAgentOptions<Context> extends AdapterOptions {
  /** A caller, or a function of the run's context that returns one. */
  caller?: Caller | ((context: Context) => Caller);
  /** Agents that no handoff reaches. They are guarded and pinned along with this one. */
  otherAgents?: AnyAgent<Context>[];
  /** Lets a streamed turn through as it comes. Only the final output is then screened, after it has left. */
  stream?: boolean;
}

/** Puts an agent behind the gate, with each agent that it hands off to. They are changed in place. */
export function guardAgent<A extends AnyAgent>(
  gate: Gate,
  agent: A,
  options: GuardAgentOptions<A extends AnyAgent<infer Context> ? Context : never> = {},
): A {
  const agents = reach([agent, ...(options.otherAgents ?? [])]);
  const taken = agents.find((each) => guardedAgents.has(each));
  if (taken) {
    throw new StartError(
      `the agent "${taken.name}" is guarded already; guard agents that share one together, in otherAgents`,
    );
  }
  const guard = new Guard(gate, define(agents), options as GuardAgentOptions<unknown>);
  for (const each of agents) guard.take(each);
  return agent;
}

const GUARDRAIL = "tollbar";

const guardedAgents = new WeakSet<AnyAgent>();
/** The app's own tool, by its guarded copy. */
const originals = new WeakMap<Tool, FunctionTool>();
/** The definitions of a guarded agent's tools, by each tool that `asTool` made of that agent. */
const agentTools = new WeakMap<Tool, Definition[]>();
/** Each guard by its input guardrail, which an agent's clones have too. */
const guards = new WeakMap<object, Guard>();

watchRuns((agent, context) => {
  const guard = agent.inputGuardrails.map((guardrail) => guards.get(guardrail)).find(Boolean);
  return guard?.turns(agent, context);
});

class Guard {
  readonly #gate: Gate;
  readonly #definitions: Definition[];
  readonly #options: GuardAgentOptions<unknown>;
  readonly #toolbox: Toolbox;
  /** The decisions of the approval step, by run and then by call. */
  readonly #decided = new WeakMap<RunContext, Map<string, Decision>>();
  /** The tools from `asTool` that this guard has taken. */
  readonly #agentTools = new WeakSet<Tool>();

  constructor(gate: Gate, definitions: Definition[], options: GuardAgentOptions<unknown>) {
    this.#gate = gate;
    this.#definitions = definitions;
    this.#options = options;
    this.#toolbox = new Toolbox(gate, () => Promise.resolve(definitions), options.onAsk);
  }

  /** Replaces an agent's tools and adds its guardrails. Both are settings, so its clones have them too. */
  take(agent: AnyAgent): void {
    guardedAgents.add(agent);
    agent.tools = agent.tools.map((tool) =>
      agentTools.has(tool) ? this.#takeAgentTool(tool) : this.#wrap(original(tool)),
    );
    const isOwn = ({ name }: { name: string }) => name !== GUARDRAIL;
    const guardrail: InputGuardrail = {
      name: GUARDRAIL,
      runInParallel: false,
      execute: (run) => this.#prompt(run.agent, run.input, run.context),
    };
    guards.set(guardrail, this);
    agent.inputGuardrails = [guardrail, ...agent.inputGuardrails.filter(isOwn)];
    agent.outputGuardrails = [
      { name: GUARDRAIL, execute: (run) => this.#reply(run.agentOutput, run.context) },
      ...agent.outputGuardrails.filter(isOwn),
    ];

    // The SDK does not say which agent is behind such a tool, so it is noted when the tool is made.
    const asTool = agent.asTool.bind(agent) as unknown as (options: unknown) => FunctionTool;
    const asGuardedTool = (options: unknown): FunctionTool => {
      const tool = asTool(options);
      const { invoke } = tool;
      tool.invoke = (...args) => runAsTool(undefined, () => invoke(...args)); // also under an unguarded agent
      agentTools.set(tool, this.#definitions);
      return tool;
    };
    Object.defineProperty(agent, "asTool", { value: asGuardedTool });
  }

  /** Returns how one run of an agent is screened. */
  turns(agent: AnyAgent, context: unknown): Turns {
    const caller = this.#caller({ context });
    const isNested = isInsideTool();
    const screen = async (text: string, isFinal: boolean) => {
      const decision = await this.#gate.reply(text, { caller });
      const output = verdict(text, decision);
      if (isFinal && !isNested && output.tripwireTriggered) {
        const result = { guardrail: { type: "output", name: GUARDRAIL } as const, agent, agentOutput: text, output };
        throw new OutputGuardrailTripwireTriggered("The gate stopped the reply.", result);
      }
      return decision.allowed ? decision.text : decision.explain();
    };
    return { agents: reach([agent]), screen, letsTokensThrough: this.#options.stream === true };
  }

  /** Guards a tool from `asTool` in place, since the SDK finds a paused agent by that very object. */
  #takeAgentTool(tool: Tool): Tool {
    if (this.#agentTools.has(tool)) return tool;
    if (originals.has(tool)) {
      throw new StartError(`the tool "${tool.name}" is guarded already; call asTool again for each guardAgent`);
    }
    this.#agentTools.add(tool);
    return this.#wrap({ ...(tool as FunctionTool) }, tool as FunctionTool);
  }

  /** Makes `shown` the guarded form of a tool. */
  #wrap(tool: FunctionTool, shown: FunctionTool = { ...tool }): FunctionTool {
    const members: Partial<FunctionTool> = {
      outputSchema: undefined, // a refusal would not fit
      isEnabled: async (run, agent) => {
        const definition = (await this.#toolbox.visible(this.#caller(run)))?.get(tool.name);
        if (!definition) return false;
        shown.description = definition.description ?? "";
        shown.parameters = definition.inputSchema as FunctionTool["parameters"];
        return tool.isEnabled(run, agent);
      },
      needsApproval: async (run, input, callId = "") => {
        if (await tool.needsApproval(run, input, callId)) return true; // it is judged and charged after the answer
        const call = this.#call(tool, run, input, callId);
        const decision = await this.#toolbox.checkBeforeApproval(call);
        if (decision.decision === "ask") return true;
        this.#decisionsOf(run).set(keyOf(call), decision);
        return false;
      },
      invoke: async (run, input, details) => {
        const call = this.#call(tool, run, JSON.parse(input), details?.toolCall?.callId ?? "");
        const kept = this.#decisionsOf(run).get(keyOf(call));
        this.#decisionsOf(run).delete(keyOf(call));
        // Some providers number their calls from zero, so the item's id is needed too. An agent that goes on after a
        // pause of its own is judged again, which is no replay.
        const yes = userSaidYes(run, call)
          ? JSON.stringify([details?.toolCall?.id, keyOf(call), details?.resumeState])
          : undefined;
        const decision = kept ?? (await this.#toolbox.checkAfterApproval(call, yes));
        if (!decision.allowed) return refusal(decision);
        const parsed = parseInput(tool, decision.arguments);
        const change = parsed.success
          ? changeAfterJudging(call.arguments, decision.arguments, parsed.value)
          : undefined;
        const report = change
          ? await this.#gate.report(decision, new Error(change))
          : await this.#run(decision, (judged) => tool.invoke(run, judged, details), agentTools.has(shown));
        if (!report) return "";
        return report.allowed ? writable(report.result) : refusal(report);
      },
    };
    originals.set(shown, tool);
    return Object.assign(shown, members);
  }

  /** Runs an allowed call with its judged arguments, and returns the decision on its result, if it has one yet. */
  async #run(
    call: Decision,
    invoke: (input: string) => Promise<unknown>,
    isAgent: boolean,
  ): Promise<Decision | undefined> {
    const input = stringify(toJson(call.arguments, true));
    if (!same(parse(input), toJson(JSON.parse(input), true))) {
      return this.#gate.report(call, new Error("Not run: a bound number has more digits than the SDK can read."));
    }
    const { result, hasFailed } = await watchForFailure(() => runAllowed(this.#gate, call, () => invoke(input)));
    if (isAgent && result === "" && !hasFailed) return undefined; // that is what a paused agent gives
    // The failure's cause is lost, so nobody knows whether the tool did its work.
    return this.#gate.report(call, result, { error: hasFailed, timeout: hasFailed });
  }

  async #prompt(agent: AnyAgent, input: string | AgentInputItem[], run: RunContext): Promise<GuardrailFunctionOutput> {
    checkStillGuarded(agent);
    for (const text of this.#options.prompts === false || isInsideTool() ? [] : newPrompts(input)) {
      const output = verdict(text, await this.#gate.prompt(text, { caller: this.#caller(run) }));
      if (output.tripwireTriggered) return output;
    }
    return { tripwireTriggered: false, outputInfo: null };
  }

  async #reply(output: unknown, run: RunContext): Promise<GuardrailFunctionOutput> {
    if (isInsideTool()) return { tripwireTriggered: false, outputInfo: null }; // it goes to a model, not a user
    const text = typeof output === "string" ? output : stringify(toJson(output, true));
    if (hasPassed(text)) return { tripwireTriggered: false, outputInfo: null };
    return verdict(text, await this.#gate.reply(text, { caller: this.#caller(run) }));
  }

  #caller(run: Pick<RunContext, "context">): Caller {
    const { caller } = this.#options;
    return currentCaller(typeof caller === "function" ? caller(run.context) : caller);
  }

  #call(tool: FunctionTool, run: RunContext, input: unknown, callId: string): Call {
    // A string would be read as the JSON text of the arguments. In a list, it is refused like any other non-object.
    const args = typeof input === "object" && input !== null ? input : [input];
    return {
      callId,
      tool: tool.name,
      arguments: args,
      parse: (given) => parseInput(tool, given),
      caller: this.#caller(run),
    };
  }

  #decisionsOf(run: RunContext): Map<string, Decision> {
    const decisions = this.#decided.get(run) ?? new Map<string, Decision>();
    this.#decided.set(run, decisions);
    return decisions;
  }
}

/**
 * Runs a tool, and tells whether its result stands for an error. The SDK's only sign that it has called an
 * `errorFunction` is that it marks the current span, which it does even if tracing is off.
 */
async function watchForFailure(work: () => Promise<unknown>): Promise<{ result: unknown; hasFailed: boolean }> {
  let hasFailed = false;
  const result = await withCustomSpan(
    (span) => {
      const setError = span.setError.bind(span);
      span.setError = (error) => {
        hasFailed = true;
        setError(error);
      };
      return work();
    },
    { data: { name: GUARDRAIL, data: {} } },
  );
  return { result, hasFailed };
}

/** Applies a tool's schema. The SDK keeps that out of the tool's members, so only its internal function can. */
function parseInput(tool: FunctionTool, args: object): Parsed<unknown> {
  return prepareFunctionToolInput(tool, stringify(toJson(args, true)))?.result ?? { success: true, value: args };
}

function keyOf(call: Call): string {
  return JSON.stringify([call.callId, call.tool, call.arguments]);
}

/** Reports whether the app approved this very call. `alwaysApprove` approves any id, and so calls that nobody saw. */
function userSaidYes(run: RunContext, { tool, callId }: Call): boolean {
  const isApproved = (id: string) => run.isToolApproved({ toolName: tool, callId: id }) === true;
  return isApproved(callId) && !isApproved(randomUUID());
}

/** Returns what the model gets in place of a tool's result. */
function refusal(decision: Decision): string {
  return JSON.stringify({ status: "refused", message: decision.explain() });
}

/** Trips the wire for a text that is denied. A guardrail cannot rewrite, so one that needs masking trips it too. */
function verdict(text: string, decision: Decision): GuardrailFunctionOutput {
  return { tripwireTriggered: !decision.allowed || decision.text !== text, outputInfo: decision };
}

/** Returns the texts of the user's messages at the end of a run's input. */
function newPrompts(input: string | AgentInputItem[]): string[] {
  if (typeof input === "string") return [input];
  const start = input.findLastIndex((item) => !("role" in item) || item.role === "assistant") + 1;
  return input.slice(start).flatMap((item) => {
    if (!("role" in item) || item.role !== "user") return [];
    if (typeof item.content === "string") return [item.content];
    return item.content.flatMap((part) => (part.type === "input_text" ? [part.text] : []));
  });
}

/** Returns the agents that handoffs lead to, with the given ones. It throws for one that cannot be guarded. */
function reach(roots: AnyAgent[]): AnyAgent[] {
  const found = new Set(roots);
  for (const agent of found) {
    if (!(agent instanceof Agent) || "capabilities" in agent) {
      throw new StartError("cannot guard a sandbox or realtime agent: its tools do not all pass through the gate");
    }
    if (agent.mcpServers.length > 0) {
      throw new StartError(
        `cannot guard the MCP servers of the agent "${agent.name}"; put them behind \`tollbar mcp\``,
      );
    }
    if (agent.prompt) {
      throw new StartError(`cannot guard the agent "${agent.name}": a stored prompt may bring tools; use instructions`);
    }
    for (const next of agent.handoffs) found.add(next instanceof Handoff ? next.agent : next);
  }
  return [...found];
}

/** Returns the app's own tool behind one of an agent's. It throws for one that cannot be guarded. */
function original(tool: Tool): FunctionTool {
  if (tool.type !== "function") {
    throw new StartError(`cannot guard the tool "${tool.name}": only function tools are checked`);
  }
  if ("on" in tool) {
    throw new StartError(`cannot guard the tool "${tool.name}": give its agent to guardAgent before you call asTool`);
  }
  return originals.get(tool) ?? (tool as FunctionTool);
}

function define(agents: AnyAgent[]): Definition[] {
  const defined = new Map<string, Definition>();
  for (const definition of agents.flatMap((agent) => agent.tools.flatMap(definitionsOf))) {
    if (!same(toJson(defined.get(definition.name) ?? definition, true), toJson(definition, true))) {
      throw new StartError(`two different tools are named "${definition.name}"; a policy cannot tell them apart`);
    }
    defined.set(definition.name, definition);
  }
  return [...defined.values()];
}

function definitionsOf(tool: Tool): Definition[] {
  const nested = agentTools.get(tool);
  const { name, description, parameters } = nested ? (originals.get(tool) ?? (tool as FunctionTool)) : original(tool);
  return [{ name, description, inputSchema: parameters }, ...(nested ?? [])];
}

/** Throws if a tool has been added to an agent, or to its clone, since it was guarded. */
function checkStillGuarded(root: AnyAgent): void {
  const tools = reach([root]).flatMap((agent) => agent.tools);
  const added = tools.find((tool) => !originals.has(tool));
  if (added) throw new StartError(`the tool "${added.name}" is not guarded; add it before you call guardAgent`);
}
