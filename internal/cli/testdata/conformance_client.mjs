// The client that the MCP conformance suite runs. It plays an operator, who writes a policy from the scenario's
// context, and a user, who calls a tool through `tollbar mcp` and opens each link that the gate offers.
// All of OAuth is the gate's. It writes what came of the call into SCENARIO/outcome.
import { spawn } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { createInterface } from "node:readline";

const url = process.argv[2];
const dir = process.env.MCP_CONFORMANCE_SCENARIO;
const context = JSON.parse(process.env.MCP_CONFORMANCE_CONTEXT ?? "{}");

/** @returns {Promise<object>} the server's `auth` */
async function auth() {
  if (!context.client_id) {
    return { oauth: { client_metadata_url: "https://conformance-test.local/client-metadata.json" } };
  }
  // An operator knows where they registered the client. The suite says so only in the server's metadata.
  const metadata = await (await fetch(new URL("/.well-known/oauth-protected-resource/mcp", url))).json();
  const client = {
    issuer: metadata.authorization_servers[0],
    client_id: context.client_id,
    client_secret: context.client_secret,
    private_key: context.private_key_pem,
  };
  if (context.idp_id_token) {
    return { exchange: { client_id: context.idp_client_id, redeem: client } };
  }
  return dir.includes("client-credentials") ? { client_credentials: client } : { oauth: client };
}

/** Follows a link as a browser would. @param {string} link */
async function browse(link) {
  let cookie = "";
  while (link) {
    const page = await fetch(link, { redirect: "manual", headers: { cookie } });
    cookie = page.headers.get("set-cookie")?.split(";")[0] ?? cookie;
    link = page.headers.get("location");
  }
}

mkdirSync(dir, { recursive: true });
const policy = { version: 1, name: "n", servers: { s: { url, auth: await auth() } }, tools: { "*": {} } };
writeFileSync(`${dir}/tollbar.yaml`, JSON.stringify(policy));
const gate = spawn("tollbar", ["mcp", "--state", "state"], {
  cwd: dir,
  env: { ...process.env, TOLLBAR_JWT: context.idp_id_token ?? "" },
  stdio: ["pipe", "pipe", "inherit"],
});
const lines = createInterface({ input: gate.stdout })[Symbol.asyncIterator]();
let lastId = 0;

/** @param {string} method @param {object} params @returns {Promise<string>} the response */
async function ask(method, params) {
  gate.stdin.write(JSON.stringify({ jsonrpc: "2.0", id: ++lastId, method, params }) + "\n");
  for (;;) {
    const { value } = await lines.next();
    if (JSON.parse(value).id === lastId) return value;
  }
}

await ask("initialize", { protocolVersion: "2025-11-25", capabilities: {}, clientInfo: { name: "c", version: "1" } });
gate.stdin.write('{"jsonrpc":"2.0","method":"notifications/initialized"}\n');
let outcome = "";
// This user never tires before the suite's limit on sign-ins, so it is the gate that must stop asking.
for (let round = 0; round < 10; round++) {
  const tools = JSON.parse(await ask("tools/list", {})).result?.tools ?? [];
  outcome = await ask("tools/call", { name: tools[0]?.name ?? "s__test-tool", arguments: {} });
  const link = outcome.match(/http:\/\/127\.0\.0\.1:\d+\/[\w/-]+/);
  if (!link) break;
  await browse(link[0]);
}
writeFileSync(`${dir}/outcome`, outcome);
gate.stdin.end();
