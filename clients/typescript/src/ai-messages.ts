// What the Vercel AI SDK's model is shown, and what is passed on of its replies.

import type { LanguageModelMiddleware, ModelMessage, ToolSet, UserModelMessage } from "ai";

import type { Definition } from "./adapter.ts";
import { allowed, type Decision } from "./decision.ts";
import { StartError } from "./errors.ts";
import { isSigned } from "./reasoning.ts";
import { checkSettings } from "./settings.ts";

type Screen = (text: string) => Promise<Decision>;

/** What the model may see of each text that the user wrote. */
export type Prompts = Map<string, string>;

/** Returns what screening leaves of a text, or else its refusal. */
function screened(decision: Decision): string {
  return decision.allowed ? decision.text : decision.explain();
}

function textsOf({ content }: UserModelMessage): string[] {
  return typeof content === "string" ? [content] : content.flatMap((part) => (part.type === "text" ? [part.text] : []));
}

/**
 * Screens each of the user's messages into `prompts`, and throws `Refused` if the last one is denied.
 * Earlier ones are screened again because the app keeps them as they were written, and not as they were masked.
 */
export async function screenPrompts(messages: ModelMessage[], prompts: Prompts, screen: Screen): Promise<void> {
  for (const message of messages) {
    for (const text of message.role === "user" ? textsOf(message) : []) {
      const decision = await screen(text);
      prompts.set(text, screened(message === messages.at(-1) ? allowed(decision) : decision));
    }
  }
}

export function withScreenedPrompts(messages: ModelMessage[], prompts: Prompts): ModelMessage[] {
  const shown = (text: string) => prompts.get(text) ?? text;
  return messages.map((message) => {
    if (message.role !== "user") return message;
    if (typeof message.content === "string") return { ...message, content: shown(message.content) };
    const content = message.content.map((part) => (part.type === "text" ? { ...part, text: shown(part.text) } : part));
    return { ...message, content };
  });
}

interface Turn {
  /** The tools that are guarded. */
  tools: ToolSet;
  /** The definitions that the model may see. */
  visible: Map<string, Definition>;
  /** Decides a reply. Without it, replies pass as they are. */
  screen: Screen | undefined;
  stream: boolean;
}

type Options = Parameters<NonNullable<LanguageModelMiddleware["wrapStream"]>>[0];
type ModelTool = NonNullable<Options["params"]["tools"]>[number];
type StreamPart = Awaited<ReturnType<Options["doStream"]>>["stream"] extends ReadableStream<infer Part> ? Part : never;

export function modelMiddleware(turn: Turn): LanguageModelMiddleware {
  const { screen } = turn;
  const middleware: LanguageModelMiddleware = {
    transformParams: ({ params }) => {
      for (const settings of Object.values(params.providerOptions ?? {})) checkSettings(settings);
      return Promise.resolve({ ...params, tools: params.tools?.flatMap((tool) => show(tool, turn)) });
    },
  };
  if (!screen) return middleware;
  middleware.wrapGenerate = async ({ doGenerate }) => {
    const result = await doGenerate();
    const content = [];
    for (const part of result.content) {
      const isScreened = part.type === "text" || (part.type === "reasoning" && !isSigned(part.providerMetadata));
      content.push(isScreened && part.text ? { ...part, text: screened(await screen(part.text)) } : part);
    }
    return { ...result, content };
  };
  if (turn.stream) return middleware;
  middleware.wrapStream = async ({ doStream }) => {
    const result = await doStream();
    return { ...result, stream: result.stream.pipeThrough(screenReasoning(screen)).pipeThrough(screenStream(screen)) };
  };
  return middleware;
}

/** Returns a tool as the model may see it, or nothing if it is hidden. */
function show(tool: ModelTool, { tools, visible }: Turn): ModelTool[] {
  if (tool.type !== "function" || !Object.hasOwn(tools, tool.name)) {
    throw new StartError(`the tool "${tool.name}" is not guarded; give guardTools all of the run's tools`);
  }
  const definition = visible.get(tool.name);
  if (!definition) return [];
  return [{ ...tool, description: definition.description ?? tool.description, inputSchema: definition.inputSchema }];
}

/** Holds each text of a stream until it is whole, and then passes on what screening leaves. */
function screenStream(screen: Screen): TransformStream<StreamPart, StreamPart> {
  const held = new Map<string, string>();
  return new TransformStream({
    async transform(part, output) {
      if (part.type === "raw") return; // the provider's own chunk, which has the text unscreened
      if (part.type === "text-delta") {
        held.set(part.id, (held.get(part.id) ?? "") + part.delta);
        return;
      }
      for (const [id, text] of held) {
        if (part.type !== "finish" && !(part.type === "text-end" && part.id === id)) continue;
        held.delete(id);
        output.enqueue({ type: "text-delta", id, delta: screened(await screen(text)) });
      }
      output.enqueue(part);
    },
  });
}

type ReasoningDelta = Extract<StreamPart, { type: "reasoning-delta" }>;

/** Holds each reasoning of a stream until it is whole, since its signature comes last. */
function screenReasoning(screen: Screen): TransformStream<StreamPart, StreamPart> {
  const held = new Map<string, ReasoningDelta[]>();
  return new TransformStream({
    async transform(part, output) {
      if (part.type === "reasoning-delta") {
        const deltas = held.get(part.id) ?? [];
        deltas.push(part);
        held.set(part.id, deltas);
        return;
      }
      for (const [id, deltas] of held) {
        if (part.type !== "finish" && !(part.type === "reasoning-end" && part.id === id)) continue;
        held.delete(id);
        const text = deltas.map(({ delta }) => delta).join("");
        const isExempt = text === "" || [...deltas, part].some(({ providerMetadata }) => isSigned(providerMetadata));
        const delta = isExempt ? text : screened(await screen(text));
        const providerMetadata = deltas.findLast((each) => each.providerMetadata)?.providerMetadata;
        output.enqueue({ type: "reasoning-delta", id, delta, providerMetadata });
      }
      output.enqueue(part);
    },
  });
}
