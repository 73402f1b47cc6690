// The names that the manual shows. Programs rely on them, so `make lint` fails if one goes missing.
// Add each new one. Remove one only with an upgrade step in the changelog.

import type * as ai from "../src/ai.ts";
import type * as core from "../src/index.ts";
import type * as agents from "../src/openai-agents.ts";
import type * as permit from "../src/permit.ts";

type AdapterOption = "caller" | "onAsk" | "prompts" | "stream";

export type Surface = [
  Pick<typeof core, "Gate" | "guard" | "actingAs" | "currentPermit" | "LosslessNumber">,
  Pick<typeof core, "Refused" | "StartError" | "ToolError">,
  Pick<core.GateOptions, "policy" | "state" | "keyDir" | "definitions" | "url" | "token">,
  Pick<core.GateOptions, "caller" | "timeoutMs" | "log">,
  Pick<core.Gate, "check" | "report" | "run" | "prompt" | "reply" | "tools" | "confirm" | "close">,
  Pick<core.CallOptions, "caller" | "cwd" | "nonce">,
  Pick<NonNullable<Parameters<core.Gate["report"]>[2]>, "error" | "timeout">,
  Pick<NonNullable<Parameters<core.Gate["confirm"]>[2]>, "caller" | "remember">,
  Pick<NonNullable<Parameters<typeof core.guard>[2]>, "name">,
  Pick<core.Caller, "agent" | "user" | "grants" | "claims" | "session">,
  Pick<core.Decision, "allowed" | "explain" | "decision" | "reason" | "message" | "evaluations" | "rule" | "record">,
  Pick<core.Decision, "dryRun" | "approval" | "confirmable" | "retryAfter" | "detected">,
  Pick<core.Decision, "arguments" | "permit" | "result" | "text" | "tools">,
  Pick<core.Refused, "decision">,
  Pick<typeof permit, "verify" | "InvalidPermit">,
  Pick<Parameters<typeof permit.verify>[2], "tool" | "arguments">,
  Pick<ReturnType<typeof ai.guardTools>, "tools" | "prepareStep">,
  Pick<NonNullable<Parameters<typeof ai.guardTools>[2]>, AdapterOption | "otherTools" | "prepareStep">,
  Pick<NonNullable<Parameters<typeof agents.guardAgent>[2]>, AdapterOption | "otherAgents">,
  Pick<ai.Ask, "callId" | "tool" | "decision">,
];
