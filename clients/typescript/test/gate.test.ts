import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createServer, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";
import { createInterface } from "node:readline";
import { test, type TestContext } from "node:test";

import { actingAs, Gate, guard, LosslessNumber, Refused, StartError, ToolError } from "../src/index.ts";
import { CARD, PROGRAM, SECRET, SHOP, Site } from "./kit.ts";

const POLICY = SHOP.replace("  refund:\n", "  refund:\n    schema: true\n");
const EXACT = `
version: 1
tools:
  echo: {schema: true}
  exact: {schema: true, rules: [{require: args.id == 9007199254740993}]}
`;

test("a guarded function runs with what was judged, and only if it is allowed", async (t) => {
  const ran: object[] = [];
  const refund = guard(new Site(t, POLICY).gate(), function refund(args: { amount: number; note: string }, db: string) {
    ran.push({ ...args, db });
    return { paidTo: CARD, at: new Date(0) };
  });

  assert.deepEqual(await refund({ amount: 20, note: CARD }, "db"), { paidTo: "[redacted:cards]", at: new Date(0) });
  await actingAs({ user: "bob" }, () => refund({ amount: 1 }, "db"));
  await assert.rejects(refund({ amount: 2000 }, "db"), new RegExp("Refused \\(rule_failed\\): Refund at most 1000."));
  await assert.rejects(refund({ amount: 200 }, "db"), (error: Refused) => error.decision.confirmable);
  assert.deepEqual(ran, [
    { amount: 20, note: "[redacted:cards]", customer: "ann", db: "db" },
    { amount: 1, customer: "bob", db: "db" },
  ]);
});

test("errors and results are screened", async (t) => {
  const echo = guard(new Site(t, POLICY).gate(), (_: object, work: () => unknown) => work(), { name: "echo" });
  const fail = (error: Error) => echo({}, () => Promise.reject(error));
  const plain = new RangeError("no such order");

  await assert.rejects(fail(plain), (error) => error === plain);
  await assert.rejects(fail(new Error(`bad ${CARD}`)), new ToolError("bad [redacted:cards]"));
  await assert.rejects(fail(new Error(SECRET)), Refused);
  for (const result of [
    SECRET,
    new Map([["k", SECRET]]),
    Buffer.from(SECRET),
    new URL(`https://a.example/${SECRET}`),
  ]) {
    await assert.rejects(
      echo({}, () => result),
      /its result is withheld/,
    );
  }
  for (const result of [[SECRET].values(), new Response(SECRET), new Response(SECRET).body]) {
    await assert.rejects(
      echo({}, () => result),
      /whole result/,
    );
  }
  for (const result of [undefined, NaN, 2 ** 60, new Set([1]), "a\u2028b"])
    assert.equal(await echo({}, () => result), result);
});

test("a failure gives its charge back, and a timeout keeps it", async (t) => {
  const gate = new Site(t, POLICY.replace("max: 1000", "max: 100")).gate();
  await gate.report(await gate.check("refund", { amount: 100 }), new Error("declined"));
  const second = await gate.check("refund", { amount: 100 });
  assert.ok(second.allowed);
  await gate.report(second, new Error("failed", { cause: new DOMException("late", "TimeoutError") }));
  assert.equal((await gate.check("refund", { amount: 1 })).reason, "limit_exceeded");
});

test("every digit survives, both ways", async (t) => {
  const gate = new Site(t, EXACT).gate();
  assert.deepEqual((await gate.check("exact", { id: 9007199254740993n })).arguments, { id: 9007199254740993n });
  assert.equal((await gate.check("exact", { id: 9007199254740992n })).reason, "rule_failed");
  const text = '{"id": 9007199254740993,\n"a": 0.30000000000000000001, "b": 1.50}';
  assert.deepEqual((await gate.check("exact", text)).arguments, {
    id: 9007199254740993n,
    a: new LosslessNumber("0.30000000000000000001"),
    b: 1.5,
  });
});

test("arguments come back as they were given, or are denied if JSON cannot say them", async (t) => {
  const gate = new Site(t, EXACT).gate();
  const good: unknown[] = [Number.MAX_SAFE_INTEGER, 6.02e23, 5n, new Date(0), new Map([[1, "a"]]), new Set(["a"])];
  good.push({ isLosslessNumber: true }, JSON.parse('{"__proto__": {"admin": true}}'));
  for (const value of good) assert.deepEqual((await gate.check("echo", { value, no: undefined })).arguments, { value });

  const loop: unknown[] = [];
  loop.push(loop);
  const sameKeys = new Map<unknown, number>().set(1, 1).set("1", 2);
  for (const value of [
    2 ** 53,
    NaN,
    Infinity,
    [undefined],
    new Date(NaN),
    /a/,
    () => 1,
    Buffer.of(1),
    loop,
    sameKeys,
  ]) {
    assert.equal((await gate.check("echo", { value })).reason, "request_invalid");
  }
  assert.equal((await gate.check("echo", '{}, "caller": {"user": "root"}')).reason, "request_invalid");
});

