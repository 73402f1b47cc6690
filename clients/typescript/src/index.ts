export { LosslessNumber } from "lossless-json";

export { actingAs, currentPermit, type Caller } from "./caller.ts";
export { Decision, Refused, type Evaluation, type RunResult, type ToolDefinition, type Verdict } from "./decision.ts";
export { StartError, ToolError } from "./errors.ts";
export { Gate, type Arguments, type CallOptions, type EventOptions, type GateOptions } from "./gate.ts";
export { guard } from "./guard.ts";
export type { Json, JsonObject } from "./json.ts";
