// The official client, behind a balancer that sends each POST to the next replica.
// Its arguments are a token, the prefix of the tools' names, and the replicas' URLs.
const assert = require("node:assert/strict");
const { EventEmitter, once } = require("node:events");
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StreamableHTTPClientTransport } = require("@modelcontextprotocol/sdk/client/streamableHttp.js");
const types = require("@modelcontextprotocol/sdk/types.js");

const [token, prefix, ...replicas] = process.argv.slice(2);
let posts = 0;

/** @type {typeof fetch} */
function balanced(_, init) {
  const turn = init.method === "POST" ? posts++ : 0;
  return fetch(replicas[turn % replicas.length] + "/mcp", init);
}

async function main() {
  const client = new Client({ name: "test", version: "1" }, { capabilities: { elicitation: {} } });
  const heard = new EventEmitter();
  client.setNotificationHandler(types.LoggingMessageNotificationSchema, ({ params }) => heard.emit(params.data));
  client.setRequestHandler(types.ElicitRequestSchema, () => ({ action: "accept", content: { approve: true } }));
  const requestInit = { headers: { Authorization: "Bearer " + token } };
  const transport = new StreamableHTTPClientTransport(new URL(replicas[0]), { fetch: balanced, requestInit });
  await client.connect(transport);
  await client.listTools();

  /** @param {string} name */
  const call = async (name, options = {}) =>
    (await client.callTool({ name: prefix + name }, undefined, options)).content[0].text;
  /** @param {string} name */
  const runTask = async (name) => {
    for await (const step of client.experimental.tasks.callToolStream({ name: prefix + name })) {
      assert.ifError(step.error);
      if (step.type === "result") return step.result;
    }
  };

  for (const count of [1, 2, 3]) assert.equal(await call("count"), `count ${count}`);
  assert.match(await call("count"), /limit/);
  assert.equal(await call("pay"), "count 4");
  assert.equal(await call("ask"), "accept");

  const abort = new AbortController();
  heard.once("hanging", () => abort.abort());
  await assert.rejects(call("hang", { signal: abort.signal }));

  for (let i = 0; i < replicas.length; i++) {
    const news = once(heard, "news");
    await call("news");
    await news;
  }

  const tasks = client.experimental.tasks;
  assert.equal((await runTask("report")).content[0].text, "the report");
  for (const [name, reason] of [["forbidden", /Not on weekdays/], ["guarded", /ap_\w+/]]) {
    const refusal = await runTask(name);
    assert.equal(refusal.isError, true);
    assert.match(refusal.content[0].text, reason);
  }
  const params = { name: prefix + "endless", task: {} };
  const { task } = await client.request({ method: "tools/call", params }, types.CreateTaskResultSchema);
  for (let i = 0; i < replicas.length; i++) {
    const statuses = (await tasks.listTasks()).tasks.map(({ status }) => status).sort();
    assert.deepEqual(statuses, ["completed", "completed", "completed", "working"]);
  }
  assert.equal((await tasks.cancelTask(task.taskId)).status, "cancelled");
  await assert.rejects(tasks.getTask("another's"), /no task/);

  console.log("passed in", transport.sessionId);
  process.exit(0);
}

setTimeout(() => assert.fail("this takes too long"), 120000);
main();
