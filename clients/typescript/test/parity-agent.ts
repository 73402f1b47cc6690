// The agent that internal/testing/parity drives. For each call on its input, it writes what came of it.

import { createInterface } from "node:readline";

import { Gate, type Caller } from "../src/index.ts";
import { parse, stringify, toJson } from "../src/json.ts";

interface Request {
  caller: Caller;
  tool: string;
  /** As the model wrote them. */
  arguments: string;
  /** What the tool answers, as JSON. */
  result: string;
}

const gate = new Gate();
for await (const line of createInterface(process.stdin)) {
  const request = JSON.parse(line) as Request;
  const call = await gate.check(request.tool, request.arguments, { caller: request.caller });
  if (call.allowed) await gate.report(call, parse(request.result));
  const ran = call.allowed ? stringify(toJson(call.arguments)) : "";
  console.log(
    JSON.stringify({ ran, told: call.explain(), decision: call.decision, reason: call.reason, rule: call.rule }),
  );
}
await gate.close();