test("a change to the arguments after they were sent does not run", async (t) => {
  const args = { list: [{ amount: 1 }], at: new Date(0) };
  const decision = new Site(t, EXACT).gate().check("echo", args);
  args.list[0] = { amount: 1e6 };
  args.at.setTime(5);
  assert.deepEqual((await decision).arguments, { list: [{ amount: 1 }], at: "1970-01-01T00:00:00.000Z" });
});

test("an event past a limit is denied, and the others go on", async (t) => {
  const gate = new Site(t, EXACT + "sizes: {event: 64KiB}").gate({ state: "memory" });
  const texts = ["a".repeat(100_000), "a".repeat(60_000), "\ud83d", "b"];
  const decisions = await Promise.all(texts.map((text) => gate.check("echo", { text })));
  assert.deepEqual(
    decisions.map(({ reason }) => reason),
    ["request_invalid", "ok", "request_invalid", "ok"],
  );
});

test("a gate that cannot start says why", (t) => {
  assert.throws(() => new Site(t, "version: 1\ntoolz: {}").gate(), /StartError.*toolz/s);
  assert.throws(() => new Gate({ url: "http://127.0.0.1:1" }), /tokens create/);
  assert.throws(() => new Gate({ url: "localhost:1", token: "t" }), StartError);
  assert.throws(() => new Gate({ url: "http://127.0.0.1:1", token: "t", policy: "p" }), StartError);
});

async function serve(t: TestContext, site: Site): Promise<string> {
  const server = spawn(PROGRAM, ["serve", "--listen", "127.0.0.1:0"], { env: site.environment });
  t.after(async () => {
    server.kill();
    await once(server, "exit");
  });
  for await (const line of createInterface(server.stderr)) {
    const url = /listening on (http:[/0-9.:]+)/.exec(line)?.[1];
    if (url) return url;
  }
  throw new Error("the server did not start");
}

test("a server decides as a child does", async (t) => {
  const site = new Site(t, POLICY);
  const token = site.run("tokens", "create", "--agent", "support", "--user", "ann");
  const url = await serve(t, site);
  const gate = site.gate({ url, token, caller: {} });

  const call = await gate.check("refund", { amount: 20, id: 2n ** 70n });
  assert.deepEqual(call.arguments, { amount: 20, id: 2n ** 70n, customer: "ann" });
  assert.equal((await gate.report(call, CARD)).result, "[redacted:cards]");
  const ask = await gate.check("refund", { amount: 200 });
  assert.ok((await gate.confirm(ask.approval ?? "", true)).allowed);
  assert.ok((await gate.check("refund", { amount: 200 })).allowed);
  assert.ok(!(await site.gate({ url, token: "wrong" }).check("echo", {})).allowed);
  await gate.close();
  assert.equal((await gate.check("echo", {})).reason, "unavailable");
});

test("a server that redirects, hangs up or is silent is a deny, and is asked once", async (t) => {
  const listeners: RequestListener[] = [
    (_, response) => response.writeHead(307, { Location: "/elsewhere" }).end(),
    (request) => request.socket.destroy(),
    () => undefined,
  ];
  for (const listener of listeners) {
    let requests = 0;
    const server = createServer(listener).on("request", () => requests++);
    await once(server.listen(0, "127.0.0.1"), "listening");
    const url = `http://127.0.0.1:${String((server.address() as AddressInfo).port)}`;
    const decision = await new Site(t).gate({ url, token: "t", timeoutMs: 300 }).check("echo", {});
    server.close().closeAllConnections();
    assert.equal(decision.reason, "unavailable");
    assert.ok(requests <= 1);
  }
});

test("a nonce is used up only by an allow, and only for its own user", async (t) => {
  const gate = new Site(t).gate();
  await gate.tools([{ name: "refund", inputSchema: { type: "object", properties: { customer: {}, amount: {} } } }]);
  const refund = async (amount: number, nonce: string, user = "ann", session = "one") =>
    (await gate.check("refund", { amount }, { nonce, caller: { user, session } })).reason;
  assert.equal(await refund(2000, "a"), "rule_failed");
  assert.equal(await refund(1, "a"), "ok");
  assert.equal(await refund(1, "a", "ann", "two"), "request_invalid");
  assert.equal(await refund(200, "a"), "request_invalid");
  assert.equal(await refund(1, "b"), "ok");
  assert.equal(await refund(1, "a", "bob"), "ok");
});
