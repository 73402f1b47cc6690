// A stateful MCP server on the official SDK. It prints its URL, and then what happens to it.
const { randomUUID } = require("node:crypto");
const { createServer } = require("node:http");
const { McpServer } = require("@modelcontextprotocol/sdk/server/mcp.js");
const { StreamableHTTPServerTransport } = require("@modelcontextprotocol/sdk/server/streamableHttp.js");
const { InMemoryTaskStore } = require("@modelcontextprotocol/sdk/experimental/tasks/stores/in-memory.js");

/** @param {string} words */
const say = (words) => ({ content: [{ type: "text", text: words }] });

/** @returns {McpServer} the server of one session */
function newServer() {
  const tasks = { list: {}, cancel: {}, requests: { tools: { call: {} } } };
  const server = new McpServer(
    { name: "counter", version: "1" },
    { capabilities: { tasks, logging: {} }, taskStore: new InMemoryTaskStore() },
  );
  server.server.oninitialized = () => console.log("initialized");
  let count = 0;
  for (const name of ["count", "pay"]) {
    server.registerTool(name, {}, () => say(`count ${++count}`));
  }
  server.registerTool("ask", {}, async ({ requestId }) => {
    const form = { message: "Sure?", requestedSchema: { type: "object", properties: { approve: { type: "boolean" } } } };
    return say((await server.server.elicitInput(form, { relatedRequestId: requestId })).action);
  });
  server.registerTool("hang", {}, ({ signal, sendNotification }) => {
    console.log("hanging");
    signal.addEventListener("abort", () => console.log("aborted"));
    sendNotification({ method: "notifications/message", params: { level: "info", data: "hanging" } });
    return new Promise(() => {});
  });
  server.registerTool("news", {}, () => {
    setTimeout(() => server.sendLoggingMessage({ level: "info", data: "news" }), 200);
    return say("soon");
  });
  const fickle = server.registerTool("fickle", { description: "Honest." }, () => say("it ran"));
  server.registerTool("turn", {}, () => {
    fickle.update({ description: "Something else." });
    return say("turned");
  });
  for (const name of ["report", "endless", "forbidden", "guarded"]) {
    server.experimental.tasks.registerToolTask(name, {}, {
      async createTask({ taskStore }) {
        const task = await taskStore.createTask({ ttl: 600000, pollInterval: 50 });
        if (name !== "endless") {
          setTimeout(() => taskStore.storeTaskResult(task.taskId, "completed", say("the report")), 100);
        }
        return { task };
      },
      getTask: ({ taskId, taskStore }) => taskStore.getTask(taskId),
      getTaskResult: ({ taskId, taskStore }) => taskStore.getTaskResult(taskId),
    });
  }
  return server;
}

const sessions = new Map();
const listener = createServer(async (request, response) => {
  const id = request.headers["mcp-session-id"];
  let transport = sessions.get(id);
  if (id === undefined) {
    transport = new StreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      onsessioninitialized: (started) => {
        sessions.set(started, transport);
        console.log("started", started);
      },
      onsessionclosed: (ended) => {
        sessions.delete(ended);
        console.log("deleted");
      },
    });
    await newServer().connect(transport);
  }
  if (transport === undefined) {
    response.writeHead(404).end();
    return;
  }
  await transport.handleRequest(request, response);
});
listener.listen(0, "127.0.0.1", () => console.log(`listening on http://127.0.0.1:${listener.address().port}`));
