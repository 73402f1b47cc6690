// Guards the tools of the Vercel AI SDK. Start with `guardTools`.

import { asSchema, InvalidToolInputError, jsonSchema, wrapLanguageModel } from "ai";
import type { LanguageModel, ModelMessage, PrepareStepFunction, Tool, ToolSet } from "ai";

import { Toolbox, writable, type AdapterOptions, type Call, type Definition } from "./adapter.ts";
import { screenPrompts, modelMiddleware, withScreenedPrompts, type Prompts } from "./ai-messages.ts";
import { changeAfterJudging, type Parsed } from "./arguments.ts";
import { currentCaller, isInsideTool, type Caller } from "./caller.ts";
import { allowed, type Decision } from "./decision.ts";
import { StartError, ToolError } from "./errors.ts";
import type { Gate } from "./gate.ts";
import { runAllowed } from "./guard.ts";
import { isPlainObject } from "./json.ts";

export type { Ask } from "./adapter.ts";

export interface GuardToolsOptions<TOOLS extends ToolSet> extends AdapterOptions {
  caller?: Caller;
  /** The tools of other agents that act under the same name. They are pinned along with these. */
  otherTools?: ToolSet;
  /** Your own `prepareStep`, which is given the screened messages. */
  prepareStep?: PrepareStepFunction<NoInfer<TOOLS>>;
  /** Lets a streamed reply through as it comes, unscreened. */
  stream?: boolean;
}

/** Puts tools behind the gate. Spread the result into the settings of `generateText`, `streamText` or an agent. */
export function guardTools<TOOLS extends ToolSet>(
  gate: Gate,
  tools: TOOLS,
  options: GuardToolsOptions<TOOLS> = {},
): { tools: TOOLS; prepareStep: PrepareStepFunction<TOOLS> } {
  const guard = new Guard(gate, tools, options);
  const guarded = Object.entries(tools).map(([name, tool]) => [name, guard.wrap(name, tool)]);
  return { tools: Object.fromEntries(guarded) as TOOLS, prepareStep: (step) => guard.prepareStep(step) };
}

type Step<TOOLS extends ToolSet> = Parameters<PrepareStepFunction<TOOLS>>[0];

/** What the SDK gives both `needsApproval` and `execute`. */
interface CallOptions {
  toolCallId: string;
  messages: ModelMessage[];
}

/** The members of a tool that the adapter calls, as they are in each version of the SDK. */
interface Callable {
  execute?: (input: unknown, options: CallOptions) => unknown;
  needsApproval?: boolean | ((input: unknown, options: CallOptions) => boolean | PromiseLike<boolean>);
}

class Guard<TOOLS extends ToolSet> {
  readonly #gate: Gate;
  readonly #tools: TOOLS;
  readonly #options: GuardToolsOptions<TOOLS>;
  readonly #toolbox: Toolbox;
  /** The decisions of the approval step, by the call's input, which is an object of its own for each call. */
  readonly #decided = new WeakMap<object, Decision>();
  /** The screened prompts of each run, by its list of steps. */
  readonly #prompts = new WeakMap<object, Prompts>();
  /** The messages that have passed through `prepareStep`. */
  readonly #prepared = new WeakSet<ModelMessage>();

