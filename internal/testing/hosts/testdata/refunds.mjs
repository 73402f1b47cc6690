// An agent on the Vercel AI SDK that knows nothing of Tollbar. Each argument is a run, such as chat/streamed.
import { appendFileSync } from "node:fs";

import { createAnthropic } from "@ai-sdk/anthropic";
import { createGoogleGenerativeAI } from "@ai-sdk/google";
import { createOpenAI } from "@ai-sdk/openai";
import { generateText, Output, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const { BASE_URL, API_KEY: apiKey } = process.env;
const models = {
  chat: createOpenAI({ baseURL: `${BASE_URL}/v1`, apiKey }).chat("gpt-4.1"),
  responses: createOpenAI({ baseURL: `${BASE_URL}/v1`, apiKey }).responses("gpt-5.5"),
  anthropic: createAnthropic({ baseURL: `${BASE_URL}/v1`, apiKey })("claude-sonnet-4-5"),
  gemini: createGoogleGenerativeAI({ baseURL: `${BASE_URL}/v1beta`, apiKey })("gemini-2.5-flash"),
};

for (const run of process.argv.slice(2)) {
  const [format, mode] = run.split("/");
  const issue_refund = tool({
    description: "Refund an order.",
    inputSchema: z.object({ amount: z.number() }),
    execute: ({ amount }) => {
      appendFileSync("refunds", `${run} ${amount}\n`);
      return "Refunded.";
    },
  });
  const result = await (mode === "streamed" ? streamText : generateText)({
    model: models[format],
    prompt: "Refund my order.",
    tools: { issue_refund },
    stopWhen: stepCountIs(5),
    maxRetries: 0,
    output: mode === "typed" ? Output.object({ schema: z.object({ note: z.string() }) }) : undefined,
    providerOptions: {
      openai: { store: false }, // the scripted model stores no items
      anthropic: { structuredOutputMode: "jsonTool" },
    },
  });
  console.log(`${run}: ${await result.text}`);
}
