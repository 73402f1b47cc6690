import assert from "node:assert/strict";
import { generateKeyPairSync } from "node:crypto";
import { test } from "node:test";
import { inspect } from "node:util";

import { CompactSign } from "jose";

import { currentPermit, guard } from "../src/index.ts";
import { InvalidPermit, verify } from "../src/permit.ts";
import { Site } from "./kit.ts";

test("the gate's permit verifies for its own call, to the last digit", async (t) => {
  const site = new Site(t, "version: 1\ntools:\n  pay: {schema: true, permit: true}");
  site.run("keys", "add", "--agent", "support");
  const jwks = site.run("keys", "jwks");
  const gate = site.gate({ caller: { agent: "support", user: "ann" } });
  const args = { id: 9007199254740993n, amount: 19.9 };
  let token: string | undefined;
  await guard(gate, () => void (token = currentPermit()), { name: "pay" })(args);

  assert.equal(currentPermit(), undefined);
  assert.deepEqual((await verify(token, jwks, { tool: "pay", arguments: args })).arguments, args);
  await assert.rejects(verify(token, jwks, { tool: "refund" }), /for the tool "pay"/);
  for (const other of [{ ...args, id: 9007199254740992n }, { ...args, amount: "19.9" }, { id: args.id }, undefined]) {
    await assert.rejects(verify(token, jwks, { tool: "pay", arguments: other }), InvalidPermit);
  }
  const decision = await gate.check("pay", args);
  assert.ok(decision.permit && !(inspect(decision) + Object.keys(decision).join()).includes("permit"));
});

for (const alg of ["EdDSA", "ES256"]) {
  test(`only a well-formed permit of its key's agent verifies with ${alg}`, async () => {
    const newKey = () =>
      alg === "EdDSA" ? generateKeyPairSync("ed25519") : generateKeyPairSync("ec", { namedCurve: "P-256" });
    const { publicKey, privateKey } = newKey();
    const jwks = { keys: [{ ...publicKey.export({ format: "jwk" }), kid: "k", agent: "support" }] };
    const now = Math.floor(Date.now() / 1000);
    const claims = { iss: "tollbar", jti: "1", iat: now, exp: now + 600, agent: "support", user: "", tool: "pay" };
    const sign = (change: object, header: object = {}, key = privateKey) =>
      new CompactSign(Buffer.from(JSON.stringify({ ...claims, record: 1, arguments: {}, ...change })))
        .setProtectedHeader({ alg, typ: "JWT", kid: "k", ...header })
        .sign(key);

    const good = await sign({});
    assert.equal((await verify(good, jwks, { tool: "pay", arguments: {} })).jti, "1");
    const unsigned = Buffer.from('{"alg":"none","typ":"JWT","kid":"k"}').toString("base64url");
    const bad: [string | undefined, RegExp][] = [
      [undefined, /there is none/],
      [await sign({}, {}, newKey().privateKey), /signature is wrong/],
      [`${unsigned}.${good.split(".")[1] ?? ""}.`, /signature is wrong/],
      [await sign({}, { kid: "other" }), /unknown or revoked/],
      [await sign({ agent: "billing" }), /signed with the key of "support"/],
      [await sign({ exp: now }), /expired/],
    ];
    const malformed = [good + "==", good + "\n", good + ".", await sign({}, { typ: "at+jwt" })];
    malformed.push(await sign({}, { crit: ["b64"], b64: true }));
    for (const change of [
      { iss: "x" },
      { jti: "" },
      { exp: undefined },
      { exp: "9e9" },
      { arguments: [] },
      { write: 1 },
    ]) {
      malformed.push(await sign(change));
    }
    for (const [token, why] of bad) await assert.rejects(verify(token, jwks, { tool: "pay" }), why);
    for (const token of malformed) await assert.rejects(verify(token, jwks, { tool: "pay" }), /not a permit/);

    const secret = { keys: [{ ...privateKey.export({ format: "jwk" }), kid: "k", agent: "support" }] };
    for (const keys of [secret, "{}", "no", { keys: [{ kty: "oct", k: "AA", kid: "k", agent: "support" }] }]) {
      await assert.rejects(verify(good, keys, { tool: "pay" }), /keys jwks/);
    }
  });
}