  constructor(gate: Gate, tools: TOOLS, options: GuardToolsOptions<TOOLS>) {
    this.#gate = gate;
    this.#tools = tools;
    this.#options = options;
    const known = Object.entries({ ...options.otherTools, ...tools });
    this.#toolbox = new Toolbox(
      gate,
      () => Promise.all(known.map(([name, tool]) => define(name, tool))),
      options.onAsk,
    );
  }

  /** Screens the user's messages, and gives the step a model that sees only its caller's tools. */
  async prepareStep(step: Step<TOOLS>): Promise<Awaited<ReturnType<PrepareStepFunction<TOOLS>>>> {
    const caller = currentCaller(this.#options.caller);
    const messages = withScreenedPrompts(step.messages, await this.#screenPrompts(step, caller));
    const own = await this.#options.prepareStep?.({ ...step, messages });
    const result = { ...own, messages: own?.messages ?? messages };
    for (const message of [...step.messages, ...result.messages]) this.#prepared.add(message);

    const visible = (await this.#toolbox.visible(caller)) ?? new Map<string, Definition>();
    const middleware = modelMiddleware({
      tools: this.#tools,
      visible,
      // Inside a tool, the reply is screened as that tool's result.
      screen: isInsideTool() ? undefined : (text) => this.#gate.reply(text, { caller }),
      stream: this.#options.stream === true,
    });
    return { ...result, model: wrapLanguageModel({ model: modelObject(own?.model ?? step.model), middleware }) };
  }

  /** Reports the messages that a run starts with, and any that steer it. What a later step adds is not the user's. */
  async #screenPrompts(step: Step<TOOLS>, caller: Caller): Promise<Prompts> {
    const isFirstStep = !this.#prompts.has(step.steps);
    const prompts = this.#prompts.get(step.steps) ?? new Map<string, string>();
    this.#prompts.set(step.steps, prompts);
    if (this.#options.prompts === false || isInsideTool()) return prompts;
    const messages = isFirstStep ? step.messages : (step.experimental_steeringMessages ?? []);
    await screenPrompts(messages, prompts, (text) => this.#gate.prompt(text, { caller }));
    return prompts;
  }

  wrap(name: string, tool: Tool): Tool {
    if (tool.type === "provider" || !tool.execute) {
      throw new StartError(`cannot guard the tool "${name}": only function tools with \`execute\` are checked`);
    }
    return {
      ...tool,
      // The tool's own schema needs the bound arguments, so it is applied after the gate has added them.
      inputSchema: jsonSchema(() => asSchema(tool.inputSchema).jsonSchema, { validate: requireObject }),
      // eslint-disable-next-line @typescript-eslint/no-deprecated -- version 6 has no `toolApproval`
      needsApproval: (input: object, options: CallOptions) => this.#needsApproval(name, tool, input, options),
      execute: (input: object, options: CallOptions) => this.#execute(name, tool, input, options),
    };
  }

  async #needsApproval(name: string, tool: Tool, input: object, options: CallOptions): Promise<boolean> {
    if (approvalIdOfYes(options) !== undefined) return true; // the SDK asks again when it resumes
    if (!options.messages.some((message) => this.#prepared.has(message))) {
      throw new StartError(
        "another `prepareStep` has replaced the one from guardTools; give it in guardTools' options",
      );
    }
    if (await wantsApproval(tool, input, options)) return true; // it is judged and charged after the answer
    const decision = await this.#toolbox.checkBeforeApproval(this.#call(name, tool, input, options));
    if (decision.decision === "ask") return true;
    this.#decided.set(input, decision);
    return false;
  }

  async #execute(name: string, tool: Tool, input: object, options: CallOptions): Promise<unknown> {
    const kept = this.#decided.get(input);
    this.#decided.delete(input);
    const decision =
      kept ??
      (await this.#toolbox.checkAfterApproval(this.#call(name, tool, input, options), approvalIdOfYes(options)));
    const call = allowed(decision);
    const result = await runAllowed(this.#gate, call, async () => {
      const parsed = await parseInput(tool, call.arguments);
      if (!parsed.success) {
        throw new InvalidToolInputError({ toolName: name, toolInput: JSON.stringify(input), cause: parsed.error });
      }
      const change = changeAfterJudging(input, call.arguments, parsed.value);
      if (change) throw new ToolError(change);
      return finalOutput(await (tool as Callable).execute?.(parsed.value, options));
    });
    return writable(allowed(await this.#gate.report(call, result)).result);
  }

  #call(name: string, tool: Tool, input: object, options: CallOptions): Call {
    const caller = currentCaller(this.#options.caller);
    return {
      callId: options.toolCallId,
      tool: name,
      arguments: input,
      parse: (args) => parseInput(tool, args),
      caller,
    };
  }
}

/** Returns a tool's definition. A description that is a function of the context cannot be pinned, and is left out. */
async function define(name: string, tool: Tool): Promise<Definition> {
  const description = typeof tool.description === "string" ? tool.description : undefined;
  return { name, description, inputSchema: await asSchema(tool.inputSchema).jsonSchema };
}

function modelObject(model: LanguageModel): Exclude<LanguageModel, string> {
  if (typeof model === "string") throw new StartError(`\`prepareStep\` must give a model, not its id "${model}"`);
  return model;
}

function requireObject(value: unknown): { success: true; value: object } | { success: false; error: Error } {
  return isPlainObject(value) ? { success: true, value } : { success: false, error: new Error("it is not an object") };
}

async function parseInput(tool: Tool, value: unknown): Promise<Parsed<unknown>> {
  return (await asSchema<unknown>(tool.inputSchema).validate?.(value)) ?? { success: true, value };
}

/** Reports whether the tool itself wants the user's yes. */
async function wantsApproval(tool: Tool, input: object, options: CallOptions): Promise<boolean> {
  const { needsApproval } = tool as Callable;
  if (typeof needsApproval !== "function") return needsApproval === true;
  const parsed = await parseInput(tool, input);
  // Its condition is written for the whole, valid input. Without that, only the user can say.
  return !parsed.success || needsApproval(parsed.value, options);
}

/** Returns the id of a person's yes to this call, if the run was resumed with one that has not had its result. */
function approvalIdOfYes({ toolCallId, messages }: CallOptions): string | undefined {
  const last = messages.at(-1);
  if (last?.role !== "tool") return undefined;
  if (last.content.some((part) => part.type === "tool-result" && part.toolCallId === toolCallId)) return undefined;
  const approved = last.content.flatMap((part) =>
    part.type === "tool-approval-response" && part.approved ? [part] : [],
  );
  return messages
    .flatMap((message) => (message.role === "assistant" && Array.isArray(message.content) ? message.content : []))
    .filter((part) => part.type === "tool-approval-request")
    .filter((request) => request.toolCallId === toolCallId && !request.isAutomatic)
    .find((request) => approved.some((response) => response.approvalId === request.approvalId))?.approvalId;
}

/** Returns the last output of a tool that yields several. The preliminary ones would reach the user unscreened. */
async function finalOutput(output: unknown): Promise<unknown> {
  if (typeof output !== "object" || output === null || !(Symbol.asyncIterator in output)) return output;
  let last: unknown;
  for await (const each of output as AsyncIterable<unknown>) last = each;
  return last;
}
