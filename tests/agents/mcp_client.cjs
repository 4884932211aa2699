// Drives ctx with the official MCP client. Usage: mcp_client.cjs stdio|http|refused|crowd URL TOKEN
const assert = require("node:assert/strict");
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = require("@modelcontextprotocol/sdk/client/stdio.js");
const { StreamableHTTPClientTransport } = require("@modelcontextprotocol/sdk/client/streamableHttp.js");

const [mode, url, token] = process.argv.slice(2);
const authorized = { Authorization: `Bearer ${token}` };
const project = mode === "stdio" ? {} : { project: "project" };

async function connect() {
  const client = new Client({ name: "test", version: "1" });
  await client.connect(
    mode === "stdio"
      ? new StdioClientTransport({ command: "ctx", args: ["mcp", "serve"] })
      : new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers: authorized } }),
  );
  return client;
}

async function call(client, name, args) {
  const result = await client.callTool({ name, arguments: { ...project, ...args } });
  assert.ok(!result.isError, `${name}: ${result.content[0].text}`);
  return result.content[0].text;
}

async function everyTool() {
  const client = await connect();
  const calls = [
    ["ctx_add", { type: "decision", content: "Use Postgres", rationale: "The second host has it" }, /added decision/],
    ["ctx_watch_update", { type: "task", content: "second" }, /added task/],
    ["ctx_next", {}, /first/],
    ["ctx_task", { action: "start", query: "first" }, /started/],
    ["ctx_task", { action: "note", query: "first", text: "halfway" }, /noted/],
    ["ctx_task", { action: "block", query: "second", text: "Which host?" }, /blocked/],
    ["ctx_status", {}, /Which host\?/],
    ["ctx_task", { action: "answer", query: "second", text: "Ours" }, /answered/],
    ["ctx_complete", { query: "first" }, /completed/],
    ["ctx_tasks", { milestone: "One", all: true }, /done.*first\n.*open.*second/],
    ["ctx_search", { query: "postgres" }, /Use Postgres/],
    ["ctx_doc", { name: "data_model", content: "# Orders" }, /DATA_MODEL.md/],
    ["ctx_doc", { name: "data_model" }, /# Orders/],
    ["ctx_drift", {}, /status: ok/],
    ["ctx_compact", { archive: true }, /moved 1 task/],
    ["ctx_session_end", { summary: "Stopped at the host" }, /saved handoff/],
    ["ctx_session_start", {}, /Project project[^]*second[^]*Stopped at the host/],
  ];
  for (const [name, args, expected] of calls) assert.match(await call(client, name, args), expected);
  const listed = (await client.listTools()).tools.map((tool) => tool.name);
  assert.deepEqual(new Set(listed), new Set(calls.map(([name]) => name)));

  const texts = [];
  for (const { uri } of (await client.listResources()).resources) {
    texts.push((await client.readResource({ uri })).contents[0].text);
  }
  assert.equal(texts.filter((text) => text.includes("Use Postgres")).length, 2);
  await client.close();
}

async function refused() {
  const post = (headers, args) =>
    fetch(url, {
      method: "POST",
      headers: { "Content-Type": "application/json", Accept: "application/json, text/event-stream", ...headers },
      body: JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params: { name: "ctx_add", arguments: args } }),
    });
  const addition = { ...project, type: "task", content: "intruder" };
  const cases = [
    [{}, 401],
    [{ Authorization: "Bearer " }, 401],
    [{ Authorization: `Bearer ${token}x` }, 401],
    [{ ...authorized, Origin: "https://elsewhere.example" }, 403],
    [{ ...authorized, Origin: "null" }, 403],
  ];
  for (const [headers, status] of cases) assert.equal((await post(headers, addition)).status, status);
  const huge = await post(authorized, { ...addition, content: "x".repeat((4 << 20) + 1) });
  assert.equal(huge.status, 413);

  const client = await connect();
  for (const name of [process.cwd(), "../project", ""]) {
    assert.ok((await client.callTool({ name: "ctx_status", arguments: { project: name } })).isError);
  }
  await client.close();
}

async function crowd() {
  const add = async (_, number) => {
    const client = await connect();
    for (let n = 0; n < 50; n++) await call(client, "ctx_add", { type: "learning", content: `${number}-${n}` });
    await client.close();
  };
  await Promise.all(Array.from({ length: 20 }, add));
}

({ stdio: everyTool, http: everyTool, refused, crowd })[mode]().catch((error) => {
  console.error(error);
  process.exit(1);
});
